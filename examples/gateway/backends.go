package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
	"github.com/biplane/biplane/transport"
)

// natsServices each answer on the subject "svc." and their name.
func natsServices() []string {
	return []string{"auth", "notifications", "ai", "functions", "db", "control", "provisioner"}
}

// backend resolves to the backend of that name. One that is not configured gives 503.
func (g *gateway) backend(name string) transport.ResolverFunc {
	return func(*http.Request) (*transport.Target, error) {
		if target := g.backends[name]; target != nil {
			return target, nil
		}
		return nil, fmt.Errorf("no --%s-url is given", name)
	}
}

// addUpstream makes an HTTP upstream, if there is one, the backend of /v1/<name>/.
func (g *gateway) addUpstream(name, address string) error {
	if address == "" {
		return nil
	}
	target, err := g.pool.Target(address)
	if err != nil {
		return blame("--"+name+"-url", err)
	}
	target.StripPrefix = "/v1/" + name
	g.backends[name] = target
	return nil
}

// chooseDatabase picks the transport of each /v1/db/ request. A Postgres project
// without a PostgREST of its own gets 503, and never another project's.
func (g *gateway) chooseDatabase(r *http.Request) (*transport.Target, error) {
	if r.Method == http.MethodPut {
		return g.backends["db"], nil
	}
	id := identity.From(r.Context()).Caller.Project
	p, err := g.projects.get(r.Context(), id)
	switch {
	case err != nil:
		return nil, err
	case p.engine == engineMongoDB:
		return g.backends["db"], nil
	case p.postgREST == nil:
		return nil, problem.New(http.StatusServiceUnavailable, "no_target", "This project has no database instance yet.")
	}
	return p.postgREST, nil
}

// dropOwnBearer is for public routes, which forward Authorization unchecked. It
// keeps back an API key or a console token that a client has sent there by habit.
func (g *gateway) dropOwnBearer(next http.Handler) http.Handler {
	isOwn := func(authorization string) bool {
		token := authorization[strings.LastIndexByte(authorization, ' ')+1:]
		var claims jwt.RegisteredClaims
		_, _, _ = jwt.NewParser().ParseUnverified(token, &claims) // What is no JWT has no audience.
		return strings.HasPrefix(token, keyPrefix) || slices.Contains(claims.Audience, g.cfg.ConsoleAudience)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.ContainsFunc(r.Header.Values("Authorization"), isOwn) {
			r = r.Clone(r.Context())
			r.Header.Del("Authorization")
		}
		next.ServeHTTP(w, r)
	})
}

// refuseUnusualSegments leaves no doubt about which table or function a path names.
func refuseUnusualSegments(next http.Handler) http.Handler {
	refusal := problem.New(http.StatusBadRequest, "bad_path", "A database path must have no encoded slash and no empty segment.")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "//") || strings.Contains(r.URL.Path, `\`) ||
			strings.Contains(strings.ToLower(r.URL.RawPath), "%2f") {
			refusal.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
