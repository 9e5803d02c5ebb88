package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/ratelimit"
)

func TestWhichAddressesShareABucket(t *testing.T) {
	for _, tc := range []struct {
		first, second string
		shared        bool
	}{
		{"203.0.113.7", "203.0.113.7", true},
		{"203.0.113.7", "203.0.113.8", false},
		{"203.0.113.7", "::ffff:203.0.113.7", true},
		{"::ffff:203.0.113.7", "::ffff:203.0.113.8", false},
		{"2001:db8::1", "2001:db8::2", true},
		{"2001:db8::1", "2001:db8::ffff:ffff:ffff:ffff", true},
		{"2001:db8::1", "2001:db8:0:1::1", false},
		{"203.0.113.7", "64:ff9b::203.0.113.7", true},
		{"64:ff9b::203.0.113.7", "64:ff9b::198.51.100.1", false},
		{"fe80::1%eth0", "fe80::1%eth1", true},
	} {
		t.Run(tc.first+" and "+tc.second, func(t *testing.T) {
			for source, status := range map[string]func(http.Handler, string) int{
				"the peer": func(h http.Handler, ip string) int { return client{ip: ip}.get(t, h).Status },
				"identity.Set": func(h http.Handler, ip string) int {
					w, ctx := httptest.NewRecorder(), identity.Set(t.Context(), identity.Info{ClientIP: netip.MustParseAddr(ip)})
					h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
					return w.Code
				},
			} {
				h := byIP(ratelimit.IPConfig{Quota: hourly(1)})
				assert.Equal(t, http.StatusOK, status(h, tc.first), source)
				assert.Equal(t, tc.shared, status(h, tc.second) == http.StatusTooManyRequests, source)
			}
		})
	}
}

func TestPeersWithNoAddressAreLimitedAsOne(t *testing.T) {
	assert.Equal(t, 2, client{}.admitted(t, byIP(ratelimit.IPConfig{Quota: hourly(2)}), 5))
}
