package redislimit

import (
	"context"
	"errors"
	"slices"
)

var (
	errLocal     = errors.New("the fallback decides")
	errQueueFull = errors.New("too many requests are waiting for Redis")
)

// enqueue adds a request to the next batch. If alone is true, the caller is to send
// the batch itself, which saves two switches of goroutine.
func (s *Store) enqueue(to bucket) (t ticket, alone bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Local || s.closed {
		return ticket{}, false, errLocal
	}
	n := len(s.queue)
	if n == 0 || s.queue[n-1] == s.flying || s.queue[n-1].requests == maxBatch {
		if n == maxBatches {
			return ticket{}, false, errQueueFull
		}
		s.queue = append(s.queue, &batch{ctx: s.calls, done: make(chan struct{})})
	}
	if !s.watching {
		s.watching = true
		wake(s.wakeWatcher)
	}
	// A caller must never be inside a call that cannot be broken off.
	if alone = n == 0 && s.script.own != nil; alone {
		s.flying = s.queue[0]
	} else if n == 0 {
		wake(s.wakeSender)
	}
	return s.queue[len(s.queue)-1].add(to), alone, nil
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// drain keeps one batch in flight. Whatever arrives meanwhile makes the next, so
// batches grow with the load and no request waits for company.
func (s *Store) drain(ctx context.Context) {
	for ctx.Err() == nil {
		switch b, local := s.next(); {
		case b != nil:
			s.send(b)
		case local:
			s.awaitRecovery(ctx)
		default:
			select {
			case <-s.wakeSender:
			case <-ctx.Done():
			}
		}
	}
}

func (s *Store) next() (b *batch, local bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.flying != nil:
		return nil, false
	case len(s.queue) == 0:
		return nil, s.stats.Local
	}
	s.flying = s.queue[0]
	return s.flying, false
}

// send takes the batch that is in flight to Redis, and releases its callers.
func (s *Store) send(b *batch) {
	answers, err := s.script.run(b.ctx, b.asks)
	s.mu.Lock()
	s.flying = nil
	if len(s.queue) != 1 || err != nil {
		wake(s.wakeSender)
	}
	if len(s.queue) == 0 {
		s.mu.Unlock()
		return // Its callers have gone to the fallback.
	}
	b.answers = answers
	if err != nil {
		s.fallBackAndUnlock(err)
		return
	}
	s.queue = slices.Delete(s.queue, 0, 1)
	s.mu.Unlock()
	close(b.done)
}

// releaseAll ends the wait of every caller. The lock is held.
func (s *Store) releaseAll() {
	for _, b := range s.queue {
		close(b.done)
	}
	s.queue = nil
	s.cancelCalls()
	s.breakOff()
}

// breakOff interrupts the call in flight, if it can. The lock is held.
func (s *Store) breakOff() bool {
	if s.flying == nil || s.script.own == nil {
		return false
	}
	s.script.own.interrupt()
	return true
}
