package transport_test

import (
	"cmp"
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
	type dialFunc = func(ctx context.Context) (net.Conn, error)
	// With no error, it waits in silence.
	failing := func(err error) dialFunc {
		return func(ctx context.Context) (net.Conn, error) {
			if err == nil {
				<-ctx.Done()
			}
			return nil, &net.OpError{Op: "dial", Err: cmp.Or(err, ctx.Err())}
		}
	}
	closingAfter := func(bytes int64) dialFunc {
		return func(ctx context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.CopyN(io.Discard, theirs, bytes); _ = theirs.Close() }()
			return ours, ctx.Err()
		}
	}
	for name, dial := range map[string]dialFunc{
		"refused":                     failing(syscall.ECONNREFUSED),
		"no route":                    failing(syscall.EHOSTUNREACH),
		"no such name":                failing(&net.DNSError{IsNotFound: true}),
		"silent":                      failing(nil),
		"closed in the TLS handshake": closingAfter(1),
		"silent in the TLS handshake": closingAfter(1 << 20),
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
