package natsrpc_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/transport/natsrpc"
)

func TestBadSettingsAreRefused(t *testing.T) {
	b := startBus(t)
	for _, name := range []string{"", "svc.*", "svc.>", "svc..a", ".svc", "svc a", "svc\r\nPUB", "$SYS.a", strings.Repeat("a", 5000)} {
		_, err := b.client.Target(name)
		require.Error(t, err)
		_, err = natsrpc.NewResponder(natsrpc.ResponderConfig{Conn: b.conn, Subject: name, Handler: http.NotFoundHandler()})
		require.Error(t, err)
	}
	for _, queue := range []string{"a b", strings.Repeat("a", 5000)} {
		_, err := natsrpc.NewResponder(natsrpc.ResponderConfig{Conn: b.conn, Subject: subject, Queue: queue, Handler: http.NotFoundHandler()})
		require.ErrorContains(t, err, "Queue")
	}
	_, err := natsrpc.NewResponder(natsrpc.ResponderConfig{Conn: b.conn, Subject: subject})
	require.ErrorContains(t, err, "Handler")
	_, err = natsrpc.NewResponder(natsrpc.ResponderConfig{Subject: subject, Handler: http.NotFoundHandler()})
	require.ErrorContains(t, err, "Conn is missing")
	_, err = natsrpc.NewClient(natsrpc.ClientConfig{})
	require.ErrorContains(t, err, "Conn is missing")
	_, err = natsrpc.NewClient(natsrpc.ClientConfig{Conn: b.connect(t, nats.ReconnectBufSize(1<<20))})
	require.ErrorContains(t, err, "natsrpc.Connect")
	assert.NoError(t, b.conn.Flush(), "the connection survives")
}

func TestRequestMadeWhileDisconnectedIsNeverDelivered(t *testing.T) {
	b := startBus(t)
	received := b.serveRaw(t, replying(`{"v":1,"status":200}`), "")
	b.link.cut(t)
	assert.Equal(t, "not_delivered", b.do(t, "POST", "/early", nil).Problem.Code)
	assert.Equal(t, 1, b.failures())

	eventually(t, func() bool { return b.link.refused.Load() > 2*nats.DefaultMaxReconnect })
	b.link.down.Store(false)
	eventually(t, b.conn.IsConnected)
	assert.Equal(t, 200, b.do(t, "POST", "/late", nil).Status)
	assert.Contains(t, receive(t, received).Header.Get("Biplane-Request"), "/late")
	assert.Empty(t, received)
}

func TestWaitingRequestsFailWithTheirConnection(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *bus){
		"the link is cut":       func(t *testing.T, b *bus) { b.link.cut(t) },
		"the connection closes": func(_ *testing.T, b *bus) { b.conn.Close() },
		"the client closes":     func(_ *testing.T, b *bus) { b.client.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			b, running := startBus(t), make(chan struct{}, 8)
			b.serve(t, 0, func(http.ResponseWriter, *http.Request) {
				running <- struct{}{}
				<-t.Context().Done()
			})
			waiting := b.send(get("/"))
			receive(t, running)
			end(t, b)
			assert.Equal(t, 502, await(t, waiting).Status)
			assert.Equal(t, "not_delivered", b.do(t, "GET", "/", nil).Problem.Code)
			assert.Empty(t, running)
		})
	}
}

func TestSilenceEndsWithTheBudget(t *testing.T) {
	for name, silence := range map[string]func(*testing.T, *bus){
		"a wildcard subscriber hides that nobody answers": func(t *testing.T, b *bus) {
			conn := b.connect(t)
			_, err := conn.SubscribeSync(">")
			require.NoError(t, err)
			require.NoError(t, conn.Flush())
		},
		"writes to the server block": func(t *testing.T, b *bus) {
			b.link.frozen.Lock()
			t.Cleanup(b.link.frozen.Unlock)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBus(t)
			silence(t, b)
			b.proxy = middleware.Budget(50 * time.Millisecond)(b.proxy)
			for range 3 {
				assert.Equal(t, 504, b.do(t, "GET", "/", nil).Status)
			}
			assert.Zero(t, b.failures())
		})
	}
}

func TestPayloadLimitCountsTheEnvelope(t *testing.T) {
	b := startBus(t)
	received := b.serveRaw(t, replying(`{"v":1,"status":200}`), "")
	text := func(n int) io.Reader { return strings.NewReader(strings.Repeat("x", n)) }
	require.Equal(t, 200, b.do(t, "POST", "/", nil).Status)
	empty := receive(t, received)
	room := maxPayload - (empty.Size() - len(empty.Subject) - len(empty.Reply))

	for name, req := range map[string]*http.Request{
		"by one byte": httptest.NewRequest("POST", "/", text(room+1)),
		"declared":    httptest.NewRequest("POST", "/", text(maxPayload+1)),
		"undeclared":  httptest.NewRequest("POST", "/", io.MultiReader(text(maxPayload+1))),
		"a long path": get("/" + strings.Repeat("x", maxPayload)),
	} {
		assert.Equal(t, "body_too_large", await(t, b.send(req)).Problem.Code, name)
	}
	assert.Zero(t, b.failures())
	assert.Equal(t, 200, b.do(t, "POST", "/", text(room)).Status)
	assert.Len(t, receive(t, received).Data, room)
	assert.Zero(t, b.client.Waiting(), "a failed publish leaves no entry")
}

func TestLateReplyReachesNoOtherRequest(t *testing.T) {
	b, running, release := startBus(t), make(chan struct{}, 2), make(chan struct{})
	b.serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
		running <- struct{}{}
		<-release
		_, _ = io.WriteString(w, r.URL.Path)
	})
	ctx, cancel := context.WithCancel(t.Context())
	first := b.send(get("/first").WithContext(ctx))
	receive(t, running)
	cancel()
	assert.Equal(t, 499, await(t, first).Status)
	assert.Zero(t, b.client.Waiting())

	second := b.send(get("/second"))
	eventually(t, func() bool { return b.client.Waiting() == 1 })
	close(release)
	assert.Equal(t, "/second", await(t, second).Body)
}
