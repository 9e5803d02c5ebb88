package ratelimit

import (
	"net/netip"
	"sync"
)

// minVisitorShare is what one visitor may hold of any cap. A school or an office can
// be behind one address.
const minVisitorShare = 100

// seat is a project on a plane, or with an address, one of its visitors.
type seat struct {
	plane, project string
	visitor        netip.Addr
}

func (s seat) whole() seat { return seat{plane: s.plane, project: s.project} }

// inFlight counts open requests. It has entries only for those, so they bound it.
type inFlight struct {
	mu   sync.Mutex
	open map[seat]int
}

// enter counts a request, or returns the limit that it would pass.
func (f *inFlight) enter(s seat, limit int) (reached int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open[s.whole()] >= limit {
		return limit
	}
	if s.visitor.IsValid() {
		if share := max(limit/2, minVisitorShare); f.open[s] >= share {
			return share
		}
		f.open[s]++
	}
	f.open[s.whole()]++
	return 0
}

func (f *inFlight) leave(s seat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.visitor.IsValid() {
		f.drop(s)
	}
	f.drop(s.whole())
}

func (f *inFlight) drop(s seat) {
	if open := f.open[s]; open > 1 {
		f.open[s] = open - 1
	} else {
		delete(f.open, s)
	}
}
