package record

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/biplane/biplane/internal/ctxkey"
	"github.com/biplane/biplane/middleware/identity"
)

const (
	recheckEvery = time.Second
	// maxDoubt is how long a right stands without being confirmed.
	maxDoubt = 30 * time.Second
)

// ErrRevoked in the chain of a check's error means that the right is gone. Any other
// error means that the check could not tell.
var ErrRevoked = errors.New("the caller's right to this stream has ended")

// Shareable returns ctx for use on another goroutine. It has a copy of the request's
// identity, which the request goes on writing.
func Shareable(ctx context.Context) context.Context {
	return context.WithValue(ctx, ctxkey.Identity{}, new(identity.From(ctx)))
}

// While returns a context for a request whose right has just been confirmed. It runs
// check each second, on another goroutine, and ends the context when the right is
// revoked or has been in doubt for 30 s. No goroutine waits in between.
func While(parent context.Context, check func(context.Context) error) (ctx context.Context, stop func()) {
	ctx, end := context.WithCancelCause(parent)
	l := &lease{ctx: Shareable(ctx), end: end, check: check, until: time.Now().Add(maxDoubt)}
	l.timer = time.AfterFunc(maxDoubt, l.renew)
	l.timer.Reset(recheckEvery) // Only now may it fire: renew reads l.timer.
	return ctx, func() {
		end(nil)
		l.timer.Stop()
	}
}

type lease struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	check func(context.Context) error
	timer *time.Timer
	until time.Time
}

func (l *lease) renew() {
	defer func() {
		if cause := recover(); cause != nil { // No stage is here to catch it.
			l.end(fmt.Errorf("%w: its check panicked: %v", ErrRevoked, cause))
		}
	}()
	if l.ctx.Err() != nil {
		return
	}
	asked := time.Now()
	ctx, cancel := context.WithDeadline(l.ctx, l.until)
	defer cancel()
	err := l.check(ctx)
	if err == nil {
		l.until = asked.Add(maxDoubt)
	} else if errors.Is(err, ErrRevoked) || ctx.Err() != nil {
		// Not wrapped: a store's timeout would pass for the request's own.
		l.end(fmt.Errorf("%w: %s", ErrRevoked, err.Error()))
		return
	}
	l.timer.Reset(time.Until(asked.Add(recheckEvery)))
}
