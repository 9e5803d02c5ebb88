package breaker_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/breaker"
	"github.com/biplane/biplane/middleware/problem"
)

func TestARefusalIsAnAnswerThatDoesNotNameTheTarget(t *testing.T) {
	w := httptest.NewRecorder()
	problem.Write(w, httptest.NewRequest("GET", "/", nil), &breaker.OpenError{Target: "10.0.0.7", RetryAfter: 7 * time.Second})

	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.Equal(t, "7", w.Header().Get("Retry-After"))
	assert.Contains(t, w.Body.String(), `"circuit_open"`)
	assert.NotContains(t, w.Body.String(), "10.0.0.7")
}
