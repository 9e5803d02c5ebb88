package plane_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// readings returns a path as each kind of backend would route it. Every one of the
// six habits is some server's, and servers have them in any mixture.
func readings(path string) (all []string) {
	for habits := range 1 << 6 {
		has := func(habit int) bool { return habits>>habit&1 == 1 }
		var segments []string
		for raw := range strings.SplitSeq(path[1:], "/") {
			text := must(url.PathUnescape(raw))
			if !has(0) {
				text = strings.ReplaceAll(text, "/", "%2F")
			}
			if has(1) {
				text = strings.ReplaceAll(text, `\`, "/")
			}
			if has(2) {
				text = strings.ToLower(text)
			}
			for segment := range strings.SplitSeq(text, "/") {
				if has(3) {
					segment, _, _ = strings.Cut(segment, ";")
				}
				if has(4) {
					segment = strings.TrimSpace(segment)
				}
				segments = append(segments, segment)
			}
		}
		if has(5) {
			last := len(segments) - 1
			segments = append(slices.DeleteFunc(slices.Clone(segments[:last]), func(s string) bool { return s == "" }), segments[last])
		}
		all = append(all, "/"+strings.Join(segments, "/"))
	}
	return all
}

// A request with no key gets through only if no backend would take its path for a
// guarded one.
func FuzzGuardedPaths(f *testing.F) {
	for _, path := range []string{
		"/db/users/a%2Fb", "/db/%73ql", "/db//SQL;x", "/db/admin/open", "/db/admin%5Copen", "/db//admin/OPEN", "/db/p/1/secrets/x",
		"/db/p/1/%20SECRETS/", "/db/x/%2e%2e/write", "/files/a/index", "/files/index%20/",
		"/db/p/a%2Fb/SECRETS/x", `/db/p/a\b//secrets/`, "/db/P/;x/secrets/", "/db/p/%20/secrets;x/", `/db/p%2F;\secrets/`,
	} {
		f.Add(path)
	}
	guarded := regexp.MustCompile(`^(/db/(sql|write|admin/(?s:.*)|p/[^/]+/secrets/(?s:.*))|/files/index)$|/\.\.?(/|$)`)
	status := statusOf()

	f.Fuzz(func(t *testing.T, path string) {
		if _, err := url.ParseRequestURI(path); err != nil || path[0] != '/' || strings.ContainsAny(path, " ?") {
			return
		}
		got := status(path)
		require.Contains(t, []int{200, 400, 401, 404, 405}, got)
		if got != http.StatusOK {
			return
		}
		for _, reading := range readings(path) {
			require.False(t, guarded.MatchString(reading) && reading != "/db/admin/open", "%q may be read as %q", path, reading)
		}
	})
}
