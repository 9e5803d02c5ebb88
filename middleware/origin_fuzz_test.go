package middleware

import (
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// An origin that is accepted is one that a browser could send, and admits no other.
func FuzzOrigins(f *testing.F) {
	for _, seed := range [][2]string{
		{" HTTPS://App.Example.com:443/ ", "https://app.example.com"},
		{"https://*.example.com", "https://a.b.example.com"},
		{"https://*.example.com", "https://badexample.com"},
		{"https://*.example.com:8443", "https://a.example.com"},
		{"http://[::1]:3000", "http://[::1]:3000"},
		{"capacitor://localhost", "null"},
		{"https://me@a.com/b?c#d", "https://a.com"},
		{"null", "null"},
		{"*", "https://a.com"},
	} {
		f.Add(seed[0], seed[1])
	}
	serialised := regexp.MustCompile(`^([a-z][-+.a-z0-9]*)://(?:(?:\*\.)?[-_.a-z0-9]+|\[(.+)\])(?::(0|[1-9]\d*))?$`)

	f.Fuzz(func(t *testing.T, typed, sent string) {
		origin, err := parseOrigin(typed, false)
		_, exactErr := parseOrigin(typed, true)
		require.Equal(t, err == nil && origin != "null" && !strings.Contains(origin, "*"), exactErr == nil)
		if err != nil || origin == "*" {
			return
		}
		again, err := parseOrigin(origin, false)
		require.NoError(t, err)
		require.Equal(t, origin, again)
		if origin != "null" {
			parts := serialised.FindStringSubmatch(origin)
			require.NotNil(t, parts, "no browser sends %q", origin)
			scheme, ipv6, port := parts[1], parts[2], parts[3]
			require.NotContains(t, []string{"http:80", "https:443"}, scheme+":"+port)
			_, err = strconv.ParseUint("0"+port, 10, 16)
			require.NoError(t, err)
			if ipv6 != "" && !netip.MustParseAddr(ipv6).Is4In6() {
				require.Equal(t, netip.MustParseAddr(ipv6).WithZone("").String(), ipv6)
			}
		}

		policy := newCORSPolicy([]string{origin})
		pattern := regexp.MustCompile(`(?s)^` + strings.Replace(regexp.QuoteMeta(origin), `\*`, `.*`, 1) + `$`)
		for _, sent := range []string{sent, strings.Replace(origin, "*", "a", 1), strings.Replace(origin, "*.", "a", 1), origin + ".example.org"} {
			allowed := policy.OriginAllowed(&http.Request{Header: http.Header{"Origin": {sent}}})
			require.Equal(t, pattern.MatchString(strings.ToLower(sent)), allowed, "%q under %q", sent, origin)
		}
	})
}
