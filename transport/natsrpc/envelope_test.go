package natsrpc_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
)

func replying(envelope string) nats.Header { return nats.Header{"Biplane-Response": {envelope}} }

func asking(envelope string) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{"Biplane-Request": {envelope}}}
}

func TestRawServiceReadsTheEnvelope(t *testing.T) {
	b := startBus(t)
	received := b.serveRaw(t, replying(`{"v":1,"status":201,"headers":{"set-cookie":["a=1","b=2"]},"later":true}`), "\x00\xfe")

	deadline := time.Now().Add(patience)
	ctx, cancel := context.WithDeadline(identity.Set(t.Context(), identity.Info{
		RequestID: "r1", ClientIP: netip.MustParseAddr("2001:db8::7"),
		Caller: identity.Caller{Project: "p1", ID: "ann", Role: "authenticated", Claims: "{}"},
	}), deadline)
	defer cancel()
	req := httptest.NewRequestWithContext(ctx, "PATCH", "/v1/a%2Fb/%3E?x=1;%zz&y=\xff", strings.NewReader("\xff\r\n\x00"))
	req.Header = http.Header{"Nats-Msg-Id": {"1"}, "Status": {"503"}, "Name": {"보😀", "\xe9"}, "Biplane-Request": {"forged"}}
	answer := await(t, b.send(req))

	msg := receive(t, received)
	assert.Equal(t, "\xff\r\n\x00", string(msg.Data))
	assert.Len(t, msg.Header, 1, "no client text becomes a NATS header")
	assert.Regexp(t, `^[ -~]+$`, msg.Header.Get("Biplane-Request"))
	assert.JSONEq(t, fmt.Sprintf(`{
		"v": 1, "method": "PATCH", "path": "/v1/a%%2Fb/%%3E", "query": "x=1;%%zz&y=%%FF",
		"headers": {
			"Nats-Msg-Id": ["1"], "Status": ["503"], "Name": ["보😀", "é"],
			"X-Project-Id": ["p1"], "X-Actor-Id": ["ann"], "X-Actor-Role": ["authenticated"], "X-Request-Id": ["r1"],
			"X-Forwarded-For": ["2001:db8::7"], "X-Forwarded-Host": ["example.com"], "X-Forwarded-Proto": ["http"]
		},
		"caller": {"project": "p1", "id": "ann", "role": "authenticated"},
		"request_id": "r1", "client_ip": "2001:db8::7", "deadline": %d
	}`, deadline.UnixMilli()), msg.Header.Get("Biplane-Request"))

	assert.Equal(t, 201, answer.Status)
	assert.Equal(t, []string{"a=1", "b=2"}, answer.Header["Set-Cookie"])
	assert.Equal(t, "\x00\xfe", answer.Body)
}

func TestEveryEnvelopeHasADeadline(t *testing.T) {
	b := startBus(t)
	deadlines := make(chan time.Time, 1)
	b.serve(t, 0, func(_ http.ResponseWriter, r *http.Request) {
		deadline, _ := r.Context().Deadline()
		deadlines <- deadline
	})
	for budget, h := range map[time.Duration]http.Handler{
		30 * time.Second:  b.proxy,
		380 * time.Second: middleware.Budget(380 * time.Second)(b.proxy),
		time.Hour:         middleware.StreamBudget(time.Hour, time.Minute)(b.proxy),
	} {
		before := time.Now().Add(-time.Millisecond)
		h.ServeHTTP(httptest.NewRecorder(), get("/"))
		assert.WithinRange(t, receive(t, deadlines), before.Add(budget), time.Now().Add(budget))
	}
}

func TestRawReplies(t *testing.T) {
	for _, row := range []struct {
		name, method string
		header       nats.Header
		body         string
		status       int
		length, want string
	}{
		{name: "no headers", header: replying(`{"v":1,"status":200}`), body: "hi", status: 200, length: "2", want: "hi"},
		{name: "a lower-case name", header: nats.Header{"biplane-response": {`{"v":1,"status":404}`}}, status: 404, length: "0"},
		{
			name: "framing of its own", body: "hi", status: 200, length: "2", want: "hi",
			header: replying(`{"v":1,"status":200,"headers":{"content-length":["9"],"transfer-encoding":["chunked"]}}`),
		},
		{name: "HEAD with a length", method: "HEAD", header: replying(`{"v":1,"status":200,"headers":{"Content-Length":["9"]}}`), status: 200, length: "9"},
		{name: "HEAD with a body", method: "HEAD", header: replying(`{"v":1,"status":200}`), body: "hi", status: 200, length: "2"},
		{name: "204 with a body", header: replying(`{"v":1,"status":204}`), body: "hi", status: 204},
		{name: "a Status header too", header: nats.Header{"Status": {"503"}, "Biplane-Response": {`{"v":1,"status":503}`}}, status: 503, length: "0"},

		{name: "only a Status header", header: nats.Header{"Status": {"503"}}, status: 502},
		{name: "all the headers of the server's notice", header: nats.Header{"Status": {"503"}, "Nats-Subject": {subject}}, status: 502},
		{name: "nothing", status: 502},
		{name: "no envelope", body: "secret", status: 502},
		{name: "two envelopes", header: nats.Header{"Biplane-Response": {`{"v":1,"status":200}`, `{"v":1,"status":201}`}}, status: 502},
		{name: "not JSON", header: replying(`secret`), status: 502},
		{name: "another version", header: replying(`{"v":2,"status":200}`), status: 502},
		{name: "no status", header: replying(`{"v":1}`), status: 502},
		{name: "an upgrade", header: replying(`{"v":1,"status":101}`), status: 502},
		{name: "a value that is no list", header: replying(`{"v":1,"status":200,"headers":{"A":"secret"}}`), status: 502},
		{name: "a bad name", header: replying(`{"v":1,"status":200,"headers":{"A B":["secret"]}}`), status: 502},
		{name: "a line break in a value", header: replying(`{"v":1,"status":200,"headers":{"A":["a\r\nB: secret"]}}`), status: 502},
	} {
		t.Run(row.name, func(t *testing.T) {
			b := startBus(t)
			received := b.serveRaw(t, row.header, row.body)
			answer := b.do(t, cmp.Or(row.method, "GET"), "/", nil)
			assert.Equal(t, row.status, answer.Status)
			assert.Len(t, received, 1, "deliveries")
			if row.status == 502 {
				assert.Equal(t, "outcome_unknown", answer.Problem.Code)
				assert.NotRegexp(t, `secret|svc|Biplane-`, answer.Body)
				assert.Equal(t, 1, b.failures())
				return
			}
			assert.Equal(t, row.want, answer.Body)
			assert.Equal(t, row.length, answer.Header.Get("Content-Length"))
			assert.NotContains(t, answer.Header, "Transfer-Encoding")
			assert.Zero(t, b.failures())
		})
	}
}

func TestRawClientCallsAResponder(t *testing.T) {
	b := startBus(t)
	b.serve(t, 0, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		info := identity.From(r.Context())
		w.Header().Set("Status", "503")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.URL.Path, " ", r.Header["Accept"], " ", string(body), " ", r.RemoteAddr, " ",
			info.RequestID, " ", info.Caller.Project, " ", info.Caller.ID, " ", info.Caller.Role)
	})
	msg := asking(`{"v":1,"method":"PUT","path":"/a%2Fb","query":"x=;","headers":{"accept":["a","b"]},
		"caller":{"project":"p1","id":"ann","role":"anon"},"request_id":"r1","client_ip":"203.0.113.7","deadline":9000000000000}`)
	msg.Data = []byte("hello")
	reply, err := b.connect(t).RequestMsg(msg, patience)
	require.NoError(t, err)
	assert.Equal(t, "PUT /a%2Fb?x=; /a/b [a b] hello 203.0.113.7:0 r1 p1 ann anon", string(reply.Data))
	assert.Len(t, reply.Header, 1)
	assert.JSONEq(t, `{"v":1,"status":503,"headers":{"Status":["503"],"Content-Type":["text/plain; charset=utf-8"]}}`,
		reply.Header.Get("Biplane-Response"))
}

func TestMalformedEnvelopesAreRefused(t *testing.T) {
	b := startBus(t)
	b.serve(t, 0, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	conn := b.connect(t)
	const good = `{"v":1,"method":"GET","path":"/","deadline":9000000000000,`
	for name, msg := range map[string]*nats.Msg{
		"none":            {Subject: subject},
		"not JSON":        asking(`{`),
		"another version": asking(good + `"v":2}`),
		"a bad method":    asking(good + `"method":"G T"}`),
		"a relative path": asking(good + `"path":"a"}`),
		"a bad escape":    asking(good + `"path":"/%zz"}`),
		"no deadline":     asking(good + `"deadline":0}`),
		"a bad header":    asking(good + `"headers":{"A":["\n"]}}`),
	} {
		reply, err := conn.RequestMsg(msg, patience)
		require.NoError(t, err, name)
		assert.Contains(t, reply.Header.Get("Biplane-Response"), `"status":400`, name)
		assert.Contains(t, string(reply.Data), `"code":"bad_envelope"`, name)
	}
}
