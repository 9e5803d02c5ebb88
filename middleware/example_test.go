package middleware_test

import (
	"fmt"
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
