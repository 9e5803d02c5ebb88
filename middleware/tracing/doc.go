// Package tracing traces requests with OpenTelemetry. Its [Tracer] fills the
// tracing slot of a plane, or middleware.Tracing alone.
//
// W3C trace context is read from each request and written to each backend, over
// HTTP and NATS. A span names the route's pattern and never the path or query,
// which may hold a credential.
package tracing
