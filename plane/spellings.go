package plane

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/biplane/biplane/internal/urlpath"
)

// spellings keeps a path from slipping past its guard. The gateway takes
// /db/SQL, /db//sql and /db/sql%2Fx for plain /db/ traffic, but a backend may take
// them for /db/sql. So each request is matched a second time, as the most
// forgiving backend would read it, and both matches must be in one group.
type spellings struct {
	all       *http.ServeMux // The folded patterns.
	byGroup   map[*Group]*http.ServeMux
	routes    map[string]*route
	refolds   bool // Some pattern differs from its folded form.
	hosts     bool // Some pattern names a host.
	wildcards bool // Some pattern has one.
}

func newSpellings() *spellings {
	return &spellings{all: http.NewServeMux(), byGroup: map[*Group]*http.ServeMux{}, routes: map[string]*route{}}
}

// add takes a route whose pattern a ServeMux has accepted.
func (s *spellings) add(r *route) error {
	slash := strings.IndexByte(r.pattern, '/')
	host := strings.LastIndexAny(r.pattern[:slash], " \t") + 1
	folded := r.pattern[:host] + foldHost(r.pattern[host:slash])
	for _, segment := range segments(r.pattern) {
		if text, err := url.PathUnescape(segment); err == nil && !isWildcard(segment) {
			if urlpath.Fault("/"+text) != "" {
				return fmt.Errorf("pattern %q can never be reached: it has a dot segment or a NUL", r.pattern)
			}
			segment = strings.ReplaceAll(url.PathEscape(urlpath.Loosest("/" + text)[1:]), "%2F", "/")
		}
		folded += "/" + segment
	}
	if handle(s.all, folded, r) != nil {
		return fmt.Errorf("pattern %q conflicts with another when letter case and escapes are ignored", r.pattern)
	}
	if s.byGroup[r.group] == nil {
		s.byGroup[r.group] = http.NewServeMux()
	}
	s.byGroup[r.group].Handle(folded, r)
	s.routes[folded] = r
	s.refolds, s.hosts = s.refolds || folded != r.pattern, s.hosts || host < slash
	s.wildcards = s.wildcards || r.wildcards != nil
	return nil
}

// misleads reports whether a backend could take the request, whose URL as sent is
// given, for one of another group than matched's.
func (s *spellings) misleads(r *http.Request, sent *url.URL, matched *route) bool {
	loosest := urlpath.Loosest(sent.Path)
	if s.misleadsAs(r, loosest, loosest != sent.Path, matched) {
		return true
	}
	if !s.wildcards || loosest == sent.Path && sent.RawPath == "" {
		return false
	}
	// A backend that ignores letter case but keeps %2F in its segment takes
	// /p/a%2Fb/KEYS for /p/{id}/keys, which the most forgiving one does not.
	readings, ok := urlpath.PartlyLoose(sent)
	return !ok || slices.ContainsFunc(readings, func(loose string) bool {
		other := s.find(s.all, s.folded(r, loose))
		if other == nil || other.wildcards == nil {
			other = s.find(s.all, s.folded(r, strings.TrimSuffix(loose, "/")))
		}
		return other != nil && other.wildcards != nil && s.misleadsAs(r, loose, true, matched)
	})
}

// folded returns r as a forgiving backend reads it, given how it reads the path.
func (s *spellings) folded(r *http.Request, path string) *http.Request {
	host := r.Host
	if s.hosts {
		host = foldHost(host)
	}
	return &http.Request{Method: strings.ToUpper(r.Method), Host: host, URL: &url.URL{Path: path}}
}

// misleadsAs is misleads for one reading of the path, which may be the path itself.
func (s *spellings) misleadsAs(r *http.Request, loose string, differs bool, matched *route) bool {
	read := func(mux *http.ServeMux, path string) *route { return s.find(mux, s.folded(r, path)) }
	if differs || r.URL.RawPath != "" || strings.ToUpper(r.Method) != r.Method || s.hosts && foldHost(r.Host) != r.Host || s.refolds {
		if other := read(s.all, loose); other != nil && other != matched {
			// A backend that forgives less may stop at a route between the two, as it
			// does when it reads /db//admin/OPEN as /db/admin/ and not /db/admin/open.
			for group, mux := range s.byGroup {
				if group != matched.group && (group == other.group || read(mux, loose) != s.find(mux, r)) {
					return true
				}
			}
		}
	}
	// A final slash may be ignored too, unless the pattern itself ends there and
	// the other route is no narrower.
	bare, slashed := strings.CutSuffix(loose, "/")
	if !slashed || bare == "" {
		return false
	}
	other := read(s.all, bare)
	return other != nil && other.group != matched.group &&
		(strings.Count(loose, "/") > strings.Count(matched.pattern, "/") || narrower(other.pattern, matched.pattern))
}

// find returns the route that mux would serve r from, or redirect it to.
func (s *spellings) find(mux *http.ServeMux, r *http.Request) *route {
	_, pattern := mux.Handler(r)
	if s.routes[pattern] == nil && pattern != "" {
		// When it redirects a CONNECT, a ServeMux returns the new path and no pattern.
		_, pattern = mux.Handler(&http.Request{Method: r.Method, Host: r.Host, URL: &url.URL{Path: pattern}})
	}
	return s.routes[pattern]
}

func foldHost(host string) string {
	return strings.TrimSuffix(strings.Replace(strings.ToLower(host), ".:", ":", 1), ".")
}

func segments(pattern string) []string { return strings.Split(pattern, "/")[1:] }

func isWildcard(segment string) bool { return strings.HasPrefix(segment, "{") }

// narrower reports whether pattern a has a name where b has a wildcard.
func narrower(a, b string) bool {
	wide := segments(b)
	for i, segment := range segments(a) {
		if i < len(wide) && isWildcard(wide[i]) && segment != "" && !isWildcard(segment) {
			return true
		}
	}
	return false
}
