package plane

import (
	"io"
	"net/http"

	"github.com/biplane/biplane/middleware/problem"
)

// Ready returns the handler for a balancer's readiness check. It answers 200 until
// its [Server] starts to drain, and then 503. It asks no dependency, because an
// outage that all replicas share would take them all out of the balancer at once.
func Ready() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if run := runOf(r.Context()); run != nil && run.draining.Load() {
			problem.New(http.StatusServiceUnavailable, "draining", "This gateway is stopping.").ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, `{"status":"ready"}`+"\n")
	})
}
