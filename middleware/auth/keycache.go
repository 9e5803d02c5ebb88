package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// storeTimeout bounds each call to a key or role store. They come before the
// route's own budget starts.
const storeTimeout = 5 * time.Second

type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// KeyCacheConfig sizes a [KeyCache].
type KeyCacheConfig struct {
	// TTL is how long an answer is kept, counted from when the store was asked. The
	// default is 30 s.
	TTL time.Duration
	// MaxKeys defaults to 100,000.
	MaxKeys int
}

// KeyCache is a [KeyStore] that remembers another's answers, "unknown" too, but
// not its failures. It holds digests and never keys, asks the store once for
// concurrent lookups of one key, and prefers keys in frequent use when it is full.
type KeyCache struct {
	store   KeyStore
	ttl     time.Duration
	answers *otter.Cache[digest, *keyAnswer]

	// An answer is void if its project's stamp is later than its own. That also
	// covers a lookup that was in flight during Invalidate. Projects share stamps,
	// which costs a spare lookup at worst.
	clock  atomic.Uint64
	stamps [1024]atomic.Uint64
	seed   maphash.Seed
}

type keyAnswer struct {
	key     Key
	known   bool
	stamp   uint64
	expires time.Time
}

// NewKeyCache returns a cache in front of store. It needs no closing.
func NewKeyCache(store KeyStore, cfg KeyCacheConfig) *KeyCache {
	return &KeyCache{
		store: store, ttl: cmp.Or(max(cfg.TTL, 0), 30*time.Second), seed: maphash.MakeSeed(),
		answers: otter.Must(&otter.Options[digest, *keyAnswer]{
			MaximumSize: cmp.Or(max(cfg.MaxKeys, 0), 100_000),
			Executor:    runNow,
		}),
	}
}

// runNow keeps a cache from starting goroutines.
func runNow(task func()) { task() }

// Invalidate forgets the project's keys, and which keys were unknown. Call it once
// a change to the project's keys is committed.
func (c *KeyCache) Invalidate(project string) {
	now, stamp := c.clock.Add(1), c.stampOf(project)
	for {
		if old := stamp.Load(); old > now || stamp.CompareAndSwap(old, now) {
			return
		}
	}
}

func (c *KeyCache) stampOf(project string) *atomic.Uint64 {
	return &c.stamps[maphash.String(c.seed, project)%uint64(len(c.stamps))]
}

// LookupKey implements [KeyStore].
func (c *KeyCache) LookupKey(ctx context.Context, presented string) (Key, error) {
	d, arrived, stamp := digestOf(presented), time.Now(), c.clock.Load()
	answer, ok := c.answers.GetIfPresent(d)
	// An answer that was asked for after this call began is always good enough.
	for !ok || !arrived.Before(answer.expires) || answer.stamp < min(stamp, c.voidBefore(answer)) {
		var err error
		if answer, err = c.reload(ctx, d, presented, answer); err != nil {
			return Key{}, err
		}
		ok = true
	}
	if !answer.known {
		return Key{}, ErrUnknownKey
	}
	return answer.key, nil
}

func (c *KeyCache) voidBefore(answer *keyAnswer) uint64 {
	if !answer.known {
		return c.clock.Load()
	}
	return c.stampOf(answer.key.Project).Load()
}

func (c *KeyCache) reload(ctx context.Context, d digest, presented string, stale *keyAnswer) (*keyAnswer, error) {
	c.answers.ComputeIfPresent(d, func(current *keyAnswer) (*keyAnswer, otter.ComputeOp) {
		if current == stale {
			return nil, otter.InvalidateOp
		}
		return current, otter.CancelOp
	})
	return c.answers.Get(ctx, d, otter.LoaderFunc[digest, *keyAnswer](func(ctx context.Context, _ digest) (*keyAnswer, error) {
		// Others wait for this answer, so it must outlive the caller who asked first.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		answer := &keyAnswer{stamp: c.clock.Load(), expires: time.Now().Add(c.ttl)}
		key, err := c.store.LookupKey(ctx, presented)
		if err != nil && !errors.Is(err, ErrUnknownKey) {
			return nil, err
		}
		answer.key, answer.known = key, err == nil
		return answer, nil
	}))
}
