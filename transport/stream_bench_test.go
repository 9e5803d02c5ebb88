package transport_test

import (
	"io"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
)

// BenchmarkStreamGiBEachWay echoes 1 GiB through the proxy. The heap that it
// reports counts garbage too, and the client's and the backend's share.
func BenchmarkStreamGiBEachWay(b *testing.B) {
	const size, bound = 1 << 30, 16 << 20
	g := startGateway(b, startBackend(b, echo), middleware.StreamBudget(time.Minute, time.Minute))
	g.client.Timeout = 0
	b.SetBytes(2 * size)

	runtime.GC()
	heap := heapMeter{samples: []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}}
	before := heap.sample()
	for b.Loop() {
		resp, err := g.client.Post(g.url, "application/octet-stream", io.LimitReader(zeros{}, size))
		require.NoError(b, err)
		n, err := io.Copy(&heap, resp.Body)
		require.NoError(b, err)
		require.NoError(b, resp.Body.Close())
		require.EqualValues(b, size, n)
	}
	b.ReportMetric(float64(heap.peak-before)/(1<<20), "peak-heap-MiB")
	require.Less(b, heap.peak-before, uint64(bound))
}

// heapMeter looks at the heap each time that a piece of the body arrives.
type heapMeter struct {
	samples []metrics.Sample
	peak    uint64
}

func (m *heapMeter) sample() uint64 {
	metrics.Read(m.samples)
	now := m.samples[0].Value.Uint64()
	m.peak = max(m.peak, now)
	return now
}

func (m *heapMeter) Write(p []byte) (int, error) {
	m.sample()
	return len(p), nil
}
