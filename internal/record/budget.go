package record

import (
	"context"
	"sync/atomic"
	"time"
)

// writeGrace is how long after its deadline an answer may take to be written.
const writeGrace = time.Second

var longAgo = time.Unix(1, 0)

type budget struct {
	allowed  time.Duration // For the whole of a unary request, or a stream's headers.
	deadline time.Time     // Of a unary request.
	writeBy  time.Time
	late     bool // The answer began after the time had run out.
	ctx      deadlineContext

	watched  atomic.Bool
	activity atomic.Int64 // The last sign of life, as a duration since Start.
	overdue  atomic.Bool
	begun    atomic.Bool // Set before overdue is read, which the status is not.
	ended    atomic.Bool // The stream is over, though its answer or hijack may be yet to come.
}

// Budget returns how long the handler has for its response headers, or 0.
func (rec *Record) Budget() time.Duration { return rec.budget.allowed }

// Streaming reports whether the budget is a stream's, and not a total one.
func (rec *Record) Streaming() bool { return rec.budget.watched.Load() }

// BoundIO ends reads of the request and writes of the answer at t. The read
// deadline is for requests with a body only: on others it would fail net/http's
// background read, which cancels the request as if the client had left.
func (rec *Record) BoundIO(t time.Time) {
	rec.budget.writeBy = t
	if !rec.body.done.Load() {
		_ = rec.control().SetReadDeadline(t)
	}
}

// Limit gives the request a total budget.
func (rec *Record) Limit(ctx context.Context, total time.Duration) (context.Context, context.CancelFunc) {
	limited := rec.limit(ctx, total) // Apart, so that this inlines and the func stays on the stack.
	return limited, limited.end
}

func (rec *Record) limit(parent context.Context, total time.Duration) *deadlineContext {
	deadline := rec.budgetStart().Add(total)
	if outer := rec.budget.deadline; !outer.IsZero() && outer.Before(deadline) {
		deadline = outer
	}
	rec.budget.allowed, rec.budget.deadline = total, deadline
	rec.BoundIO(deadline)
	ctx := &rec.budget.ctx
	if ctx.parent != nil {
		ctx = new(deadlineContext)
	}
	ctx.parent, ctx.deadline = parent, deadline
	return ctx
}

// Expired reports whether the request's time has run out.
func (rec *Record) Expired() bool {
	b := &rec.budget
	return b.overdue.Load() || !b.deadline.IsZero() && !time.Now().Before(b.deadline)
}

// AnsweredLate reports whether the answer began only after the time had run out,
// and so was not cut short by that.
func (rec *Record) AnsweredLate() bool { return rec.budget.late }

// answerBegins sets the write deadline only now, so that a late answer, such as
// the 504 itself, still gets out.
func (rec *Record) answerBegins(now time.Time) {
	b := &rec.budget
	b.begun.Store(true)
	b.late = rec.Expired()
	rec.touch()
	switch {
	case b.late, b.ended.Load():
		_ = rec.control().SetWriteDeadline(now.Add(writeGrace))
	case !b.writeBy.IsZero():
		_ = rec.control().SetWriteDeadline(now.Add(max(b.writeBy.Sub(now), 0) + writeGrace))
	}
}

func (rec *Record) touch() {
	if rec.budget.watched.Load() {
		rec.budget.activity.Store(int64(time.Since(rec.Start)))
	}
}
