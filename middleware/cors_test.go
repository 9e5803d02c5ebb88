package middleware_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
)

func TestOriginsAsPeopleTypeThem(t *testing.T) {
	for _, tt := range []struct {
		typed, sent string
		allowed     bool
	}{
		{"https://app.example.com", "https://app.example.com", true},
		{" HTTPS://App.Example.com/ ", "https://app.example.com", true},
		{"https://app.example.com:443", "https://app.example.com", true},
		{"http://localhost:80", "http://localhost", true},
		{"http://localhost:3000/", "http://localhost:3000", true},
		{"http://[::1]:3000", "http://[::1]:3000", true},
		{"http://[0:0:0:0:0:0:0:1]:3000", "http://[::1]:3000", true},
		{"http://[::ffff:127.0.0.1]", "http://[::ffff:7f00:1]", true},
		{"https://app.example.com:0443", "https://app.example.com", true},
		{"http://localhost:03000", "http://localhost:3000", true},
		{"capacitor://localhost", "capacitor://localhost", true},
		{"https://*.example.com", "https://a.b.example.com", true},
		{"null", "null", true},
		{"", "https://app.example.com", false},
		{"https://app.example.com", "http://app.example.com", false},
		{"https://app.example.com", "https://app.example.com:8443", false},
		{"https://app.example.com", "https://app.example.com.example.org", false},
		{"https://app.example.com", "null", false},
		{"https://*.example.com", "https://badexample.com", false},
		{"https://*.example.com", "https://example.com", false},
	} {
		cors, err := middleware.CORS(middleware.CORSConfig{Origins: []string{tt.typed}})
		require.NoError(t, err)
		want := map[bool][]string{true: {tt.sent}}[tt.allowed]
		a := once(t, cors, ok, "GET", "/items/1", nil, "Origin", tt.sent)
		assert.Equal(t, want, a.Header["Access-Control-Allow-Origin"], tt)
		assert.Equal(t, "ok", a.Body)
		a = once(t, cors, ok, "OPTIONS", "/items/1", nil, "Origin", tt.sent, "Access-Control-Request-Method", "DELETE")
		assert.Equal(t, want, a.Header["Access-Control-Allow-Origin"], tt)
		assert.Empty(t, a.Body)
	}
}

func TestOriginsThatCouldNotWorkAreRefused(t *testing.T) {
	for _, typed := range []string{
		"example.com", "localhost:3000", "*.example.com", "https://", "https://*example.com", "https://*", "https://*.", "https://a.*.com",
		"https://a.com/app", "https://a.com?x", "https://me@a.com", "https://a.com,https://b.com", "https://a.com,b.com", `https://a.com"`,
		"https://bücher.example", "http://localhost:*", "http://localhost:80800", "https://a.com>", "https://a.com)", "https://$host",
		"app://a:80:80", "http://[fe80::1%25eth0]",
	} {
		_, err := middleware.CORS(middleware.CORSConfig{Origins: []string{typed}})
		assert.ErrorContains(t, err, "origin", typed)
	}
}

func TestAnyOriginGetsAStarAndNoCredentials(t *testing.T) {
	cors, err := middleware.CORS(middleware.CORSConfig{Origins: []string{"*"}})
	require.NoError(t, err)
	h := once(t, cors, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header().Set("Vary", "Accept")
	}, "GET", "/items/1", nil, "Origin", "https://a.example").Header
	assert.Equal(t, []string{"*"}, h["Access-Control-Allow-Origin"])
	assert.Equal(t, []string{"Accept", "Origin"}, h["Vary"])
	assert.Empty(t, h["Access-Control-Allow-Credentials"])
}

func TestStrictWithNoOriginsAdmitsNoPage(t *testing.T) {
	cors, err := middleware.CORS(middleware.CORSConfig{Strict: true})
	require.NoError(t, err)
	assert.Equal(t, "origin_not_allowed", once(t, cors, ok, "POST", "/items/1", nil, "Origin", "https://a.example").Problem.Code)
	assert.Equal(t, "ok", once(t, cors, ok, "POST", "/items/1", nil).Body)
}
