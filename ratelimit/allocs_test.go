//go:build !race

package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/ratelimit"
)

func TestAllowedPathAllocatesNothing(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r = r.WithContext(identity.Set(r.Context(), identity.Info{Caller: anonKey("p1")}))
	allocs := func(h http.Handler) float64 {
		h = middleware.Route(middleware.RouteConfig{Plane: "data"})(h) // It starts the record, which is not a limiter's cost.
		return testing.AllocsPerRun(500, func() { h.ServeHTTP(w, r) })
	}
	for name, h := range map[string]http.Handler{
		"ip":    byIP(ratelimit.IPConfig{}),
		"actor": byActor(ratelimit.ActorConfig{Plans: ratelimit.Plan{Project: hourly(1000)}}),
	} {
		assert.Zero(t, allocs(h)-allocs(ok), name)
	}
	assert.Empty(t, w.Body.String(), "nothing was refused")
}
