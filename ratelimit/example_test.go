package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/biplane/biplane/middleware/identity"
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

// Each project has a ceiling of its own, over all of its users.
func ExamplePlanStore() {
	plans := map[string]ratelimit.Plan{
		"blog": {Project: ratelimit.Quota{Rate: 1.0 / 3600, Burst: 1}},
		"shop": {Project: ratelimit.Quota{Rate: 500, Burst: 5000}, InFlight: 200},
	}
	limiter, err := ratelimit.NewActorLimiter(ratelimit.ActorConfig{
		Plans: ratelimit.PlanStoreFunc(func(r *http.Request) (ratelimit.Plan, error) {
			return plans[identity.From(r.Context()).Caller.Project], nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := limiter.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, project := range []string{"shop", "blog"} {
		for _, user := range []string{"ann", "bob"} {
			// On a plane, authentication sets the caller.
			ctx := identity.Set(context.Background(), identity.Info{Caller: identity.Caller{Kind: identity.KindUser, Project: project, ID: user}})
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			fmt.Println(project, user, w.Code, w.Header().Values("RateLimit-Policy"))
		}
	}
	// Output:
	// shop ann 200 []
	// shop bob 200 []
	// blog ann 200 []
	// blog bob 429 ["project";q=1;w=3600]
}
