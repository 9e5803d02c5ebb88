package transport

import (
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	// maxArriving bounds the bodies that are being read whole, less the first maxPrealloc
	// bytes of each. Past half of it, only a client that has less than its share may add any.
	maxArriving   = 256 << 20
	arrivingShare = 8 << 20
)

// arrivals counts those bodies. A client that holds back the last byte of each would
// otherwise keep them all in memory, for a whole budget.
type arrivals struct {
	mu       sync.Mutex
	total    int64
	byClient map[netip.Addr]int64
}

// arrival is one body. Close takes it out of the count.
type arrival struct {
	io.Reader
	all           *arrivals
	client        netip.Addr
	read, counted int64
}

func (a *arrivals) count(body io.Reader, client netip.Addr) *arrival {
	return &arrival{Reader: body, all: a, client: client}
}

func (b *arrival) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read += int64(n)
	if more := b.read - maxPrealloc - b.counted; more > 0 {
		if !b.all.add(b.client, more) {
			refusal := problem.New(http.StatusServiceUnavailable, "not_delivered",
				"Too many large requests are arriving at once. This one was not delivered, so it is safe to send again.")
			refusal.RetryAfter = time.Second
			return 0, refusal
		}
		b.counted += more
	}
	return n, err
}

func (b *arrival) Close() error {
	if b.counted > 0 {
		b.all.add(b.client, -b.counted)
	}
	return nil
}

// add reports whether there was room.
func (a *arrivals) add(client netip.Addr, n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	total, own := a.total+n, a.byClient[client]+n
	if n > 0 && (total > maxArriving || total > maxArriving/2 && own > arrivingShare) {
		return false
	}
	if a.byClient == nil {
		a.byClient = map[netip.Addr]int64{}
	}
	if a.total, a.byClient[client] = total, own; own == 0 {
		delete(a.byClient, client)
	}
	return true
}
