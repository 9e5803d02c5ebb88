package ratelimit_test

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/biplane/biplane/ratelimit"
)

func TestNeverAdmitsMoreThanBurstPlusRateTimesTime(t *testing.T) {
	for _, size := range []int{1, 2, 3, 1000} {
		t.Run("a table of "+strconv.Itoa(size), rapid.MakeCheck(func(t *rapid.T) {
			rapid.SyncTest(t, func(t *rapid.T) { checkQuota(t, size) })
		}))
	}
}

func checkQuota(t *rapid.T, size int) {
	quota := ratelimit.Quota{Rate: rapid.Float64Range(0.001, 1000).Draw(t, "rate"), Burst: rapid.IntRange(1, 12).Draw(t, "burst")}
	store := ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: size})
	admitted := map[string][]time.Time{}

	for range rapid.IntRange(20, 120).Draw(t, "steps") {
		if rapid.Bool().Draw(t, "waits") {
			tokens := rapid.Float64Range(0, float64(quota.Burst)*1.2).Draw(t, "tokens")
			time.Sleep(time.Duration(tokens / quota.Rate * float64(time.Second)))
		}
		actor := strconv.Itoa(rapid.IntRange(0, 5).Draw(t, "actor"))
		for range take(store, actor, quota, rapid.IntRange(1, quota.Burst+1).Draw(t, "requests")) {
			admitted[actor] = append(admitted[actor], time.Now())
		}
		// Every window that ends now. The clock counts whole nanoseconds, so each step may round by one.
		for i, since := range admitted[actor] {
			count, window := len(admitted[actor])-i, time.Since(since)
			if float64(count) > float64(quota.Burst)+quota.Rate*(window+time.Microsecond).Seconds() {
				t.Fatalf("%s was admitted %d times in %v under %+v", actor, count, window, quota)
			}
		}
	}
}
