package filexfer_test

import (
	"cmp"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/filexfer"
)

func TestWhatHasNoRouteGetsAProblem(t *testing.T) {
	c := onLoopback(t)
	c.in("other").get("/contract").refuses(404, "not_found")
	c.get("/public/a").refuses(404, "not_found")
	c.get("/uploads").refuses(405, "method_not_allowed").has("Allow", "OPTIONS, POST")
	c.do("PUT", "/objects/a", "x").refuses(405, "method_not_allowed").has("Allow", "DELETE, GET, HEAD")
}

func TestLocationsAndLinksAreRightBehindAProxy(t *testing.T) {
	origin := func(*http.Request) string { return "https://data.test" }
	for _, tt := range []struct {
		change           func(*site)
		location, linked string
	}{
		{func(*site) {}, "/v1/files", "http://files.test/v1/files"},
		{func(s *site) { s.Prefix = "/f" }, "/f", "http://files.test/f"},
		{func(s *site) { s.LinkOrigin = origin }, "/v1/files", "https://data.test/v1/files"},
		{func(s *site) { s.PublicURL, s.LinkOrigin = "https://api.test/x/", origin }, "https://api.test/x/v1/files", "https://api.test/x/v1/files"},
	} {
		inBubble(t, func(t *testing.T, c client) {
			class := c.origin + cmp.Or(c.Prefix, "/v1/files") + "/blobs"
			forged := []string{"X-Forwarded-Host", "other.test", "Forwarded", "host=other.test", "Upload-Length", "0"}
			a := c.tus("POST", class+"/uploads", "", forged...).is(201)
			a.has("Location", tt.location+"/blobs/uploads/"+a.id())
			l := parse[link](c.do("POST", class+"/objects/"+a.id()+"/links", "", forged...).is(201))
			assert.True(t, strings.HasPrefix(l.URL, tt.linked+"/blobs/links/"), l.URL)
		}, tt.change)
	}
}

func TestExposeHeadersNamesAllThatAClientReads(t *testing.T) {
	c := onLoopback(t)
	exposed := strings.ToLower(strings.Join(filexfer.ExposeHeaders(), " "))
	for _, a := range []answer{
		c.do("OPTIONS", "/uploads", ""), c.createOnce(""), c.head(c.create(-1)), c.head(c.create(1)), c.get("/objects/"+c.store("abc"), "Range", "bytes=0-1"),
	} {
		// A browser shows or acts on these by itself.
		for _, name := range []string{"Cache-Control", "Content-Length", "Content-Type", "Date", "Content-Security-Policy", "Referrer-Policy", "X-Content-Type-Options"} {
			a.Header.Del(name)
		}
		for name := range a.Header {
			assert.Contains(t, strings.Fields(exposed), strings.ToLower(name))
		}
	}
}
