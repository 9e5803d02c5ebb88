package tracing

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/biplane/biplane/internal/api"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
)

// Config configures a [Tracer].
type Config struct {
	_ api.Growable

	// Provider makes the spans, and decides on sampling and export. It is required.
	Provider trace.TracerProvider
}

// Tracer is a [middleware.Tracer]. One serves both planes.
type Tracer struct {
	tracer trace.Tracer
	server []trace.SpanStartOption
}

// New returns a tracer.
func New(cfg Config) (*Tracer, error) {
	if cfg.Provider == nil {
		return nil, errors.New("tracing: the Provider is missing")
	}
	return &Tracer{
		tracer: cfg.Provider.Tracer("github.com/biplane/biplane"),
		server: []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)},
	}, nil
}

// Start implements [middleware.Tracer].
func (t *Tracer) Start(r *http.Request) context.Context {
	ctx := r.Context()
	if r.Header["Traceparent"] != nil {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	ctx, _ = t.tracer.Start(ctx, r.Pattern, t.server...)
	return ctx
}

// Inject implements [middleware.Tracer].
func (t *Tracer) Inject(ctx context.Context, h http.Header) {
	delete(h, "Traceparent")
	delete(h, "Tracestate")
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(h))
}

// End implements [middleware.Tracer].
func (t *Tracer) End(ctx context.Context, o middleware.Outcome) {
	span := trace.SpanFromContext(ctx)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	route := o.Route[max(strings.IndexByte(o.Route, '/'), 0):] // Without the pattern's method.
	info := identity.From(ctx)
	span.SetName(strings.TrimSpace(o.Method + " " + route))
	span.SetAttributes(
		attribute.String("http.request.method", o.Method),
		attribute.String("http.route", route),
		attribute.Int("http.response.status_code", o.Status),
		attribute.String("biplane.plane", o.Plane),
		attribute.String("biplane.request_id", info.RequestID),
		attribute.String("biplane.project", info.Caller.Project),
	)
	if o.Status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, o.Code)
	}
}
