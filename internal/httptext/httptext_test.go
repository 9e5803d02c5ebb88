package httptext_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/internal/httptext"
)

func TestTokensAndValues(t *testing.T) {
	for text, want := range map[string][2]bool{
		"X-Id_9.~": {true, true}, "": {false, true}, "a b\tc": {false, true}, "a:": {false, true}, "é": {false, true}, "\xff": {false, true},
		"a\r": {}, "a\n": {}, "\x00": {}, "\x7f": {},
	} {
		assert.Equal(t, want, [2]bool{httptext.IsToken(text), httptext.IsValue(text)}, "%q", text)
	}
}

func TestElements(t *testing.T) {
	assert.Equal(t, []string{"a", "b c", "d"}, slices.Collect(httptext.Elements([]string{" a ,,b c", "", "\td,"})))
}

func TestIsWebSocket(t *testing.T) {
	for _, tt := range []struct {
		connection, upgrade []string
		want                bool
	}{
		{[]string{"keep-alive, Upgrade"}, []string{"WebSocket"}, true},
		{[]string{"keep-alive", "upgrade"}, []string{"h2c, websocket"}, true},
		{nil, []string{"websocket"}, false},
		{[]string{"upgrade"}, []string{"websockets"}, false},
	} {
		assert.Equal(t, tt.want, httptext.IsWebSocket(http.Header{"Connection": tt.connection, "Upgrade": tt.upgrade}), tt)
	}
}
