package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/ratelimit"
)

// statusWriter keeps the status only, so that a flood is cheap.
type statusWriter struct {
	header http.Header
	status int
}

func (w *statusWriter) Header() http.Header         { return w.header }
func (w *statusWriter) WriteHeader(status int)      { w.status = status }
func (w *statusWriter) Write(p []byte) (int, error) { return len(p), nil }

// flood sends one request from each of n addresses, and calls meanwhile after each
// hundredth of them. It returns how many were refused.
func flood(h http.Handler, n int, meanwhile func()) (refused int) {
	w, r := &statusWriter{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil)
	addr := netip.MustParseAddr("10.0.0.0")
	for i := 1; i <= n; i++ {
		addr, w.status = addr.Next(), 0
		r.RemoteAddr = netip.AddrPortFrom(addr, 1).String()
		if h.ServeHTTP(w, r); w.status == http.StatusTooManyRequests {
			refused++
		}
		if i%(n/100) == 0 {
			meanwhile()
		}
	}
	return refused
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// floodSlowQuota fills the table, checks that this refills no refused client, and
// returns the heap that the limiter is left with.
func floodSlowQuota(tb testing.TB, maxBuckets, n int) int64 {
	const burst = 100 // Deep enough that the flood is admitted, and so keeps evicting.
	before := liveHeap()
	h := byIP(ratelimit.IPConfig{Quota: hourly(burst), Store: ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: maxBuckets})})
	insistent, patient := client{ip: "203.0.113.1"}, client{ip: "203.0.113.2"}
	require.Equal(tb, burst, insistent.admitted(tb, h, burst+1))
	require.Equal(tb, burst, patient.admitted(tb, h, burst+1))

	refused := flood(h, n, func() { require.Zero(tb, insistent.admitted(tb, h, 1), "the flood refilled a refused client") })
	require.Zero(tb, patient.admitted(tb, h, 1), "the flood refilled a client who waited")
	require.Less(tb, refused, n/2, "too few were admitted to fill the table")
	defer runtime.KeepAlive(h)
	return liveHeap() - before
}

func TestFloodRefillsNobodyAndLeavesBoundedMemory(t *testing.T) {
	assert.Less(t, floodSlowQuota(t, 1000, 30_000), int64(1<<20))
}

func BenchmarkMillionAddresses(b *testing.B) {
	const bound = 24 << 20
	for b.Loop() {
		heap := floodSlowQuota(b, 0, 1_000_000)
		b.ReportMetric(float64(heap)/(1<<20), "heap-MiB")
		require.Less(b, heap, int64(bound))
	}
}

func TestNewcomersAreServedDuringAndAfterAFlood(t *testing.T) {
	for name, pause := range map[string]time.Duration{"in one instant": 0, "over a second": 10 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := byIP(ratelimit.IPConfig{Store: ratelimit.NewLocalStore(ratelimit.LocalConfig{MaxBuckets: 100})})
				addr := netip.MustParseAddr("203.0.113.0")
				flood(h, 30_000, func() {
					addr = addr.Next()
					assert.Equal(t, 10, client{ip: addr.String()}.admitted(t, h, 10))
					time.Sleep(pause)
				})
				time.Sleep(10 * time.Second)
				assert.Equal(t, 1000, client{ip: addr.Next().String()}.admitted(t, h, 1001))
			})
		})
	}
}
