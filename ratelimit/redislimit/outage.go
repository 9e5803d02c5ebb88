package redislimit

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/biplane/biplane/ratelimit"
)

const (
	ticksPerWait  = 10
	probeInterval = 250 * time.Millisecond
)

// watch gives up on Redis when a request has waited too long.
//
// It counts ticks instead of reading the clock. A process that is starved of CPU
// misses ticks, so it goes on to read the reply that came meanwhile, where a
// deadline would blame Redis and hand out a second burst.
func (s *Store) watch(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-s.wakeWatcher:
		case <-ctx.Done():
		}
		ticker := time.NewTicker(s.wait / ticksPerWait)
		for busy, closed := true, ctx.Done(); busy; busy = s.tick() {
			select {
			case <-ticker.C:
			case <-closed:
				closed = nil
			}
			// A timer jumps the scheduler's queue, in which the sender may be waiting.
			runtime.Gosched()
		}
		ticker.Stop()
	}
}

// tick ages the waiting requests, and reports whether there is more to watch.
func (s *Store) tick() bool {
	s.mu.Lock()
	for _, b := range s.queue {
		b.ticks++
	}
	if len(s.queue) > 0 && s.queue[0].ticks >= ticksPerWait {
		s.fallBackAndUnlock(fmt.Errorf("no answer within %v", s.wait))
		return true
	}
	defer s.mu.Unlock()
	// An interruption that falls between two reads is missed, so it is repeated.
	s.watching = len(s.queue) > 0 || s.breakOff()
	return s.watching
}

// fallBackAndUnlock begins an outage. The queue is not empty on entry, and stays
// empty until the outage ends, so each outage is counted once.
func (s *Store) fallBackAndUnlock(cause error) {
	s.stats.Local = true
	s.stats.Fallbacks++
	s.suspects = s.queue[0].asks
	s.releaseAll()
	s.mu.Unlock()
	s.logger.Warn("rate limits are local until Redis recovers", "error", cause)
}

// awaitRecovery probes until Redis works, or the store is closed.
func (s *Store) awaitRecovery(ctx context.Context) {
	for {
		select {
		case <-time.After(probeInterval):
		case <-ctx.Done():
			return
		}
		// A request may wait for two round trips, so a slower Redis would fail again.
		if start := time.Now(); s.Ping(ctx) == nil && time.Since(start) <= s.wait/2 {
			break
		}
		if cluster := s.script.cluster.Load(); cluster != nil {
			cluster.ReloadState(ctx) // A silent node does not say that it was replaced.
		}
	}
	s.mu.Lock()
	s.stats.Local = false
	s.stats.Recoveries++
	s.suspects = nil
	s.calls, s.cancelCalls = context.WithCancel(ctx)
	s.mu.Unlock()
	s.logger.Info("rate limits are shared through Redis again")
}

// Ping reports whether Redis can decide now. It runs the script on keys of its own,
// since a Redis that is full or read-only still answers PING. During an outage it
// tries the cluster slots that failed. It returns by ctx's deadline if the client
// has ContextTimeoutEnabled, as those of [Connect] do.
func (s *Store) Ping(ctx context.Context) error {
	s.mu.Lock()
	suspects := s.suspects
	s.mu.Unlock()
	if suspects == nil {
		suspects = []ask{{bucket: bucket{name: "ping"}}}
	} else if s.script.cluster.Load() == nil {
		suspects = suspects[:1]
	}
	probes := make([]ask, len(suspects))
	for i, a := range suspects {
		probes[i] = ask{bucket{probeName(s.prefix, a.name), ratelimit.Quota{Rate: 1e9, Burst: 1e6}}, 1}
	}
	if _, err := s.script.run(ctx, probes); err != nil {
		return fmt.Errorf("redislimit: %w", err)
	}
	return nil
}
