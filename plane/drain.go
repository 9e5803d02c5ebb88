package plane

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// ErrInterrupt as the cause of the context given to [Server.Serve] asks for the
// quick stop that Ctrl-C should give: no drain delay, and WebSockets and SSE
// streams end at once. Other requests still finish.
var ErrInterrupt = errors.New("plane: interrupted")

var errShutdown = errors.New("the server is stopping")

// lastWords is how long handlers have to answer once their requests are ended.
const lastWords = 2 * time.Second

// run is the state of one call of Serve. Requests find it in their context.
type run struct {
	logger   *slog.Logger
	servers  []*http.Server
	draining atomic.Bool
	handlers atomic.Int64 // Shutdown does not count those that hijacked.

	ctx, endless       context.Context
	endAll, endEndless context.CancelCauseFunc
}

type runKey struct{}

func newRun(ctx context.Context, logger *slog.Logger) *run {
	r := &run{logger: logger}
	r.ctx, r.endAll = context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), runKey{}, r))
	r.endless, r.endEndless = context.WithCancelCause(r.ctx)
	return r
}

func runOf(ctx context.Context) *run {
	r, _ := ctx.Value(runKey{}).(*run)
	return r
}

func (r *run) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.handlers.Add(1)
		defer r.handlers.Add(-1)
		if r.draining.Load() {
			// Clients leave between requests, so the later close of idle connections races none.
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, req)
	})
}

// endOnInterrupt is for routes whose requests would never finish by themselves.
func endOnInterrupt(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r := runOf(req.Context()); r != nil {
			ctx, cancel := context.WithCancelCause(req.Context())
			defer cancel(nil)
			defer context.AfterFunc(r.endless, func() { cancel(errShutdown) })()
			req = req.WithContext(ctx)
		}
		next.ServeHTTP(w, req)
	})
}

func (r *run) drain(delay, timeout time.Duration, interrupted bool) {
	r.draining.Store(true)
	if interrupted {
		delay = 0
		r.endEndless(errShutdown)
	}
	r.logger.Info("draining", "delay", delay, "timeout", timeout)
	time.Sleep(delay)

	if !r.finishWithin(timeout) {
		r.logger.Warn("ending what is still open", "requests", r.handlers.Load())
		r.endAll(errShutdown)
		r.finishWithin(lastWords)
	}
	r.endAll(errShutdown)
	for _, server := range r.servers {
		_ = server.Close() // Its error is that of listeners, which are closed already.
	}
	// Handlers that were waiting for their clients have yet to be logged.
	r.finishWithin(lastWords)
}

// finishWithin stops taking requests, and reports whether all have finished in time.
func (r *run) finishWithin(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var shutdowns sync.WaitGroup
	for _, server := range r.servers {
		shutdowns.Go(func() { _ = server.Shutdown(ctx) })
	}
	shutdowns.Wait()
	for r.handlers.Load() > 0 && ctx.Err() == nil {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
