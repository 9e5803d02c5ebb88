package plane

import (
	"net/http"
	"sync/atomic"

	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
)

const (
	dataName       = "data"
	managementName = "management"
)

// Plane is a built data or management plane. It cannot be changed.
type Plane struct {
	router      *router
	description Description
	// open counts the unary requests under way. More than crowd of them take turns.
	open  atomic.Int64
	crowd int64

	// One of these is set. A Server checks them against each other.
	users   auth.UserVerifier
	console auth.ConsoleVerifier
}

// ServeHTTP resolves the route first, so that every stage knows its group. A
// request that has none passes the same chain, and is refused after the IP limit.
func (p *Plane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rec := record.New(w, r)
	w, r = rec.Writer(), rec.Request()
	rec.DeferRefusals()

	route, refusal := p.router.resolve(r)
	if route.group.Kind == middleware.Unary { // A stream may be open, and want no core at all.
		defer p.open.Add(-1)
		if p.open.Add(1) > p.crowd {
			rec.Crowded()
		}
	}
	rec.Yield()
	// Neither a stalled client nor a silent store holds a request for longer than its route may.
	rec.AdmitWithin(route.group.Timeout)
	if refusal != nil {
		rec.Refuse(refusal, route.chain, w, r)
	} else {
		route.chain.ServeHTTP(w, r)
	}
	rec.Finish()
	rec.Yield()
}
