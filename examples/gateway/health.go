package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/biplane/biplane/breaker"
	"github.com/biplane/biplane/transport"
)

const checkWait = 2 * time.Second

// dependency is something that the gateway needs, and how to ask whether it works.
type dependency struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	ask     func(context.Context) error
}

func (g *gateway) dependOn(name string, ask func(context.Context) error) {
	g.dependencies = append(g.dependencies, dependency{Name: name, ask: ask})
}

// dependOnKeySet fetches a JWKS, if there is one. Tokens go on verifying with cached
// keys, so nothing else would show an outage before the next start or rotation.
func (g *gateway) dependOnKeySet(name, address string) {
	if address == "" {
		return
	}
	g.dependOn(name, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return errors.Unwrap(err) // Without the URL, whose query may hold a key.
		}
		defer resp.Body.Close()
		return unless(resp.StatusCode == http.StatusOK, "it answers "+resp.Status)
	})
}

// checkDependencies asks them all at once. One that does not answer in time is
// unhealthy. The causes go to the log.
func (g *gateway) checkDependencies(ctx context.Context) []dependency {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	all := slices.Clone(g.dependencies)
	var checks sync.WaitGroup
	for i := range all {
		checks.Go(func() {
			err := all[i].ask(ctx)
			if all[i].Healthy = err == nil; err != nil {
				g.log.Warn("a dependency is unhealthy", "name", all[i].Name, "error", err)
			}
		})
	}
	checks.Wait()
	return all
}

// getHealth answers 200 whatever it finds.
func (g *gateway) getHealth(w http.ResponseWriter, r *http.Request) error {
	all := g.checkDependencies(r.Context())
	writeJSON(w, http.StatusOK, struct {
		Healthy      bool         `json:"healthy"`
		Dependencies []dependency `json:"dependencies"`
	}{!slices.ContainsFunc(all, func(d dependency) bool { return !d.Healthy }), all})
	return nil
}

// checkUpstream passes if one instance takes connections, and neither its health
// check nor its breaker speaks against it.
func (g *gateway) checkUpstream(ctx context.Context, balancer *transport.Balancer) error {
	statuses, breakers := balancer.Statuses(), g.breakers.Statuses()
	results := make(chan error, len(statuses))
	for _, upstream := range statuses {
		if !upstream.Healthy || slices.ContainsFunc(breakers, func(b breaker.Status) bool { return b.Target == upstream.Target && b.State == breaker.Open }) {
			results <- errors.New(upstream.Target + " fails its health check, or its breaker is open")
			continue
		}
		go func() { results <- dialURL(ctx, upstream.Target) }()
	}
	var failures error
	for range statuses {
		err := <-results
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// dialURL reports whether the host of an HTTP URL takes connections.
func dialURL(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err != nil {
		return err
	}
	return conn.Close()
}

// alive is the public /health, which says only that the process answers.
func alive(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, struct {
		Status string `json:"status"`
	}{"ok"})
}
