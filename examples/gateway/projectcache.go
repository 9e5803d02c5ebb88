package main

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/biplane/biplane/transport"
)

const (
	// projectCacheTTL bounds how long a change goes unnoticed if its notice is lost.
	projectCacheTTL  = 30 * time.Second
	projectCacheSize = 100_000
	noticesEvery     = 250 * time.Millisecond
)

// liveProject is what requests need to know of a project.
type liveProject struct {
	engine string
	plan   plan
	// postgREST may be nil. Each instance is named after its URL, and so has its own breaker.
	postgREST transport.Resolver
}

// projectCache spares each request a query.
type projectCache struct {
	cache *otter.Cache[string, *liveProject]
	load  otter.LoaderFunc[string, *liveProject]
}

func newProjectCache(load otter.LoaderFunc[string, *liveProject]) *projectCache {
	return &projectCache{load: load, cache: otter.Must(&otter.Options[string, *liveProject]{
		MaximumSize:      projectCacheSize,
		ExpiryCalculator: otter.ExpiryWriting[string, *liveProject](projectCacheTTL),
	})}
}

// get returns [errNoProject] for one that never was, or has been deleted.
func (c *projectCache) get(ctx context.Context, id string) (*liveProject, error) {
	if p, cached := c.cache.GetIfPresent(id); cached {
		return p, nil
	}
	// The cache would wait for a load beyond the request's own time.
	var p *liveProject
	loaded := make(chan error, 1)
	go func() { //nolint:gosec // Other requests share the load, so it outlives this one.
		var err error
		p, err = c.cache.Get(context.Background(), id, c.load)
		loaded <- err
	}()
	select {
	case err := <-loaded:
		return p, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *projectCache) close() { c.cache.StopAllGoroutines() }

func (g *gateway) loadProject(ctx context.Context, id string) (*liveProject, error) {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	p, err := g.store.project(ctx, id)
	if err != nil {
		return nil, err
	}
	live := &liveProject{engine: p.Engine, plan: g.cfg.planOf(p.settings)}
	if p.settings.postgRESTURL != "" {
		live.postgREST, err = g.postgRESTAt(p.settings.postgRESTURL)
	}
	return live, err
}

// forget makes this replica read a project and its keys anew. Call it after an error
// too, which may have come after the commit.
func (g *gateway) forget(project string) {
	g.keys.Invalidate(project)
	g.projects.cache.Invalidate(project)
}

// followChanges forgets each project that any replica changes from now on. The notice
// is the change's own audit event, so it needs no server but the database.
func (g *gateway) followChanges(ctx context.Context) error {
	seen, err := g.store.lastEvent(ctx)
	if err != nil {
		return err
	}
	g.repeat("following changes", noticesEvery, storeWait, func(ctx context.Context) error {
		events, err := g.store.eventsAfter(ctx, seen)
		for _, e := range events {
			if seen = e.Seq; e.Project != "" {
				g.forget(e.Project)
			}
		}
		return err
	})
	return nil
}
