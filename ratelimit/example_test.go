package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/biplane/biplane/ratelimit"
)

func ExampleIPLimiter() {
	logins, err := ratelimit.NewIPLimiter(ratelimit.IPConfig{Name: "login", Quota: ratelimit.Quota{Rate: 2.0 / 3600, Burst: 2}})
	if err != nil {
		log.Fatal(err)
	}
	handler := logins.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	var w *httptest.ResponseRecorder
	for range 3 {
		w = httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Println(w.Code)
	}
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	// Output:
	// 200
	// 200
	// 429
	// "login";q=2;w=3600
}

func ExampleLocalStore() {
	store := ratelimit.NewLocalStore(ratelimit.LocalConfig{})
	hourly := ratelimit.Quota{Rate: 1.0 / 3600, Burst: 1}
	for _, project := range []string{"shop", "shop", "blog"} {
		decision := store.Take(context.Background(), ratelimit.Key{Limiter: "export", Project: project}, hourly)
		fmt.Println(project, decision.Allowed)
	}
	// Output:
	// shop true
	// shop false
	// blog true
}
