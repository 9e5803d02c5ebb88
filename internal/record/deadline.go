package record

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// deadlineContext is [context.WithDeadline], put off until something waits for it
// or it is due. The timer and the tie to the parent cost up to seven allocations,
// which a handler that answers from memory has no use for.
type deadlineContext struct {
	parent   context.Context
	deadline time.Time

	armed, ended atomic.Bool
	mu           sync.Mutex
	timed        context.Context // Set before armed.
	cancel       context.CancelFunc
}

func (c *deadlineContext) Deadline() (time.Time, bool) {
	if outer, ok := c.parent.Deadline(); ok && outer.Before(c.deadline) {
		return outer, true
	}
	return c.deadline, true
}

func (c *deadlineContext) Done() <-chan struct{} { return c.arm().Done() }

func (c *deadlineContext) Err() error {
	if !c.armed.Load() && !c.ended.Load() && c.parent.Err() == nil && time.Now().Before(c.deadline) {
		return nil
	}
	return c.arm().Err()
}

// Value is also how package context finds a cause, and a parent to tie a child to.
// It asks Err or Done first, so c is armed whenever that matters.
func (c *deadlineContext) Value(key any) any {
	if c.armed.Load() {
		return c.timed.Value(key)
	}
	return c.parent.Value(key)
}

func (c *deadlineContext) arm() context.Context {
	if c.armed.Load() {
		return c.timed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.timed != nil:
	case c.ended.Load():
		c.timed, c.cancel = context.WithCancel(c.parent)
		c.cancel()
	default:
		c.timed, c.cancel = context.WithDeadline(c.parent, c.deadline)
	}
	c.armed.Store(true)
	return c.timed
}

func (c *deadlineContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended.Store(true)
	if c.cancel != nil {
		c.cancel()
	}
}
