package nodeservice_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/internal/testkit"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/transport"
	"github.com/biplane/biplane/transport/natsrpc"
)

const (
	subject    = "svc.echo"
	maxPayload = 8 << 10
	patience   = time.Minute
)

func TestTheNodeServiceKeepsToTheEnvelope(t *testing.T) {
	broker, conn := startService(t)
	gateway := startGateway(t, conn)
	post := func(t *testing.T, query, body string, header ...string) testkit.Answer {
		req := testkit.Request(t, http.MethodPost, gateway.URL+"/?"+query, strings.NewReader(body), header...)
		return testkit.Do(t, gateway.Client(), req)
	}

	t.Run("it is in the queue group", func(t *testing.T) {
		found, err := broker.Subsz(&server.SubszOptions{Subscriptions: true, Test: subject})
		require.NoError(t, err)
		require.Len(t, found.Subs, 1)
		assert.Equal(t, subject, found.Subs[0].Queue)
	})

	t.Run("text and bytes come back whole", func(t *testing.T) {
		const body, mediaType = "\x00\xff\xfe\r\n\r\nGrüße", `application/x-test; name="日本 🛩"`
		answer := post(t, "times=2", body, "Content-Type", mediaType)
		assert.Equal(t, body+body, answer.Body)
		assert.Equal(t, mediaType, answer.Header.Get("Content-Type"))
		assert.Equal(t, "Hello, user-é", answer.Header.Get("X-Greeting"))
	})

	t.Run("its refusals reach the client", func(t *testing.T) {
		assert.Equal(t, "invalid_field", post(t, "times=many", "").Problem.Code)
		half := strings.Repeat("x", maxPayload/2)
		assert.Equal(t, half, post(t, "times=1", half).Body)
		assert.Equal(t, "reply_too_large", post(t, "times=2", half).Problem.Code, "the body fits, but not with its envelope")
	})

	// The gateway sends none of these, so they are published directly.
	envelope := func(version int, left time.Duration, caller string) string {
		return fmt.Sprintf(`{"v": %d, "deadline": %d, "caller": %s, "new": true}`, version, time.Now().Add(left).UnixMilli(), caller)
	}
	for name, c := range map[string]struct {
		requests []string
		reply    string
	}{
		"another version is refused":      {[]string{envelope(2, patience, `{}`)}, `"status":400`},
		"a broken envelope is refused":    {[]string{`{`}, `"status":400`},
		"a handler that throws gives 500": {[]string{envelope(1, patience, `null`)}, `"status":500`},
		"the reply's envelope is ASCII":   {[]string{envelope(1, patience, `{"id": "\u00e9"}`)}, `Hello, \u00e9`},
		"a late request is dropped": {
			[]string{envelope(1, -time.Second, `{"id": "late"}`), envelope(1, patience, `{"id": "in time"}`)}, "in time",
		},
	} {
		t.Run(name, func(t *testing.T) {
			replies, err := conn.SubscribeSync(nats.NewInbox())
			require.NoError(t, err)
			for _, request := range c.requests {
				header := nats.Header{"Biplane-Request": {request}}
				require.NoError(t, conn.PublishMsg(&nats.Msg{Subject: subject, Reply: replies.Subject, Header: header}))
			}
			first, err := replies.NextMsg(patience)
			require.NoError(t, err)
			assert.Contains(t, first.Header.Get("Biplane-Response"), c.reply)
		})
	}
}

// startService returns a NATS server on which service.mjs has subscribed, and a connection to it.
func startService(t *testing.T) (*server.Server, *nats.Conn) {
	_, noNode := exec.LookPath("node")
	if _, noModules := os.Stat("node_modules"); noNode != nil || noModules != nil {
		t.Skip("install Node 20 or later, and run: npm ci --prefix examples/nodeservice")
	}
	require.FileExists(t, "service.mjs") // This tells go test's cache that the result depends on it.

	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, MaxPayload: maxPayload, NoSigs: true})
	require.NoError(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	require.True(t, broker.ReadyForConnections(patience))

	node := exec.CommandContext(t.Context(), "node", "service.mjs")
	node.Env = append(os.Environ(), "NATS_URL="+broker.ClientURL(), "SUBJECT="+subject)
	node.Stderr = t.Output()
	stdout, err := node.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	t.Cleanup(func() { _ = node.Wait() }) // The end of the context has killed it.
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "serving "+subject+"\n", line)

	conn, err := natsrpc.Connect(broker.ClientURL(), nats.Timeout(patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return broker, conn
}

// startGateway passes each request to the service, as that of one user.
func startGateway(t *testing.T, conn *nats.Conn) *httptest.Server {
	client, err := natsrpc.NewClient(natsrpc.ClientConfig{Conn: conn})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	target, err := client.Target(subject)
	require.NoError(t, err)

	proxy := middleware.Budget(patience)(transport.NewProxy(transport.ProxyConfig{}).To(target))
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy.ServeHTTP(w, r.WithContext(identity.Set(r.Context(), identity.Info{Caller: identity.Caller{ID: "user-é"}})))
	}))
	t.Cleanup(gateway.Close)
	return gateway
}
