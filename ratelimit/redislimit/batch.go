package redislimit

import (
	"context"

	"github.com/biplane/biplane/ratelimit"
)

const (
	// maxBatch keeps one script from holding Redis for more than a few milliseconds.
	maxBatch   = 1024
	maxBatches = 32
)

// batch is the requests that go to Redis in one round trip.
type batch struct {
	ctx      context.Context
	asks     []ask
	index    map[bucket]int // Of every ask but the first, so a lone caller needs no map.
	requests int
	ticks    int // How long its first request has waited.

	done    chan struct{}
	answers []answer // Set before done is closed. Nil if Redis was given up on.
}

// ticket is one request's place in a batch.
type ticket struct {
	batch *batch
	ask   int
	place uint32
}

func (b *batch) add(to bucket) ticket {
	b.requests++
	i, found := b.index[to]
	if !found && (len(b.asks) == 0 || b.asks[0].bucket != to) {
		i = len(b.asks)
		b.asks = append(b.asks, ask{bucket: to})
		if i == 1 {
			b.index = map[bucket]int{}
		}
		if i > 0 {
			b.index[to] = i
		}
	}
	b.asks[i].count++
	return ticket{b, i, b.asks[i].count}
}

// wait returns Redis's decision, if it made one.
func (t ticket) wait() (ratelimit.Decision, bool) {
	<-t.batch.done
	if t.batch.answers == nil {
		return ratelimit.Decision{}, false
	}
	a := t.batch.answers[t.ask]
	if t.place <= a.admitted {
		return ratelimit.Decision{Allowed: true}, true
	}
	return ratelimit.Decision{RetryAfter: a.retryAfter}, a.given
}
