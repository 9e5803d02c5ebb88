package transport

import (
	"errors"
	"slices"

	"github.com/biplane/biplane/breaker"
)

// balance offers the request to each upstream in turn, in as many rounds as a single
// target gets attempts. It goes on only with proof that nothing was delivered.
func (c *call) balance(b *Balancer) error {
	var room [8]candidate
	var failed []*instance // Each is blamed once, however often it is tried.
	var refusal error
	for round := 1; ; round++ {
		for _, next := range b.rank(room[:0]) {
			next.lastTurn.Store(b.turn.Add(1))
			err := c.offer(next.instance, slices.Contains(failed, next.instance))
			if open, isOpen := errors.AsType[*breaker.OpenError](err); isOpen {
				if earlier, wasOpen := errors.AsType[*breaker.OpenError](refusal); refusal == nil || wasOpen && open.RetryAfter < earlier.RetryAfter {
					refusal = err
				}
				continue
			}
			if !errors.Is(err, ErrNotDelivered) || c.upload.begun.Load() || c.in.Context().Err() != nil {
				return err
			}
			failed, refusal = append(failed, next.instance), err
		}
		if failed == nil || round == maxAttempts || !backOff(c.in.Context(), round) {
			return refusal
		}
	}
}

// offer makes one attempt. The request counts as in flight there until the next
// offer, or its own end.
func (c *call) offer(to *instance, blamed bool) error {
	c.leaveInstance()
	to.inFlight.Add(1)
	c.instance, c.target = to, to.target
	if err := c.buildOutbound(); err != nil {
		return err
	}
	return c.deliver(1, blamed)
}

func (c *call) leaveInstance() {
	if c.instance != nil {
		c.instance.inFlight.Add(-1)
		c.instance = nil
	}
}
