package record

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/biplane/biplane/internal/ctxkey"
)

type recordKey struct{}

// recordContext carries the record. It can also end a request that is still waiting
// for its admission, as for a key store, when its time is up. That costs nothing
// until something waits, and is lifted when the route's own budget takes over.
type recordContext struct {
	context.Context
	rec *Record

	admitBy      time.Time // Zero for no limit. Set before the context is shared.
	armed, plain atomic.Bool
	mu           sync.Mutex
	bounded      context.Context // Set before armed.
	timer        *time.Timer
}

// From returns the record of the request that ctx belongs to, or nil.
func From(ctx context.Context) *Record {
	rec, _ := ctx.Value(recordKey{}).(*Record)
	return rec
}

// AdmitWithin bounds the stages before the budget, and has their time count towards it.
func (rec *Record) AdmitWithin(budget time.Duration) {
	rec.ctx.admitBy = rec.Start.Add(budget)
	rec.BoundIO(rec.ctx.admitBy)
}

// budgetStart ends the admission, and returns the time from which a budget counts.
func (rec *Record) budgetStart() time.Time {
	if rec.ctx.lift() {
		return rec.Start
	}
	return time.Now()
}

func (c *recordContext) Value(key any) any {
	switch key.(type) {
	case recordKey:
		return c.rec
	case ctxkey.Identity:
		return &c.rec.Info
	}
	return c.current().Value(key)
}

func (c *recordContext) Err() error { return c.current().Err() }

func (c *recordContext) Done() <-chan struct{} {
	if !c.admitBy.IsZero() && !c.plain.Load() {
		c.arm()
	}
	return c.current().Done()
}

func (c *recordContext) current() context.Context {
	if c.armed.Load() {
		return c.bounded
	}
	return c.Context
}

func (c *recordContext) arm() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bounded == nil && !c.plain.Load() {
		var end context.CancelCauseFunc
		c.bounded, end = context.WithCancelCause(c.Context)
		c.timer = time.AfterFunc(time.Until(c.admitBy), func() { end(context.DeadlineExceeded) })
		c.armed.Store(true)
	}
}

// lift reports whether there was a limit to lift.
func (c *recordContext) lift() bool {
	if c.admitBy.IsZero() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	return !c.plain.Swap(true)
}
