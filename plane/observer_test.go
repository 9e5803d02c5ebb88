package plane_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/plane"
)

func TestTheObserverSeesEachRequestOnceAndNoCredential(t *testing.T) {
	const userToken = "the-token-of-ann"
	var seen list[middleware.Finished]
	var live list[middleware.Traffic]
	secret := keyed("/secret/", ok)
	secret.SecretPath = true
	g := start(t, setup{groups: []plane.Group{
		secret,
		ofKind(middleware.WebSocket, keyed("/ws/", ok)),
		public("/public/", ok),
		keyed("/panic", func(http.ResponseWriter, *http.Request) { panic("a bug") }),
		keyed("/echo/", func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(must(io.ReadAll(r.Body))[:2])
			traffic := middleware.TrafficOf(r.Context())
			received, sent := traffic.Bytes()
			assert.Equal(t, []int64{4, 2}, []int64{received, sent})
			live.add(traffic)
		}),
	}, data: func(cfg *plane.DataConfig) {
		cfg.Observer = middleware.ObserverFunc(seen.add)
		cfg.Users = auth.UserVerifierFunc(func(_ context.Context, token, project string) (identity.Caller, error) {
			if token != userToken {
				return identity.Caller{}, errors.New("not a token")
			}
			return identity.Caller{ID: "ann", Project: project}, nil
		})
	}})
	type summary struct {
		path, project, actor, id string
		status                   int
	}
	var want, got []summary
	for _, tc := range []struct {
		path, token, id string
		summary
	}{
		{"/echo/a%20b?q=private", "", "r1", summary{"/echo/a b", "p1", "k1", "r1", 200}},
		{"/echo/" + anonKey + "/" + userToken, userToken, anonKey, summary{"/echo/[redacted]/[redacted]", "p1", "ann", "[redacted]", 200}},
		{"/echo/", "a-bad-token", "r3", summary{"/echo/", "p1", "k1", "r3", 401}},
		{"/secret/link", "", "r4", summary{"", "p1", "k1", "r4", 200}},
		{"/panic", "", "r5", summary{"/panic", "p1", "k1", "r5", 500}},
		{"/nowhere", "", "r6", summary{"", "", "", "r6", 404}},
		{"/nowhere", "", anonKey, summary{"", "", "", "[redacted]", 404}},
		{"/nowhere", userToken, userToken, summary{"", "", "", "[redacted]", 404}},
		{"/public/by-ann-only", "by-ann-only", "r9", summary{"/public/by-ann-only", "", "", "r9", 200}},
	} {
		header := []string{"apikey", anonKey, "X-Request-Id", tc.id}
		if tc.token != "" {
			header = append(header, "Authorization", "Bearer "+tc.token)
		}
		g.do("POST", tc.path, strings.NewReader("body"), header...)
		want = append(want, tc.summary)
	}
	g.do("GET", "/ws/chat-room/"+userToken, nil,
		"apikey", anonKey, "X-Request-Id", "r10", "Sec-WebSocket-Protocol", "chat-room, bearer, "+userToken)
	want = append(want, summary{"/ws/chat-room/[redacted]", "p1", "ann", "r10", 200})
	g.stop()
	for _, f := range seen.all() {
		got = append(got, summary{f.Path, f.Caller.Project, f.Caller.ID, f.RequestID, f.Status})
	}
	require.Equal(t, want, got)
	assert.NotContains(t, g.log.String(), anonKey, "nor does the access log")
	counted := map[middleware.Traffic]bool{live.all()[0]: true}
	assert.True(t, counted[seen.all()[0].Traffic])
	assert.False(t, counted[seen.all()[1].Traffic])
}
