package breaker

import (
	"errors"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

// OpenError is the refusal of a probe. [problem.Write] answers it with 503 circuit_open.
type OpenError struct {
	Target string
	// RetryAfter is how long the breaker will go on refusing, at most.
	RetryAfter time.Duration
}

func (e *OpenError) Error() string { return "breaker: " + e.Target + " is open" }

// Unwrap returns what a client is told, which does not name the target.
func (e *OpenError) Unwrap() error {
	return &problem.Problem{
		Status: http.StatusServiceUnavailable, Code: "circuit_open", RetryAfter: e.RetryAfter, Cause: errors.New(e.Error()),
		Message: "The backend has been failing, and is given a rest. The request was not delivered.",
	}
}
