package transport_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/transport"
	"github.com/biplane/biplane/transport/natsrpc"
)

// backend is a handler behind either transport. It is down until up is called.
type backend struct {
	target   *transport.Target
	up       func()
	sever    func() // Drops the gateway's connection.
	attempts atomic.Int32
	// refused, if set, runs after each attempt that was not delivered.
	refused func()
}

var transports = map[string]func(*testing.T, http.Handler) *backend{"HTTP": overHTTP, "NATS": overNATS}

func overHTTP(t *testing.T, h http.Handler) *backend {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	var up atomic.Bool
	b := &backend{up: func() { up.Store(true) }, sever: s.CloseClientConnections}

	// A port that is merely closed could be taken by another process. One that a
	// connection comes from stays ours, and refuses just the same.
	from := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	holder, err := from.Dial("tcp", s.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = holder.Close() })

	b.target = newTarget(t, transport.PoolConfig{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !up.Load() {
			address = holder.LocalAddr().String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}, s.URL)
	b.target.Transport = b.counting(b.target.Transport)
	return b
}

func overNATS(t *testing.T, h http.Handler) *backend {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(patience))
	connect := func() *nats.Conn {
		conn, err := natsrpc.Connect(s.ClientURL(), nats.Timeout(patience))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		return conn
	}
	gatewayConn, serviceConn := connect(), connect()
	client, err := natsrpc.NewClient(natsrpc.ClientConfig{Conn: gatewayConn})
	require.NoError(t, err)
	t.Cleanup(client.Close)

	b := &backend{}
	b.up = func() {
		responder, err := natsrpc.NewResponder(natsrpc.ResponderConfig{Conn: serviceConn, Subject: "svc.test", Handler: h})
		if assert.NoError(t, err) {
			t.Cleanup(func() { assert.NoError(t, responder.Shutdown(context.Background())) })
		}
	}
	b.sever = func() {
		id, _ := gatewayConn.GetClientID()
		assert.NoError(t, s.DisconnectClientByID(id))
	}
	b.target, err = client.Target("svc.test")
	require.NoError(t, err)
	b.target.Transport = struct {
		http.RoundTripper
		wholeBodies
	}{b.counting(b.target.Transport), b.target.Transport.(wholeBodies)}
	return b
}

type wholeBodies interface{ MaxBody() int64 }

func (b *backend) counting(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		b.attempts.Add(1)
		reply, err := next.RoundTrip(r)
		if err != nil && b.refused != nil {
			b.refused()
		}
		return reply, err
	})
}
