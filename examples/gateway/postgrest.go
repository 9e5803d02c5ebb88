package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
	"github.com/biplane/biplane/transport"
)

const backendTokenTTL = time.Minute

// chooseDatabase picks the transport of each /v1/db/ request. A Postgres project
// without a PostgREST of its own gets 503, and never another project's.
func (g *gateway) chooseDatabase(r *http.Request) (*transport.Target, error) {
	p, err := g.projects.get(r.Context(), identity.From(r.Context()).Caller.Project)
	switch {
	case errors.Is(err, errNoProject):
		return nil, err
	case err != nil:
		return nil, problem.Unavailable(err)
	case r.Method == http.MethodPut || p.engine == engineMongoDB:
		return g.backends["db"].Resolve(r)
	case p.postgREST == nil:
		return nil, problem.New(http.StatusServiceUnavailable, "no_target", "This project has no database instance yet.")
	}
	return p.postgREST.Resolve(r)
}

// postgRESTAt returns the way to one or more instances. With no health checks, it needs no closing.
func (g *gateway) postgRESTAt(addresses string) (transport.Resolver, error) {
	targets, err := targetsAt(g.pool, addresses)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		// Not Dedicated: five slow queries of any visitor would then shut the whole project out.
		if target.StripPrefix = "/v1/db"; g.cfg.BackendJWTSecret != nil {
			target.Prepare = g.addBackendToken
		}
	}
	return transport.NewBalancer(transport.BalancerConfig{Targets: targets})
}

// addBackendToken replaces the caller's token with one that has the role which the
// gateway has established. A user's own claims stay, for row-level security, less
// those that were addressed to the gateway.
func (g *gateway) addBackendToken(out *http.Request) error {
	caller := identity.From(out.Context()).Caller
	own := map[string]json.RawMessage{}
	if caller.Kind == identity.KindUser {
		if err := caller.Claims.Decode(&own); err != nil {
			return err
		}
	}
	claims := jwt.MapClaims{}
	for name, value := range own {
		if !slices.Contains([]string{"iss", "aud", "iat", "nbf", "jti"}, name) {
			claims[name] = value
		}
	}
	claims["role"], claims["project_id"], claims["exp"] = caller.Role, caller.Project, time.Now().Add(backendTokenTTL).Unix()
	if caller.Kind != identity.KindKey {
		claims["sub"] = caller.ID
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(g.cfg.BackendJWTSecret[0]))
	out.Header.Set("Authorization", "Bearer "+token)
	return err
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
