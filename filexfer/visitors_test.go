package filexfer_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
)

func TestADownloadWithNoCallerCountsAgainstItsProject(t *testing.T) {
	seen := make(chan identity.Caller, 1)
	c := onLoopback(t, func(s *site) {
		s.behind = func(next http.Handler) http.Handler {
			return middleware.StreamBudget(time.Minute, time.Minute)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r)
				if r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, "/contract") {
					seen <- identity.From(r.Context()).Caller
				}
			}))
		}
	}).in("images")
	id := c.store(png)
	link, visitor := c.linkTo(id), identity.Caller{Kind: identity.KindVisitor, Project: "p", Role: identity.RoleAnon}
	for _, caller := range []string{"", "ann-in-q"} {
		for _, way := range []string{"/public/" + id, link} {
			c.as(caller).get(way).is(200)
			assert.Equal(t, visitor, <-seen)
		}
	}
	for _, way := range []string{"/public/" + strings.Repeat("a", 26), link + "a"} {
		c.as("").get(way).is(404)
		assert.Zero(t, <-seen)
	}
	c.serves(id, png)
	assert.Equal(t, callers["ann"], <-seen)
}

func TestVisitorMiddlewareKnowsTheProjectAndMayRefuse(t *testing.T) {
	c := onLoopback(t, func(s *site) {
		s.VisitorMiddleware = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Project", identity.From(r.Context()).Caller.Project)
				if r.Header.Get("Refuse") != "" {
					problem.Write(w, r, problem.New(http.StatusTooManyRequests, "rate_limited", "Too many."))
					return
				}
				next.ServeHTTP(w, r)
			})
		}
	}).in("images")
	id := c.store(png)
	for _, way := range []string{"/public/" + id, c.linkTo(id)} {
		assert.Equal(t, png, c.as("").get(way).is(200).has("Project", "p").Body)
		c.as("").do("GET", way, "", "Refuse", "yes").refuses(429, "rate_limited")
		c.as("").do("GET", way, "", "If-Match", `"another"`).refuses(412, "precondition_failed")
	}
	c.do("GET", "/objects/"+id, "", "Refuse", "yes").is(200)
}

// opaque hides a connection's deadlines, and its sendfile.
type opaque struct{ http.ResponseWriter }

func TestADownloadStopsWithItsContext(t *testing.T) {
	const size = 24 << 20 // Far more than the sockets hold.
	type request struct {
		cancel context.CancelFunc
		ended  chan struct{}
	}
	requests := make(chan request, 1)
	c := onLoopback(t, roomy, func(s *site) {
		s.behind = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				how, ended := r.Header.Get("X-Test"), make(chan struct{})
				defer close(ended)
				switch how {
				case "no deadlines":
					w = opaque{w}
					fallthrough
				case "stalled":
					requests <- request{cancel, ended}
				}
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		}
	})
	id := c.do("POST", "/objects", strings.Repeat("x", size)).is(201).id()
	for _, how := range []string{"stalled", "no deadlines"} {
		for _, ranges := range []string{"bytes=0-", "bytes=0-0,2-"} {
			c.run(how+" "+ranges, func(t *testing.T, c client) {
				resp, err := c.client.Do(c.request("GET", "/objects/"+id, "", "X-Test", how, "Range", ranges))
				require.NoError(t, err)
				defer resp.Body.Close()
				// Once nothing more goes out, a write is waiting for this client.
				for sent := int64(-1); sent != c.service.Stats().BytesSent; time.Sleep(50 * time.Millisecond) {
					sent = c.service.Stats().BytesSent
				}
				r := <-requests
				if r.cancel(); how == "stalled" {
					select {
					case <-r.ended:
					case <-time.After(20 * time.Second):
						require.FailNow(t, "the download waits for its client")
					}
				}
				_, err = io.Copy(io.Discard, resp.Body)
				assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
			})
		}
	}
}
