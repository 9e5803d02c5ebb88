package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/internal/testkit"
)

func TestAKeyAndALoginMakeAUser(t *testing.T) {
	provider, err := startProvider()
	require.NoError(t, err)
	defer provider.Close()
	data, err := newGateway(provider.URL, nil)
	require.NoError(t, err)
	gateway := httptest.NewServer(data)
	defer gateway.Close()

	const key = "shop-public-key"
	me := func(header ...string) testkit.Answer {
		return testkit.Do(t, gateway.Client(), testkit.Request(t, http.MethodGet, gateway.URL+"/v1/me", nil, header...))
	}
	login := func(password string) testkit.Answer {
		form := strings.NewReader("user=demo&password=" + password)
		return testkit.Do(t, gateway.Client(), testkit.Request(t, http.MethodPost, gateway.URL+"/v1/login", form,
			"apikey", key, "Content-Type", "application/x-www-form-urlencoded"))
	}

	assert.Equal(t, "invalid_key", me("apikey", "another-key").Problem.Code)
	assert.Equal(t, "k1 is anon in shop\n", me("apikey", key).Body)

	bearer := "Bearer " + login("demo").Body
	assert.Equal(t, "demo is authenticated in shop\n", me("apikey", key, "Authorization", bearer).Body)
	assert.Equal(t, "invalid_token", me("apikey", key, "Authorization", bearer+"A").Problem.Code)

	for range 4 {
		assert.Equal(t, http.StatusUnauthorized, login("wrong").Status)
	}
	assert.Equal(t, `"login";q=5;w=60`, login("demo").Header.Get("RateLimit-Policy"))
	assert.Equal(t, http.StatusOK, me("apikey", key, "Authorization", bearer).Status, "only logins are limited")
}
