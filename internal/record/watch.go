package record

import (
	"context"
	"sync"
	"time"
)

// watch is the time limit of a streaming request.
type watch struct {
	rec           *Record
	headers, idle time.Duration
	cancel        context.CancelCauseFunc

	mu      sync.Mutex // Held while the connection is touched, so never after stop.
	timer   *time.Timer
	stopped bool
}

// Watch ends the request when neither body has moved for idle, or when the answer
// has not begun within headers of the end of the request body. The handler's
// goroutine calls stop.
func (rec *Record) Watch(parent context.Context, headers, idle time.Duration) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	rec.budget.allowed = headers
	rec.budget.watched.Store(true)
	rec.BoundIO(time.Time{})
	rec.FullDuplex()
	if from := rec.budgetStart(); rec.body.done.Load() || idle >= headers {
		rec.budget.activity.Store(int64(from.Sub(rec.Start)))
	} else {
		rec.touch() // A slow admission could have used a short idle limit up.
	}

	w := &watch{rec: rec, headers: headers, idle: idle, cancel: cancel}
	w.mu.Lock()
	w.timer = time.AfterFunc(min(headers, idle)-rec.quiet(), w.check)
	w.mu.Unlock()
	// Also when the client seems to have left: it may have closed only its own half,
	// and then a write to it can wait for ever.
	unhook := context.AfterFunc(ctx, w.unblock)
	return ctx, func() {
		unhook()
		w.stop(ctx.Err() == nil)
	}
}

// quiet is the time since the last sign of life.
func (rec *Record) quiet() time.Duration {
	return time.Since(rec.Start) - time.Duration(rec.budget.activity.Load())
}

// check never sleeps longer than the shorter limit, so nothing has to wake it
// when one limit takes over from the other.
func (w *watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	rec, allowed := w.rec, w.idle
	if rec.bodyArrived() && rec.Status() == 0 {
		allowed = w.headers
	}
	quiet := rec.quiet()
	if quiet < allowed {
		w.timer.Reset(min(allowed-quiet, w.headers, w.idle))
		return
	}
	if rec.body.reading.Load() {
		rec.body.blame(ClientStalled)
	}
	rec.budget.overdue.Store(true)
	w.cancel(context.DeadlineExceeded)
}

// unblock frees a handler that is waiting for the client.
func (w *watch) unblock() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	w.rec.budget.ended.Store(true)
	if conn := w.rec.writer.hijacked.Load(); conn != nil {
		_ = conn.Close()
		return
	}
	w.rec.InterruptRead()
	// Under HTTP/2 a deadline resets the stream even if nothing is being written,
	// which would lose an answer that has yet to begin.
	if w.rec.budget.begun.Load() || w.rec.Request().ProtoMajor == 1 {
		_ = w.rec.control().SetWriteDeadline(time.Now().Add(writeGrace))
	}
}

func (w *watch) stop(healthy bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	w.cancel(nil)
	if !w.rec.Hijacked() {
		// The server has yet to write the end of the answer.
		wait := writeGrace
		if healthy {
			wait = w.idle
		}
		_ = w.rec.control().SetWriteDeadline(time.Now().Add(wait))
	}
}
