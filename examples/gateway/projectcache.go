package main

import (
	"context"
	"strings"
	"sync"
	"time"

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

// projectCache spares each request a query. It holds loads and not their results, so
// requests share one, and one that is forgotten midway cannot bring old data back.
type projectCache struct {
	load  func(id string) (*liveProject, error)
	mu    sync.Mutex
	loads map[string]*projectLoad
}

type projectLoad struct {
	expires time.Time
	done    chan struct{}
	project *liveProject
	err     error
}

// get returns [errNoProject] for one that never was, or has been deleted.
func (c *projectCache) get(ctx context.Context, id string) (*liveProject, error) {
	l := c.loadOf(id)
	select {
	case <-l.done:
		return l.project, l.err
	default: // Only a request that has to wait pays for its context's channel.
	}
	select {
	case <-l.done:
		return l.project, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *projectCache) loadOf(id string) *projectLoad {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.loads[id]; l != nil && time.Until(l.expires) > 0 {
		return l
	}
	for other := range c.loads { // In a random order.
		if len(c.loads) < projectCacheSize {
			break
		}
		delete(c.loads, other)
	}
	id = strings.Clone(id) // It may be part of a long request line.
	l := &projectLoad{expires: time.Now().Add(projectCacheTTL), done: make(chan struct{})}
	c.loads[id] = l
	go func() {
		defer close(l.done)
		if l.project, l.err = c.load(id); l.err != nil {
			c.forget(id)
		}
	}()
	return l
}

func (c *projectCache) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loads, id)
}

func (g *gateway) loadProject(id string) (*liveProject, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeWait) // Other requests share the load.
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
	g.projects.forget(project)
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
