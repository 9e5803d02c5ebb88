package transport_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/transport"
)

func TestHoweverATargetCannotBeReachedTheNextGetsEveryByteOnce(t *testing.T) {
	failing := func(err error) func(context.Context) (net.Conn, error) {
		return func(context.Context) (net.Conn, error) { return nil, &net.OpError{Op: "dial", Err: err} }
	}
	for name, dial := range map[string]func(context.Context) (net.Conn, error){
		"refused":      failing(syscall.ECONNREFUSED),
		"no route":     failing(syscall.EHOSTUNREACH),
		"no such name": failing(&net.DNSError{IsNotFound: true}),
		"silent": func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
		"closed in the TLS handshake": func(context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.CopyN(io.Discard, theirs, 1); _ = theirs.Close() }()
			return ours, nil
		},
		"silent in the TLS handshake": func(context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, theirs) }()
			return ours, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tried, received atomic.Int32
				balancer, err := transport.NewBalancer(transport.BalancerConfig{Targets: []*transport.Target{
					newTarget(t, transport.PoolConfig{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
						tried.Add(1)
						return dial(ctx)
					}}, "https://first.test"),
					backendInMemory(t, func(w http.ResponseWriter, r *http.Request) {
						received.Add(1)
						body, _ := io.ReadAll(r.Body)
						_, _ = w.Write(body)
					}),
				}})
				require.NoError(t, err)
				t.Cleanup(balancer.Close)
				g, body := startInMemory(t, balancer), strings.Repeat("0123456789", 20_000)
				for range 2 { // Equals take turns, so one of the two goes to the first.
					assert.Zero(t, strings.Compare(body, g.do(t, "POST", "/", strings.NewReader(body)).Body), "the body changed")
				}
				assert.Positive(t, tried.Load())
				assert.EqualValues(t, 2, received.Load())
			})
		})
	}
}
