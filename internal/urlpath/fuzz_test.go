package urlpath_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/internal/urlpath"
)

func FuzzRequestTarget(f *testing.F) {
	for _, target := range []string{
		"/", "/a%2Fb/%2f", "/a|b%2Fc/é", "/%41[1]", "/a/%2e%2E;x/b", `/a\..%20\b`, "/..%C2%A0", "/%00", "/A//ſ;x/%FF/", "/...",
		"/?a=1;b&apikey=k%2B&c=%zz&&d", "/?%61pikey=1&apikey&apikeys=2",
	} {
		f.Add(target)
	}
	const space = `[\t-\r\x{85}\pZ]*`
	faulty := regexp.MustCompile(`\x00|[/\\]` + space + `\.\.?` + space + `([;/\\]|$)`)
	sendable := regexp.MustCompile(`^[-\w.~!$&'()*+,;=:@\[\]/%]*$`)

	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil || target[0] != '/' {
			return
		}
		sent, _, _ := strings.Cut(target, "?")
		escaped := urlpath.Escaped(u)
		require.Regexp(t, sendable, escaped)
		require.Equal(t, decodedSegments(t, sent), decodedSegments(t, escaped))
		if sendable.MatchString(sent) {
			require.Equal(t, sent, escaped)
		}

		require.Equal(t, faulty.MatchString(u.Path), urlpath.Fault(u.Path) != "")
		loose := urlpath.Loosest(u.Path)
		require.Equal(t, loose, urlpath.Loosest(loose))
		for _, spelling := range []string{strings.ToUpper(u.Path), strings.ReplaceAll(u.Path, "/", `/ ;x\/`)} {
			require.Equal(t, loose, urlpath.Loosest(spelling), spelling)
		}

		keys, rest := urlpath.CutParam(u.RawQuery, urlpath.KeyParam)
		others := u.Query()
		require.Subset(t, keys, others[urlpath.KeyParam])
		others.Del(urlpath.KeyParam)
		require.Equal(t, others, (&url.URL{RawQuery: rest}).Query())
		if rest != "" {
			require.Subset(t, strings.Split(u.RawQuery, "&"), strings.Split(rest, "&"))
			require.Equal(t, strings.Count(u.RawQuery, "&")-len(keys), strings.Count(rest, "&"), "no other pair is lost")
		}
	})
}

func decodedSegments(t *testing.T, path string) (segments []string) {
	for segment := range strings.SplitSeq(path, "/") {
		decoded, err := url.PathUnescape(segment)
		require.NoError(t, err)
		segments = append(segments, decoded)
	}
	return segments
}
