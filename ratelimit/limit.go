package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/biplane/biplane/internal/httptext"
	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware/problem"
)

// limit is a named quota in a store.
type limit struct {
	name  string
	quota Quota
	store Store
}

func defaultQuota() Quota { return Quota{Rate: 100, Burst: 1000} }

func newLimit(name string, quota Quota, store Store) (limit, error) {
	quota = cmp.Or(quota, defaultQuota())
	if store == nil {
		store = NewLocalStore(LocalConfig{})
	}
	err := quota.Validate()
	if !httptext.IsToken(name) {
		err = errors.Join(err, errors.New("the name must be one word, fit for a header"))
	}
	if err != nil {
		return limit{}, fmt.Errorf("ratelimit: limiter %q: %w", name, err)
	}
	return limit{name, quota, store}, nil
}

// admit charges the request to the key, or answers it with 429.
func (l *limit) admit(key Key, rec *record.Record, w http.ResponseWriter, r *http.Request) bool {
	key.Plane, key.Limiter = rec.Route.Plane, l.name
	decision := l.store.Take(r.Context(), key, l.quota)
	if decision.Allowed {
		return true
	}
	rec.Limiter = l.name
	// The fields are those of draft-ietf-httpapi-ratelimit-headers.
	w.Header().Set("RateLimit-Policy", fmt.Sprintf("%q;q=%d;w=%d", l.name, l.quota.Burst, seconds(l.quota.window())))
	w.Header().Set("RateLimit", fmt.Sprintf("%q;r=0;t=%d", l.name, seconds(decision.RetryAfter)))
	refusal := problem.New(http.StatusTooManyRequests, "rate_limited",
		fmt.Sprintf("Too many requests: the %s limit is used up.", l.name))
	refusal.RetryAfter = max(decision.RetryAfter, time.Second)
	refusal.ServeHTTP(w, r)
	return false
}

func seconds(d time.Duration) int64 { return max(1, int64(math.Ceil(d.Seconds()))) }
