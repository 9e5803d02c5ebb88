package plane_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/prom"
	"github.com/biplane/biplane/middleware/tracing"
	"github.com/biplane/biplane/plane"
	"github.com/biplane/biplane/ratelimit"
)

type reusableWriter struct {
	header http.Header
	status int
}

func (w *reusableWriter) Header() http.Header            { return w.header }
func (w *reusableWriter) WriteHeader(status int)         { w.status = status }
func (*reusableWriter) Write(p []byte) (int, error)      { return len(p), nil }
func (*reusableWriter) SetReadDeadline(time.Time) error  { return nil }
func (*reusableWriter) SetWriteDeadline(time.Time) error { return nil }

// wholeChain returns a function that sends one signed-in request through a data
// plane with every slot filled. The key and the token are in their caches.
func wholeChain(tb testing.TB) func() {
	secret, key := strings.Repeat("s", 32), "bp_anon_"+strings.Repeat("k", 43)
	token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"sub": "8d0f6c1e-52b7-4c0a-9a53-0c6f3e1d7b42", "project_id": "p1", "aud": "authenticated", "exp": time.Now().Add(time.Hour).Unix(),
	}).SignedString([]byte(secret)))
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	ample := ratelimit.Quota{Rate: 1e9, Burst: 1e9}
	p := must(plane.NewData(plane.DataConfig{
		Origins: []string{"*"},
		Tracer:  must(tracing.New(tracing.Config{Provider: provider})),
		Meter:   must(prom.New(prom.Config{Registerer: prometheus.NewRegistry()})),
		Logger:  slog.New(slog.NewJSONHandler(io.Discard, nil)),
		IPLimit: must(ratelimit.NewIPLimiter(ratelimit.IPConfig{Quota: ample})),
		Keys: auth.KeyStoreFunc(func(context.Context, string) (auth.Key, error) {
			return auth.Key{ID: "k1", Project: "p1"}, nil
		}),
		Users:      must(auth.NewUserJWT(auth.JWTConfig{Secrets: []string{secret}, Audience: "authenticated"})),
		ActorLimit: must(ratelimit.NewActorLimiter(ratelimit.ActorConfig{Quota: ample})),
		Groups:     []plane.Group{keyed("/v1/db/", func(http.ResponseWriter, *http.Request) {})},
	}))
	w := &reusableWriter{header: http.Header{}}
	r := httptest.NewRequestWithContext(tb.Context(), "GET", "/v1/db/todos?select=id,title&done=eq.false", http.NoBody)
	r.Header = http.Header{"Origin": {appOrigin}, "Apikey": {key}, "Authorization": {"Bearer " + token}}

	serve := func() {
		clear(w.header)
		w.status = 0
		if p.ServeHTTP(w, r); w.status != http.StatusOK {
			tb.Fatalf("the status is %d", w.status)
		}
	}
	serve()
	return serve
}

func BenchmarkWholeChain(b *testing.B) {
	serve := wholeChain(b)
	b.ReportAllocs()
	for b.Loop() {
		serve()
	}
}
