package main

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/biplane/biplane/transport"
)

const (
	projectCacheTTL  = 2 * time.Second
	projectCacheSize = 100_000
	projectLoadWait  = 5 * time.Second
)

// placement is where a project's data lives.
type placement struct {
	engine string
	// postgREST may be nil. It is named after its URL, so each instance has its own breaker.
	postgREST *transport.Target
}

// projectCache spares each database request a query.
type projectCache struct {
	cache *otter.Cache[string, placement]
	load  otter.LoaderFunc[string, placement]
}

func newProjectCache(load otter.LoaderFunc[string, placement]) *projectCache {
	return &projectCache{load: load, cache: otter.Must(&otter.Options[string, placement]{
		MaximumSize:      projectCacheSize,
		ExpiryCalculator: otter.ExpiryWriting[string, placement](projectCacheTTL),
	})}
}

func (c *projectCache) get(ctx context.Context, id string) (placement, error) {
	return c.cache.Get(ctx, id, c.load)
}

func (c *projectCache) forget(id string) { c.cache.Invalidate(id) }

func (c *projectCache) close() { c.cache.StopAllGoroutines() }

func (g *gateway) loadProject(ctx context.Context, id string) (placement, error) {
	// Other requests wait for this load, so it must outlive the one that began it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), projectLoadWait)
	defer cancel()
	p, err := g.store.project(ctx, id)
	if err != nil || p.PostgRESTURL == "" {
		return placement{engine: p.Engine}, err
	}
	target, err := g.pool.Target(p.PostgRESTURL)
	if err != nil {
		return placement{}, err
	}
	// Not Dedicated: five slow queries of any visitor would then shut the whole project out.
	target.StripPrefix = "/v1/db"
	return placement{engine: p.Engine, postgREST: target}, nil
}
