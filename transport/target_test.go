package transport_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/middleware/problem"
	"github.com/biplane/biplane/transport"
)

func TestResolverAndPrepareErrors(t *testing.T) {
	witness, seen := startWitness(t)
	preparing := func(err error) *transport.Target {
		target := *witness
		target.Prepare = func(*http.Request) error { return err }
		return &target
	}
	secret, paused := errors.New("secret"), problem.New(423, "paused", "The project is paused.")
	for _, row := range []struct {
		name   string
		target *transport.Target
		err    error
		status int
		code   string
	}{
		{"a failed lookup", nil, secret, 503, "no_target"},
		{"a failed lookup with a fallback", witness, secret, 503, "no_target"},
		{"no target", nil, nil, 503, "no_target"},
		{"an unfinished target", &transport.Target{Name: "secret"}, nil, 503, "no_target"},
		{"the resolver's own problem", nil, fmt.Errorf("secret: %w", paused), 423, "paused"},
		{"Prepare fails", preparing(secret), nil, 500, "internal"},
		{"Prepare's own problem", preparing(paused), nil, 423, "paused"},
	} {
		t.Run(row.name, func(t *testing.T) {
			g := startGateway(t, transport.ResolverFunc(func(*http.Request) (*transport.Target, error) { return row.target, row.err }))
			answer := g.do(t, "POST", "/", strings.NewReader("hello"))
			assert.Equal(t, row.status, answer.Status)
			assert.Equal(t, row.code, answer.Problem.Code)
			assert.NotContains(t, answer.Body, "secret")
			assert.Empty(t, seen)
			assert.Zero(t, g.breaker())
		})
	}
}

func TestPrepareRunsLastAndOnce(t *testing.T) {
	for over, start := range transports {
		t.Run(over, func(t *testing.T) {
			b := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Apikey"]) }))
			b.refused = b.up
			b.target.Prepare = func(out *http.Request) error {
				out.Header.Add("Apikey", "the target's")
				return nil
			}
			assert.Equal(t, "[the target's]", startGateway(t, b.target).do(t, "GET", "/", nil, "Apikey", "the client's").Body)
		})
	}
}

func TestOneFailingTargetTakesNoOtherDown(t *testing.T) {
	healthy := overNATS(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	healthy.up()
	failing := startUpstream(t, false, says(""))
	targets := map[string]*transport.Target{"GET": failing.target(t), "POST": healthy.target}
	g := startGateway(t, transport.ResolverFunc(func(r *http.Request) (*transport.Target, error) { return targets[r.Method], nil }))
	for range 5 {
		assert.Equal(t, 502, g.do(t, "GET", "/", nil).Status)
	}
	assert.Equal(t, "circuit_open", g.do(t, "GET", "/", nil).Problem.Code)
	assert.EqualValues(t, 5, failing.connections.Load())
	assert.Equal(t, 200, g.do(t, "POST", "/", nil).Status)
}

func TestUsersRoundTripper(t *testing.T) {
	for _, row := range []struct {
		name                       string
		reads                      bool
		reply                      *http.Response
		err                        error
		status, attempts, failures int
	}{
		{name: "a bare reply", reply: &http.Response{StatusCode: 201}, status: 201, attempts: 1},
		{name: "no reply and no error", status: 502, attempts: 1, failures: 1},
		{name: "an interim answer as the reply", reply: &http.Response{StatusCode: 103, Body: http.NoBody}, status: 502, attempts: 1, failures: 1},
		{name: "an error without proof", err: errors.New("refused"), status: 502, attempts: 1, failures: 1},
		{name: "proof of non-delivery", err: transport.ErrNotDelivered, status: 503, attempts: 3, failures: 1},
		{name: "proof, but the body is spent", reads: true, err: transport.ErrNotDelivered, status: 503, attempts: 1, failures: 1},
	} {
		t.Run(row.name, func(t *testing.T) {
			attempts := make(chan struct{}, 8)
			g := startGateway(t, &transport.Target{
				Name: "own", URL: &url.URL{Scheme: "own", Host: "backend.test"},
				Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
					defer r.Body.Close()
					if attempts <- struct{}{}; row.reads {
						_, _ = io.CopyN(io.Discard, r.Body, 1)
					}
					return row.reply, row.err
				}),
			})
			assert.Equal(t, row.status, g.do(t, "POST", "/", strings.NewReader("hello")).Status)
			assert.Len(t, attempts, row.attempts)
			assert.Equal(t, row.failures, g.breaker().Failures)
		})
	}
}

func TestStandardTransportAsRoundTripper(t *testing.T) {
	target := startUpstream(t, false, func(w *wire) {
		r := w.request()
		describe(w.say("HTTP/1.1 103 Early Hints\n\n"), r)
	}).target(t)
	target.Transport = &http.Transport{}
	client := dial(t, startGateway(t, target).url).say("GET /a%2Fb HTTP/1.1\nHost: g\n\n")
	assert.Equal(t, 103, client.response(t).StatusCode)
	expect(t, client.response(t).Body, `GET /a%2Fb 0 ""`)
}
