package ratelimit_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/ratelimit"
)

// take counts how many of n requests the store admits.
func take(store ratelimit.Store, actor string, quota ratelimit.Quota, n int) (count int) {
	for range n {
		if store.Take(context.Background(), ratelimit.Key{Actor: actor}, quota).Allowed {
			count++
		}
	}
	return count
}

func TestIdleBucketIsFullOnlyAfterBurstOverRate(t *testing.T) {
	for _, size := range []int{1, 100} {
		synctest.Test(t, func(t *testing.T) {
			store := ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: size})
			quota := ratelimit.Quota{Rate: 1, Burst: 100}
			assert.Equal(t, 100, take(store, "ann", quota, 200))
			for _, idle := range []int{20, 99, 100, 150} {
				time.Sleep(time.Duration(idle) * time.Second)
				take(store, "bob", quota, 1) // A newcomer is the occasion for eviction.
				got := take(store, "ann", quota, 200)
				// Bob may share ann's overflow bucket, and cost her his one request.
				assert.Contains(t, []int{min(idle, 100) - 1, min(idle, 100)}, got, "after %d s in a table of %d", idle, size)
			}
		})
	}
}

func TestFullTableEvictsItsFullestBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: 3}), hourly(10)
		take(store, "drained", quota, 10)
		take(store, "half", quota, 5)
		// Enough to drain every overflow bucket, where an evicted key would end up.
		for i := range 100_000 {
			take(store, strconv.Itoa(i), quota, 1)
			if i == 0 {
				assert.Equal(t, 1, take(store, "half", quota, 1))
			}
		}
		assert.Zero(t, take(store, "drained", quota, 10))
		assert.Equal(t, 4, take(store, "half", quota, 10))
	})
}

func TestNewcomersToADrainedTableShareOverflowBuckets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: 1}), hourly(2)
		take(store, "resident", quota, 2)
		assert.Equal(t, 2, take(store, "newcomer", quota, 5), "served, and limited")

		admitted := 0
		for i := range 30_000 {
			admitted += take(store, strconv.Itoa(i), quota, 1)
		}
		assert.InDelta(t, 4096*2, admitted, 200, "the set is fixed, and all of it is used")

		time.Sleep(2 * time.Hour)
		assert.Equal(t, 2, take(store, "later", quota, 5))
	})
}

func TestChangedQuotaRefillsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := ratelimit.NewLocalStore(ratelimit.LocalConfig{})
		small, large := ratelimit.Quota{Rate: 1, Burst: 2}, ratelimit.Quota{Rate: 10, Burst: 100}
		assert.Equal(t, 2, take(store, "ann", small, 5))
		assert.Zero(t, take(store, "ann", large, 5))
		time.Sleep(time.Second)
		assert.Equal(t, 1, take(store, "ann", large, 1))
		assert.Equal(t, 2, take(store, "ann", small, 5))
	})
}

func TestConcurrentCallersGetExactlyTheBurst(t *testing.T) {
	store := ratelimit.NewLocalStore(ratelimit.LocalConfig{})
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() { admitted.Add(int64(take(store, "ann", hourly(1000), 200))) })
	}
	callers.Wait()
	assert.EqualValues(t, 1000, admitted.Load())
}

func TestASlowQuotasDebtShutsOutNoFasterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, fast := ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: 1}), ratelimit.Quota{Rate: 10, Burst: 10}
		for i := range 20_000 {
			take(store, strconv.Itoa(i), hourly(1), 1)
		}
		for i := range 20 {
			time.Sleep(time.Second)
			assert.Equal(t, 10, take(store, strconv.Itoa(i), fast, 20), "one whose quota was raised")
			time.Sleep(time.Second)
			assert.Equal(t, 10, take(store, "newcomer "+strconv.Itoa(i), fast, 20), "one who never had the slow one")
		}
	})
}

func TestARaisedQuotaCreditsNoTimeTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := ratelimit.NewLocalStore(ratelimit.LocalConfig{})
		take(store, "bob", hourly(1), 1)
		time.Sleep(time.Hour)
		assert.Equal(t, 1, take(store, "ann", hourly(1), 5))
		time.Sleep(3 * time.Second)
		assert.Equal(t, 3, take(store, "ann", ratelimit.Quota{Rate: 1, Burst: 100}, 100))
		assert.Zero(t, take(store, "ann", ratelimit.Quota{Rate: 2, Burst: 100}, 100))
	})
}
