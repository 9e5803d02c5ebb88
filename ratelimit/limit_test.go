package ratelimit_test

import (
	"context"
	"math"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/ratelimit"
)

var someone = client{"203.0.113.7", user("p1", "ann")}

func onPlane(name string, h http.Handler) http.Handler {
	return middleware.Route(middleware.RouteConfig{Plane: name})(h)
}

func TestDefaultQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, h := range map[string]http.Handler{"ip": byIP(ratelimit.IPConfig{}), "actor": byActor(ratelimit.ActorConfig{})} {
			assert.Equal(t, 1000, someone.admitted(t, h, 1010), name)
			time.Sleep(time.Second)
			assert.Equal(t, 100, someone.admitted(t, h, 110), name)
			assert.Equal(t, `"`+name+`";q=1000;w=10`, someone.get(t, h).Header.Get("RateLimit-Policy"))
		}
	})
}

func TestRefusalSaysHowLongToWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := byIP(ratelimit.IPConfig{Name: "login", Quota: ratelimit.Quota{Rate: 5.0 / 60, Burst: 5}})
		require.Equal(t, 5, someone.admitted(t, h, 5))
		for _, step := range []struct {
			after time.Duration
			wait  string
		}{{0, "12"}, {500 * time.Millisecond, "12"}, {10 * time.Second, "2"}, {1499 * time.Millisecond, "1"}} {
			time.Sleep(step.after)
			a := someone.get(t, h)
			assert.Equal(t, http.StatusTooManyRequests, a.Status)
			assert.Equal(t, "rate_limited", a.Problem.Code)
			assert.Contains(t, a.Problem.Message, "login")
			assert.Equal(t, step.wait, a.Header.Get("Retry-After"))
			assert.Equal(t, `"login";r=0;t=`+step.wait, a.Header.Get("RateLimit"))
			assert.Equal(t, `"login";q=5;w=60`, a.Header.Get("RateLimit-Policy"))
		}
		time.Sleep(time.Millisecond)
		assert.Equal(t, 1, someone.admitted(t, h, 5), "refusals were not charged")
	})
}

func TestBucketsArePerPlaneAndName(t *testing.T) {
	store := ratelimit.NewLocalStore(ratelimit.LocalConfig{})
	general := byIP(ratelimit.IPConfig{Quota: hourly(2), Store: store})
	login := byIP(ratelimit.IPConfig{Name: "login", Quota: hourly(2), Store: store})
	for _, h := range []http.Handler{onPlane("data", general), onPlane("management", general), onPlane("data", login)} {
		assert.Equal(t, 2, someone.admitted(t, h, 3))
	}
	assert.Zero(t, someone.admitted(t, onPlane("data", general), 1), "the routes of one plane share")
}

func TestWhatAStoreIsAsked(t *testing.T) {
	var asked []ratelimit.Key
	store := ratelimit.StoreFunc(func(_ context.Context, key ratelimit.Key, _ ratelimit.Quota) ratelimit.Decision {
		asked = append(asked, key)
		return ratelimit.Decision{Allowed: len(asked) < 3}
	})
	ip := must(ratelimit.NewIPLimiter(ratelimit.IPConfig{Store: store}))
	h := onPlane("data", ip.Wrap(byActor(ratelimit.ActorConfig{Name: "plan", Plans: ratelimit.Plan{Project: hourly(1)}, Store: store})))

	a := client{"2001:db8::7", user("p1", "ann")}.get(t, h)
	assert.Equal(t, "1", a.Header.Get("Retry-After"), "though the store named no wait")
	assert.Equal(t, []ratelimit.Key{
		{Plane: "data", Limiter: ip.Name(), Addr: netip.MustParseAddr("2001:db8::")},
		{Plane: "data", Limiter: "plan", Project: "p1", Kind: identity.KindUser, Actor: "ann"},
		{Plane: "data", Limiter: "plan-project", Project: "p1"},
	}, asked)
}

func TestBadConfigIsRefused(t *testing.T) {
	for _, tc := range []struct {
		quota ratelimit.Quota
		want  string
	}{
		{ratelimit.Quota{Burst: 1}, "rate"},
		{ratelimit.Quota{Rate: -1, Burst: 1}, "rate"},
		{ratelimit.Quota{Rate: math.NaN(), Burst: 1}, "rate"},
		{ratelimit.Quota{Rate: math.Inf(1), Burst: 1}, "rate"},
		{ratelimit.Quota{Rate: 1}, "burst"},
		{ratelimit.Quota{Rate: 1, Burst: -1}, "burst"},
		{ratelimit.Quota{Rate: 1, Burst: math.MaxInt}, "burst"},
		{ratelimit.Quota{Rate: math.SmallestNonzeroFloat64, Burst: 1}, "ten years"},
	} {
		_, err := ratelimit.NewIPLimiter(ratelimit.IPConfig{Quota: tc.quota})
		require.ErrorContains(t, err, tc.want)
		_, err = ratelimit.NewActorLimiter(ratelimit.ActorConfig{Quota: tc.quota})
		require.ErrorContains(t, err, tc.want)
		_, err = ratelimit.NewActorLimiter(ratelimit.ActorConfig{Plans: ratelimit.Plan{Project: tc.quota}})
		require.ErrorContains(t, err, tc.want)
	}
	for _, name := range []string{"two words", `a"b`, "a\r\nb", "é"} {
		_, err := ratelimit.NewIPLimiter(ratelimit.IPConfig{Name: name})
		require.ErrorContains(t, err, "name")
	}
}
