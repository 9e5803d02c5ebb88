package auth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
)

const protocols = "Sec-WebSocket-Protocol"

func TestSubprotocolToken(t *testing.T) {
	good, stage := token(nil), data(auth.DataConfig{})
	var many strings.Builder
	for i := range 60_000 { // Near the 1 MiB of headers that a plain server takes.
		fmt.Fprintf(&many, "bearer,%d,", i)
	}
	for name, tc := range map[string]struct {
		header pairs
		want   any
		left   string
	}{
		"the pair":          {header: pairs{protocols, "bearer, " + good}, want: ann},
		"among others":      {header: pairs{protocols, "chat,Bearer," + good + ",v2"}, want: ann, left: "chat, v2"},
		"over two lines":    {header: pairs{protocols, "bearer", protocols, good}, want: ann},
		"twice":             {header: pairs{protocols, "bearer, " + good, protocols, "bearer, " + good}, want: ann},
		"as in the header":  {header: pairs{protocols, "bearer, " + good, "Authorization", "bearer " + good}, want: ann},
		"no pair":           {header: pairs{protocols, "chat"}, want: anonKey, left: "chat"},
		"a bad token":       {header: pairs{protocols, "bearer, x"}, want: invalidToken},
		"no token":          {header: pairs{protocols, "chat, bearer"}, want: invalidToken},
		"unlike the header": {header: append(bearer("x"), protocols, "bearer, "+good), want: conflict},
		"many that differ":  {header: pairs{protocols, many.String()}, want: conflict},
	} {
		t.Run(name, func(t *testing.T) {
			a := get(t, mount(route(middleware.WebSocket), stage), "/?apikey=anon", tc.header...)
			expect(t, tc.want, a)
			if a.Status == http.StatusOK {
				assert.Equal(t, tc.left, admitted(t, a).Header.Get(protocols))
			}
			assert.Empty(t, a.Header.Get(protocols))
		})
	}
}

func TestSubprotocolTokenCountsOnDeclaredRoutesOnly(t *testing.T) {
	header := pairs{protocols, "bearer, " + consoleToken("ann"), "Connection", "Upgrade", "Upgrade", "websocket"}
	stage := management(auth.ManagementConfig{Rule: auth.SignedIn})
	expect(t, person("", ""), get(t, mount(route(middleware.WebSocket), stage), "/", header...))
	expect(t, missingToken, get(t, mount(route(middleware.SSE), stage), "/", header...))
	expect(t, missingToken, get(t, mount(stage), "/", header...))
}

func TestSubprotocolTokenIsNeverEchoed(t *testing.T) {
	good := token(nil)
	// The handler takes the last subprotocol on offer, whatever it is.
	server := httptest.NewServer(route(middleware.WebSocket)(data(auth.DataConfig{})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "ann", identity.From(r.Context()).Caller.ID)
			offered := strings.Split(r.Header.Get(protocols), ",")
			conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: offered[len(offered)-1:]})
			if assert.NoError(t, err) {
				_ = conn.CloseNow()
			}
		}))))
	defer server.Close()

	for want, offer := range map[string][]string{"bearer": {"bearer", good}, "chat": {"chat", "bearer", good}} {
		conn, resp, err := websocket.Dial(t.Context(), server.URL+"/?apikey=anon",
			&websocket.DialOptions{Subprotocols: offer, HTTPClient: server.Client()})
		require.NoError(t, err)
		assert.Equal(t, []string{want}, resp.Header.Values(protocols))
		_ = conn.CloseNow()
	}
}
