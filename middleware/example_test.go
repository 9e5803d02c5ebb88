package middleware_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/biplane/biplane/middleware"
)

// Each stage works alone, under any router.
func Example() {
	mux := http.NewServeMux()
	mux.Handle("POST /notes", middleware.BodyLimit(8)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
	})))
	handler := middleware.RequestID(mux)

	r := httptest.NewRequest("POST", "/notes", strings.NewReader("a long note"))
	r.Header.Set("X-Request-Id", "req-1")
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	fmt.Println(w.Code, w.Header().Get("X-Request-Id"))
	// Output: 413 req-1
}

func ExampleCORS() {
	_, err := middleware.CORS(middleware.CORSConfig{Origins: []string{"https://*example.com"}})
	fmt.Println(err)
	// Output: origin "https://*example.com" may have * only as its first label, as in https://*.example.com
}

// On a plane, the observer goes in the config's Observer slot.
func ExampleObserver() {
	observer := middleware.ObserverFunc(func(f middleware.Finished) {
		// A real one adds to a counter or a queue here, and stores elsewhere.
		fmt.Println(f.Route, f.Path, f.Status, f.Received, f.Sent)
	})
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /notes/{id}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "saved")
	})
	handler := middleware.Observe(observer)(mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("PUT", "/notes/7?token=secret", strings.NewReader("a long note")))
	// Output: PUT /notes/{id} /notes/7 200 11 5
}
