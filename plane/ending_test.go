package plane_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/plane"
)

// net/http takes the end of what a client sends for its leaving, but writes to it go on.
func TestAClientThatHalfClosesAndDoesNotReadFreesItsHandler(t *testing.T) {
	freed := make(chan struct{})
	g := start(t, setup{groups: []plane.Group{ofKind(middleware.Stream, public("/", func(w http.ResponseWriter, r *http.Request) {
		defer close(freed)
		flood(w, r)
	}))}})
	conn := g.send("GET / HTTP/1.1\r\nHost: data\r\n\r\n")
	require.NoError(t, conn.Conn.(*net.TCPConn).CloseWrite())
	select {
	case <-freed:
	case <-time.After(20 * time.Second):
		t.Error("the handler is still writing")
	}
}

func TestAStreamThatWasEndedCannotBeginAfterwards(t *testing.T) {
	talk := func(w io.Writer) {
		for range 100 {
			if _, err := w.Write(make([]byte, 32<<10)); err != nil {
				return
			}
			time.Sleep(time.Second)
		}
	}
	for name, tc := range map[string]struct {
		protocol protocol
		hijacks  bool
	}{"HTTP1": {http1, false}, "HTTP2": {http2, false}, "a hijack": {http1, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				group := ofKind(middleware.Stream, public("/", func(w http.ResponseWriter, _ *http.Request) {
					if time.Sleep(5 * time.Second); !tc.hijacks {
						talk(w)
					} else if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
						_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
						talk(conn)
						_ = conn.Close()
					}
				}))
				group.Middleware = []plane.Middleware{func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						ctx, cancel := context.WithTimeoutCause(r.Context(), time.Second, errors.New("revoked"))
						defer cancel()
						next.ServeHTTP(w, r.WithContext(ctx))
					})
				}}
				g := start(t, setup{network: memory, protocol: tc.protocol, groups: []plane.Group{group}})
				if resp, err := g.client.Do(g.request("GET", "/", nil)); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
				}
				time.Sleep(5 * time.Second)
				assert.Less(t, g.onlyOutcome().Duration, 10*time.Second)
			})
		})
	}
}
