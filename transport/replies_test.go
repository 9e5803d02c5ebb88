package transport_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	ok      = "HTTP/1.1 200 OK\n"
	hello   = ok + "Content-Length: 5\n\nhello"
	chunked = ok + "Transfer-Encoding: chunked\n"
)

func TestRepliesBesideReverseProxy(t *testing.T) {
	whole, cut := outcome{Status: 200, Body: "hello"}, outcome{Cut: true}
	large := strings.Repeat("0123456789", 30_000)
	for _, row := range []struct {
		name, method, reply string
		want                outcome
		length              string // The Content-Length to expect, if any in particular.
	}{
		{name: "declared length", reply: hello, want: whole, length: "5"},
		{name: "declared zero", reply: ok + "Content-Length: 0\n\n", want: outcome{Status: 200}, length: "0"},
		{name: "declared twice alike", reply: ok + "Content-Length: 5\nContent-Length: 5\n\nhello", want: whole, length: "5"},
		{name: "declared and large", reply: ok + "Content-Length: 300000\n\n" + large, want: outcome{Status: 200, Body: large}},
		{name: "chunks", reply: chunked + "\n2\nhe\n3\nllo\n0\n\n", want: whole},
		{name: "chunks with extensions and zeros", reply: chunked + "\n002;a=b\nhe\n3;c=\"d\"\nllo\n000;e\n\n", want: whole},
		{name: "no chunks", reply: chunked + "\n0\n\n", want: outcome{Status: 200}},
		{name: "chunks override a length", reply: ok + "Content-Length: 2\nTransfer-Encoding: Chunked\n\n5\nhello\n0\n\n", want: whole},
		{name: "until close", reply: ok + "\nhello", want: whole},
		{name: "until an announced close", reply: ok + "Connection: close\n\nhello", want: whole},
		{name: "until close in HTTP 1.0", reply: "HTTP/1.0 200 OK\n\nhello", want: whole},
		{name: "no reason phrase", reply: "HTTP/1.1 200 \nContent-Length: 5\n\nhello", want: whole},
		{name: "unknown status", reply: "HTTP/1.1 599 Odd\nContent-Length: 5\n\nhello", want: outcome{Status: 599, Body: "hello"}},

		{name: "HEAD with a length", method: "HEAD", reply: ok + "Content-Length: 5\n\n", want: outcome{Status: 200}, length: "5"},
		{name: "HEAD with chunks", method: "HEAD", reply: chunked + "\n", want: outcome{Status: 200}},
		{name: "HEAD with neither", method: "HEAD", reply: ok + "\n", want: outcome{Status: 200}},
		{name: "204", reply: "HTTP/1.1 204 No Content\n\n", want: outcome{Status: 204}},
		{name: "304", reply: "HTTP/1.1 304 Not Modified\nTest-A: 1\n\n", want: outcome{Status: 304, Fields: "A=1"}},
		{name: "304 with chunks", reply: "HTTP/1.1 304 Not Modified\nTransfer-Encoding: chunked\n\n", want: outcome{Status: 304}},
		{name: "304 with a length", reply: "HTTP/1.1 304 Not Modified\nContent-Length: 5\n\n", want: outcome{Status: 304}},

		{
			name: "repeated, folded, empty and Latin-1 fields", reply: ok + "test-a: 1\nTest-A: 2\nTest-B: x\n y\nTest-C:\nTest-D: \xe9\n\nhello",
			want: outcome{Status: 200, Fields: "A=1|2 B=x y C= D=\xe9", Body: "hello"},
		},
		{
			name:  "hop-by-hop fields in a long list",
			reply: ok + "Connection: " + strings.Repeat("a,", 50_000) + "TEST-A\nTest-A: 1\nTest-B: 2\nContent-Length: 0\n\n",
			want:  outcome{Status: 200, Fields: "B=2"},
		},
		{
			name: "hop-by-hop fields", reply: ok + "Connection: keep-alive, test-a\nTest-A: 1\nTest-B: 2\nContent-Length: 0\n\n",
			want: outcome{Status: 200, Fields: "B=2"},
		},

		{name: "an unasked 100", reply: "HTTP/1.1 100 Continue\n\n" + hello, want: outcome{Interim: []int{100}, Status: 200, Body: "hello"}},
		{
			name: "interim answers keep their fields", reply: "HTTP/1.1 103 Early Hints\nTest-A: 1\n\nHTTP/1.1 199 Odd\n\n" + ok + "Test-B: 2\n\n",
			want: outcome{Interim: []int{103, 199}, Status: 200, Fields: "B=2"},
		},
		{
			name: "a long job's many 102s", reply: strings.Repeat("HTTP/1.1 102 Processing\n\n", 40) + hello,
			want: outcome{Interim: slices.Repeat([]int{102}, 40), Status: 200, Body: "hello"},
		},

		{name: "a trailer", reply: chunked + "Trailer: Test-A\n\n5\nhello\n0\nTest-A: 1\n\n", want: outcome{Status: 200, Body: "hello", Trailer: "A=1"}},
		{name: "an unannounced trailer", reply: chunked + "\n0\nTest-A: 1\nTest-A: 2\n\n", want: outcome{Status: 200, Trailer: "A=1|2"}},
		{name: "another trailer than announced", reply: chunked + "Trailer: Test-A\n\n0\nTest-B: 2\n\n", want: outcome{Status: 200, Trailer: "B=2"}},
		{
			name: "a trailer named as a header", reply: chunked + "Trailer: Test-A\nTest-A: 1\n\n0\nTest-A: 2\n\n",
			want: outcome{Status: 200, Fields: "A=1", Trailer: "A=2"},
		},

		{name: "cut before a declared body", reply: ok + "Content-Length: 5\n\n", want: cut},
		{name: "cut in a declared body", reply: ok + "Content-Length: 5\n\nhel", want: cut},
		{name: "cut in a chunk", reply: chunked + "\n5\nhel", want: cut},
		{name: "cut between chunks", reply: chunked + "\n5\nhello\n", want: cut},
		{name: "cut in the trailer", reply: chunked + "\n5\nhello\n0\nTest-A: 1\n", want: cut},
		{name: "a malformed chunk", reply: chunked + "\n5\nhello\nzz\n0\n\n", want: cut},
	} {
		for _, via := range []string{http10, http11, https11, http2} {
			want := row.want
			// ReverseProxy repeats a header in the trailer of its name. It sends interim
			// answers to an HTTP/1.0 client, and ends a cut body as it would a whole one.
			differs := want.Fields != "" && want.Trailer != "" ||
				via == http10 && (want.Interim != nil || want.Cut && strings.HasPrefix(row.reply, chunked))
			if via == http10 {
				want.Interim, want.Trailer = nil, ""
			}
			// It also lets the timer that flushes a header race the cut.
			differs = differs || row.name == "cut before a declared body"
			// And it passes a 304's length to an HTTP/2 client, which then misses the body.
			differs = differs || row.name == "304 with a length" && via == http2
			t.Run(row.name, func(t *testing.T) {
				compare(t, via, differs, says(row.reply), func(t *testing.T, f front) {
					got, header := f.ask(t, f.request(t, cmp.Or(row.method, "GET"), nil))
					assert.Equal(t, want, got)
					if row.length != "" {
						assert.Equal(t, row.length, header.Get("Content-Length"))
					}
				})
			})
		}
	}
}

// A body that ends with its connection is whole only if that ends in good order:
// RFC 9112 sections 8 and 9.8.
func TestBodyUntilCloseIsCutByADisorderlyEnd(t *testing.T) {
	for _, row := range []struct {
		name, via string
		end       func(*wire)
		differs   bool
	}{
		{"reset", http11, (*wire).reset, false},
		{"reset", http2, (*wire).reset, false},
		{"reset", http10, (*wire).reset, true},
		{"no TLS closure alert", https11, func(w *wire) { _ = w.socket.Close() }, true},
	} {
		t.Run(row.name, func(t *testing.T) {
			compare(t, row.via, row.differs, func(w *wire) {
				says(ok + "\nhel")(w)
				row.end(w)
			}, func(t *testing.T, f front) {
				got, _ := f.ask(t, f.request(t, "GET", nil))
				assert.Equal(t, outcome{Cut: true}, got)
			})
		})
	}
}

func TestMalformedReplies(t *testing.T) {
	for name, reply := range map[string]string{
		"nothing":                 "",
		"not HTTP":                "SSH-2.0-secret\n",
		"cut in the header":       ok + "Test-A: secret",
		"no final answer":         "HTTP/1.1 100 Continue\n\n",
		"status too low":          "HTTP/1.1 099 secret\n\n",
		"status too long":         "HTTP/1.1 2000 secret\n\n",
		"two lengths":             ok + "Content-Length: 5\nContent-Length: 6\n\nsecret",
		"negative length":         ok + "Content-Length: -1\n\nsecret",
		"signed length":           ok + "Content-Length: +6\n\nsecret",
		"space before a colon":    ok + "Content-Length : 2\n\nsecret",
		"a line without a colon":  ok + "secret\n\n",
		"NUL in a value":          ok + "Test-A: secret\x00\n\n",
		"unknown transfer coding": ok + "Transfer-Encoding: secret\n\n",
		"a huge header":           ok + "Test-A: " + strings.Repeat("secret", 50_000) + "\n\n",
		"endless interim answers": strings.Repeat("HTTP/1.1 100 Continue\n\n", 12_000) + hello,
		"an unasked upgrade":      "HTTP/1.1 101 secret\nConnection: Upgrade\nUpgrade: websocket\n\n",
	} {
		t.Run(name, func(t *testing.T) {
			u := startUpstream(t, false, says(reply))
			g := startGateway(t, u.target(t))
			answer := g.do(t, "GET", "/", nil)
			assert.Equal(t, 502, answer.Status)
			assert.Equal(t, "outcome_unknown", answer.Problem.Code)
			assert.NotRegexp(t, `secret|127\.0|EOF|malformed`, answer.Body)
			assert.Empty(t, testFields(answer.Header))
			assert.Contains(t, g.logged(t, 1)[0].Error, u.url, "the log has the cause")
			assert.Equal(t, 1, g.breaker().Failures)
			assert.EqualValues(t, 1, u.connections.Load())
		})
	}
}
