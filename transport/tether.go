package transport

import (
	"context"
	"sync"
	"time"
)

// tetherDelay is how late the end of a context may be noticed, early in an exchange.
const tetherDelay = 20 * time.Millisecond

// tether closes a connection when the context of its exchange ends. It is
// [context.AfterFunc], put off for a moment: most exchanges are over by then, and that
// call makes each context above it set up a timer, a channel and a map.
type tether struct {
	close func()

	mu     sync.Mutex
	timer  *time.Timer     // Kept from one exchange to the next.
	ctx    context.Context // Nil between exchanges.
	unhook func() bool
}

func (t *tether) tie(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx = ctx; t.timer == nil {
		t.timer = time.AfterFunc(tetherDelay, t.hook)
	} else {
		t.timer.Reset(tetherDelay)
	}
}

// hook may be that of an earlier exchange, and then only comes early.
func (t *tether) hook() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx != nil && t.unhook == nil {
		t.unhook = context.AfterFunc(t.ctx, t.close)
	}
}

// untie reports whether the connection is certain not to be closed by this tether.
func (t *tether) untie() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer.Stop()
	spared := t.unhook == nil || t.unhook()
	t.ctx, t.unhook = nil, nil
	return spared
}
