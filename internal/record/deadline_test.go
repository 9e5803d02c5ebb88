package record_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/internal/record"
)

func TestLimitActsAsWithTimeoutWheneverItIsFirstUsed(t *testing.T) {
	stopping := errors.New("stopping")
	for _, tt := range []struct {
		name       string
		end        func(parent context.CancelCauseFunc, own context.CancelFunc)
		err, cause error
	}{
		{"time", func(context.CancelCauseFunc, context.CancelFunc) { time.Sleep(time.Second) }, context.DeadlineExceeded, context.DeadlineExceeded},
		{"parent", func(parent context.CancelCauseFunc, _ context.CancelFunc) { parent(stopping) }, context.Canceled, stopping},
		{"cancel", func(_ context.CancelCauseFunc, own context.CancelFunc) { own(); time.Sleep(time.Hour) }, context.Canceled, context.Canceled},
	} {
		for _, childFirst := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, endParent := context.WithCancelCause(t.Context())
				defer endParent(nil)
				rec := record.New(httptest.NewRecorder(), httptest.NewRequestWithContext(parent, "GET", "/", nil))
				ctx, cancel := rec.Limit(rec.Request().Context(), time.Second)
				defer cancel()
				if childFirst {
					child, endChild := context.WithCancel(ctx)
					defer endChild()
					ctx = child
				}
				deadline, _ := ctx.Deadline()
				assert.Equal(t, []any{time.Second, nil, nil}, []any{time.Until(deadline), context.Cause(ctx), ctx.Err()})

				tt.end(endParent, cancel)
				synctest.Wait()
				assert.Equal(t, []error{tt.cause, tt.err}, []error{context.Cause(ctx), ctx.Err()}, tt.name)
				<-ctx.Done()
				assert.Same(t, rec, record.From(ctx))
			})
		}
	}
}
