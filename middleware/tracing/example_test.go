package tracing_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/tracing"
)

// The handler runs in the trace that the client began.
func Example() {
	tracer, err := tracing.New(tracing.Config{Provider: sdktrace.NewTracerProvider()})
	if err != nil {
		panic(err)
	}
	handler := middleware.Tracing(tracer)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(trace.SpanContextFromContext(r.Context()).TraceID())
	}))

	r := httptest.NewRequest("GET", "/", nil)
	r.Header.Set("Traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 4bf92f3577b34da6a3ce929d0e0e4736
}
