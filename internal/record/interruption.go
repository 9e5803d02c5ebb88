package record

import (
	"context"
	"errors"
)

// Interruption is a reason, outside the handler, why a request cannot go on.
type Interruption int32

// The interruptions.
const (
	Uninterrupted Interruption = iota
	ClientLeft
	ClientStalled
	BadBody
	OutOfTime
	// Stopped means that the gateway ended the request, as it does at shutdown.
	Stopped
)

// Interrupted says why the request that ctx belongs to cannot go on. The context's
// error alone would mislead: a read that times out cancels it too.
func Interrupted(ctx context.Context) Interruption {
	if rec := From(ctx); rec != nil {
		// A read notes its fault before it stops counting as one, hence this order.
		waiting := rec.body.reading.Load()
		if fault := Interruption(rec.body.fault.Load()); fault != Uninterrupted {
			return fault
		}
		if rec.Expired() {
			if waiting {
				return ClientStalled
			}
			return OutOfTime
		}
	}
	if ctx.Err() == nil {
		return Uninterrupted
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, context.DeadlineExceeded):
		return OutOfTime
	case errors.Is(cause, context.Canceled):
		return ClientLeft
	default:
		return Stopped
	}
}
