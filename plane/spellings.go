package plane

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/biplane/biplane/internal/urlpath"
)

// spellings keeps a path from slipping past its guard. The gateway takes
// /db/SQL, /db//sql and /db/sql%2Fx for plain /db/ traffic, but a backend may take
// them for /db/sql. So each request is matched a second time, as the most
// forgiving backend would read it, and both matches must be in one group.
type spellings struct {
	mux       *http.ServeMux // The patterns, in lower case.
	groups    map[string]*Group
	upperCase bool // Some pattern has upper case.
}

func newSpellings() *spellings {
	return &spellings{mux: http.NewServeMux(), groups: map[string]*Group{}}
}

func (s *spellings) add(r *route) error {
	slash := strings.IndexByte(r.pattern, '/')
	folded := r.pattern[:slash] + strings.ToLower(r.pattern[slash:])
	if handle(s.mux, folded, r) != nil {
		return fmt.Errorf("pattern %q conflicts with another when letter case is ignored", r.pattern)
	}
	s.groups[folded] = r.group
	s.upperCase = s.upperCase || folded != r.pattern
	return nil
}

// misleads reports whether a backend could take the request, whose decoded path is
// given, for one of another group than matched's.
func (s *spellings) misleads(r *http.Request, path string, matched *route) bool {
	loose, method := urlpath.Loosest(path), strings.ToUpper(r.Method)
	elsewhere := func(path string) bool {
		_, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: &url.URL{Path: path}})
		group := s.groups[pattern]
		return group != nil && group != matched.group
	}
	if (loose != path || r.URL.RawPath != "" || method != r.Method || s.upperCase) && elsewhere(loose) {
		return true
	}
	// A final slash may be ignored too, unless the pattern itself ends there.
	bare, slashed := strings.CutSuffix(loose, "/")
	return slashed && strings.Count(loose, "/") > strings.Count(matched.pattern, "/") && elsewhere(bare)
}
