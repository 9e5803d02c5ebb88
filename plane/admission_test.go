package plane_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/plane"
	"github.com/biplane/biplane/ratelimit"
)

func TestSlowStoresCountTowardsTheBudget(t *testing.T) {
	const timeout, second = 3 * time.Second, time.Second
	for name, tc := range map[string]struct {
		key, plan, handler time.Duration
		code               string
		took               time.Duration
	}{
		"a silent key store":         {key: time.Hour, code: "store_unavailable", took: timeout},
		"a silent plan store":        {key: 2 * second, plan: time.Hour, code: "store_unavailable", took: timeout},
		"a slow store, then backend": {key: 2 * second, handler: time.Hour, code: "outcome_unknown", took: timeout},
		"all just in time":           {key: second, plan: second, handler: second - 1, took: timeout - 1},
	} {
		for _, kind := range []middleware.Kind{middleware.Unary, middleware.Stream} {
			t.Run(name+"/"+kind.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					group := ofKind(kind, keyed("/", func(_ http.ResponseWriter, r *http.Request) { _ = pause(r.Context(), tc.handler) }))
					group.Timeout = timeout
					g := start(t, setup{network: memory, groups: []plane.Group{group}, data: func(cfg *plane.DataConfig) {
						cfg.Keys = auth.KeyStoreFunc(func(ctx context.Context, _ string) (auth.Key, error) {
							return auth.Key{ID: "k1", Project: "p1"}, pause(ctx, tc.key)
						})
						cfg.ActorLimit = must(ratelimit.NewActorLimiter(ratelimit.ActorConfig{
							Plans: ratelimit.PlanStoreFunc(func(r *http.Request) (ratelimit.Plan, error) {
								return ratelimit.Plan{}, pause(r.Context(), tc.plan)
							}),
						}))
					}})
					begun := time.Now()
					assert.Equal(t, tc.code, g.do("GET", "/", nil, "apikey", anonKey).Problem.Code)
					assert.Equal(t, tc.took, time.Since(begun))
					time.Sleep(time.Minute) // For the lookup that hangs.
				})
			})
		}
	}
}

func TestAStreamWithABodyGetsNoSecondBudgetForItsAdmission(t *testing.T) {
	// Under the short idle limit, the handler still gets the whole of it.
	for _, idle := range []time.Duration{3 * time.Second, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			group := ofKind(middleware.Stream, keyed("/", waitForEnd))
			group.Timeout, group.IdleTimeout = 3*time.Second, idle
			g := start(t, setup{network: memory, groups: []plane.Group{group}, data: func(cfg *plane.DataConfig) {
				cfg.Keys = auth.KeyStoreFunc(func(ctx context.Context, _ string) (auth.Key, error) {
					return auth.Key{ID: "k1", Project: "p1"}, pause(ctx, 2*time.Second)
				})
			}})
			begun := time.Now()
			conn := g.send("POST / HTTP/1.1\r\nHost: data\r\nApikey: k\r\nContent-Length: 1\r\n\r\nx")
			assert.Equal(t, http.StatusGatewayTimeout, conn.answer().Status)
			assert.Equal(t, 3*time.Second, time.Since(begun), "with the idle limit %s", idle)
		})
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
