package middleware

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware/problem"
)

// Recover turns a panic into a 500, and logs it with its stack unless the logger
// is nil. An answer that has begun is cut instead. [http.ErrAbortHandler] keeps
// its meaning.
func Recover(logger *slog.Logger) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return record.Stage(func(rec *record.Record, w http.ResponseWriter, r *http.Request) {
			defer func() {
				value := recover()
				if value == nil {
					return
				}
				if err, ok := value.(error); ok && errors.Is(err, http.ErrAbortHandler) {
					rec.Abort()
				}
				cause := fmt.Errorf("panic: %v", value)
				if logger != nil {
					logger.ErrorContext(r.Context(), "handler panicked", "request_id", rec.RequestID,
						"error", errorText(cause, rec), "stack", string(debug.Stack()))
				}
				if rec.Status() == 0 {
					clear(w.Header())
				}
				problem.Internal(cause).ServeHTTP(w, r)
			}()
			next.ServeHTTP(w, r)
		})
	}
}
