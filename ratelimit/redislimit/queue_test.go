package redislimit

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/ratelimit"
)

// slowRedis admits one request for each key of a call, after a delay on the test's clock.
type slowRedis struct {
	redis.UniversalClient
	delay, calls atomic.Int64
}

func (r *slowRedis) Process(ctx context.Context, cmd redis.Cmder) error {
	r.calls.Add(1)
	select {
	case <-time.After(time.Duration(r.delay.Load())):
	case <-ctx.Done():
		return ctx.Err()
	}
	var reply []int64
	for range cmd.Args()[2].(int) {
		reply = append(reply, 1, 0)
	}
	cmd.(call).SetVal(reply)
	return nil
}

func withDelay(t *testing.T, delay time.Duration, test func(*testing.T, *Store, *slowRedis)) {
	synctest.Test(t, func(t *testing.T) {
		r := &slowRedis{}
		r.delay.Store(int64(delay))
		test(t, newStore(t, Config{Client: r}), r)
	})
}

func timed(s *Store, n int) (ratelimit.Decision, time.Duration) {
	start := time.Now()
	return s.Take(context.Background(), user(n), per(time.Second, 1)), time.Since(start)
}

func TestWaitingCallersShareOneCallAndNoTimer(t *testing.T) {
	withDelay(t, time.Millisecond, func(t *testing.T, s *Store, r *slowRedis) {
		var callers sync.WaitGroup
		for i := range 64 {
			callers.Go(func() {
				decision, took := timed(s, i)
				assert.Equal(t, allowed, decision)
				assert.Equal(t, time.Duration(min(i+1, 2))*time.Millisecond, took)
			})
			synctest.Wait()
		}
		callers.Wait()
		assert.EqualValues(t, 2, r.calls.Load())
	})
}

func TestSilenceCostsOneShortWait(t *testing.T) {
	withDelay(t, 2*time.Second, func(t *testing.T, s *Store, r *slowRedis) {
		for outage := range int64(2) {
			r.delay.Store(int64(2 * time.Second))
			for limiter, want := range []time.Duration{80 * time.Millisecond, 0, 0} {
				decision, took := timed(s, limiter)
				assert.Equal(t, byFallback, decision)
				assert.Equal(t, want, took)
			}
			for range 100 {
				time.Sleep(100 * time.Millisecond)
				_, took := timed(s, 0)
				require.Zero(t, took, "no request is used as a probe")
			}
			r.delay.Store(0)
			time.Sleep(3 * time.Second)
			assert.Equal(t, Stats{Fallbacks: outage + 1, Recoveries: outage + 1}, s.Stats())
		}
	})
}

func TestASlowRedisIsGivenUpOnOnce(t *testing.T) {
	withDelay(t, 60*time.Millisecond, func(t *testing.T, s *Store, _ *slowRedis) {
		var callers sync.WaitGroup
		for i := range 500 {
			callers.Go(func() {
				_, took := timed(s, i)
				assert.LessOrEqual(t, took, 80*time.Millisecond, "time in the queue counts")
			})
			time.Sleep(10 * time.Millisecond)
		}
		callers.Wait()
		assert.Equal(t, Stats{Local: true, Fallbacks: 1}, s.Stats())
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	withDelay(t, time.Millisecond, func(t *testing.T, s *Store, _ *slowRedis) {
		for i := range 1 + (maxBatches-1)*maxBatch {
			_, _, err := s.enqueue(bucket{"key", per(time.Second, 1)})
			require.NoError(t, err)
			if i == 0 {
				synctest.Wait()
			}
		}
		decision, took := timed(s, 0)
		assert.Equal(t, ratelimit.Decision{RetryAfter: 80 * time.Millisecond}, decision)
		assert.Zero(t, took)
		time.Sleep(time.Second)
		decision, _ = timed(s, 0)
		assert.Equal(t, allowed, decision)
		assert.Zero(t, s.Stats())
	})
}

func TestCloseLeavesDecisionsToTheFallback(t *testing.T) {
	withDelay(t, time.Hour, func(t *testing.T, s *Store, _ *slowRedis) {
		time.AfterFunc(time.Millisecond, s.Close)
		for _, want := range []time.Duration{time.Millisecond, 0} {
			decision, took := timed(s, 0)
			assert.Equal(t, byFallback, decision)
			assert.Equal(t, want, took)
		}
		synctest.Wait()
		assert.Zero(t, s.Stats())
	})
}
