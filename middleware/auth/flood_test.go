package auth_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware/auth"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// floodKeys presents n unknown keys, and now and then a hundred real ones, which
// must stay cached. It returns the heap that the cache is left with.
func floodKeys(tb testing.TB, maxKeys, n int) int64 {
	const realKeys = 100
	var realLoads atomic.Int64
	before := liveHeap()
	// The TTL outlasts the flood, so only eviction can cause a second load.
	cache := auth.NewKeyCache(auth.KeyStoreFunc(func(ctx context.Context, presented string) (auth.Key, error) {
		if !strings.HasPrefix(presented, "real") {
			return auth.Key{}, auth.ErrUnknownKey
		}
		realLoads.Add(1)
		return known(ctx, presented)
	}), auth.KeyCacheConfig{MaxKeys: maxKeys, TTL: time.Hour})

	padding := strings.Repeat("x", 500) // It would show if keys were kept.
	for i := range n + 1 {
		if _, err := cache.LookupKey(tb.Context(), padding+strconv.Itoa(i)); !errors.Is(err, auth.ErrUnknownKey) {
			require.ErrorIs(tb, err, auth.ErrUnknownKey)
		}
		if i%(n/20) == 0 {
			for k := range realKeys {
				_, err := cache.LookupKey(tb.Context(), "real"+strconv.Itoa(k))
				require.NoError(tb, err)
			}
		}
	}
	require.EqualValues(tb, realKeys, realLoads.Load(), "the flood pushed out keys in steady use")
	defer runtime.KeepAlive(cache)
	return liveHeap() - before
}

func TestFloodOfUnknownKeys(t *testing.T) {
	require.Less(t, floodKeys(t, 2000, 30_000), int64(1<<20))
}

func BenchmarkMillionUnknownKeys(b *testing.B) {
	const bound = 32 << 20
	for b.Loop() {
		heap := floodKeys(b, 0, 1_000_000)
		b.ReportMetric(float64(heap)/(1<<20), "heap-MiB")
		require.Less(b, heap, int64(bound))
	}
}

func TestKnownKeysAreBoundedToo(t *testing.T) {
	const maxKeys, keys = 100, 1000
	var loads atomic.Int64
	cache := auth.NewKeyCache(auth.KeyStoreFunc(func(ctx context.Context, presented string) (auth.Key, error) {
		loads.Add(1)
		return known(ctx, presented)
	}), auth.KeyCacheConfig{MaxKeys: maxKeys, TTL: time.Hour})
	for i := range 2 * keys {
		_, err := cache.LookupKey(t.Context(), strconv.Itoa(i%keys))
		require.NoError(t, err)
	}
	require.GreaterOrEqual(t, loads.Load(), int64(2*keys-maxKeys))
}
