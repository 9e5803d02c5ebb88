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

func (s *Store) enqueue(to bucket) (ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Local || s.closed {
		return ticket{}, errLocal
	}
	n := len(s.queue)
	if n == 0 || s.queue[n-1].sent || s.queue[n-1].requests == maxBatch {
		if n == maxBatches {
			return ticket{}, errQueueFull
		}
		s.queue = append(s.queue, &batch{done: make(chan struct{})})
	}
	if !s.watching {
		s.watching = true
		wake(s.wakeWatcher)
	}
	if n == 0 {
		wake(s.wakeSender)
	}
	return s.queue[len(s.queue)-1].add(to), nil
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// send keeps one batch in flight. Whatever arrives meanwhile makes the next, so
// batches grow with the load and no request waits for company.
func (s *Store) send(ctx context.Context) {
	for ctx.Err() == nil {
		switch b, local := s.next(); {
		case b != nil:
			answers, err := s.script.run(ctx, b.asks)
			s.settle(b, answers, err)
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
	if len(s.queue) == 0 {
		return nil, s.stats.Local
	}
	s.queue[0].sent = true
	return s.queue[0], false
}

func (s *Store) settle(b *batch, answers []answer, err error) {
	s.mu.Lock()
	if len(s.queue) == 0 || s.queue[0] != b {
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
}
