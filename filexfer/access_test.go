package filexfer_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/filexfer"
)

func authorising(rule filexfer.AuthorizerFunc) func(*site) {
	return func(s *site) {
		s.Authorizer = filexfer.AuthorizerFunc(func(ctx context.Context, a filexfer.Access) error {
			if err := s.reach("authorise"); err != nil {
				return err
			}
			return rule(ctx, a)
		})
	}
}

func Test004a_ToAStrangerNothingExists(t *testing.T) {
	c := onLoopback(t)
	object, open := c.store("x"), c.create(1)
	l := c.link(object, "")
	for _, stranger := range []client{c.as("bob"), c.as("namesake"), c.as("anon"), c.as(""), c.as("ann-in-q"), c.as("service-q"), c.in("images")} {
		for _, route := range []string{
			"GET /objects/" + object, "HEAD /objects/" + object, "DELETE /objects/" + object,
			"POST /objects/" + object + "/links", "DELETE /objects/" + object + "/links/" + l.ID,
			"GET /uploads/" + open, "HEAD /uploads/" + open, "PATCH /uploads/" + open, "DELETE /uploads/" + open,
		} {
			method, target, _ := strings.Cut(route, " ")
			a := stranger.do(method, target, "", append(patching(0), "If-None-Match", "*", "Range", "bytes=9-")...)
			assert.Equal(t, 404, a.Status, "%s in %s: %s", stranger.caller, stranger.class, route)
			a.has("Etag", "", "Upload-Offset", "", "Content-Range", "")
		}
		assert.NotContains(t, stranger.get("/objects").is(200, 403).Body, object)
	}
	c.get(l.URL).is(200)
	c.stands(open, "active", "none")
}

func Test004a_TheServiceRoleAndMembersReachTheWholeProject(t *testing.T) {
	c := onLoopback(t)
	for _, caller := range []string{"service", "member"} {
		id, other := c.store("x"), c.as(caller)
		other.serves(id, "x")
		assert.Len(t, other.list(), 1)
		other.get(other.link(id, "").URL).is(200)
		other.do("DELETE", "/objects/"+id, "").is(204)
		c.hides(id)
	}
}

func Test004a_AnAnonymousCallerMayNotUpload(t *testing.T) {
	c := onLoopback(t)
	for _, c := range []client{c.as("anon"), c.as("")} {
		c.tus("POST", "/uploads", "", "Upload-Length", "1").refuses(403, "forbidden", "create")
		c.do("POST", "/objects", "x").refuses(403, "forbidden", "create")
		c.get("/objects").refuses(403, "forbidden", "list")
	}
}

func Test004a_RightsToThatVeryObjectAreCheckedEachTime(t *testing.T) {
	var readable atomic.Value
	readable.Store("")
	c := onLoopback(t, authorising(func(ctx context.Context, a filexfer.Access) error {
		if a.Action == filexfer.ListAll || a.Action == filexfer.Read && a.Class == "blobs" && a.Object == readable.Load() {
			return nil
		}
		return filexfer.OwnersOnly(ctx, a)
	}))
	shared, private, bob := c.store("shared"), c.store("private"), c.as("bob")
	l := c.link(shared, "")
	readable.Store(shared)
	bob.serves(shared, "shared")
	bob.hides(private)
	assert.Len(t, bob.list(), 1)
	c.as("ann-in-q").hides(shared)

	bob.do("POST", "/objects/"+shared+"/links", "").refuses(403, "forbidden", "share")
	bob.do("DELETE", "/objects/"+shared+"/links/"+l.ID, "").refuses(403, "forbidden", "delete")
	bob.do("DELETE", "/objects/"+shared, "").refuses(403, "forbidden", "delete")
	bob.tus("DELETE", "/uploads/"+shared, "").refuses(403, "forbidden", "delete")
	bob.patch(shared, 6, "").refuses(403, "forbidden", "write")

	c.failOnce("authorise")
	bob.get("/objects/"+shared).refuses(503, "store_unavailable")
	readable.Store("")
	bob.hides(shared)
}

func Test004f_OnlyAPublicClassSkipsTheSubjectCheck(t *testing.T) {
	c := onLoopback(t)
	images, nobody := c.in("images"), c.in("images").as("")
	id := images.store(png)
	for method, body := range map[string]string{"GET": png, "HEAD": ""} {
		a := nobody.do(method, "/public/"+id, "").is(200).has("Content-Type", "image/png", "Cache-Control", "public, max-age=3600",
			"Content-Disposition", `inline; filename="a"; filename*=UTF-8''a`, "Cross-Origin-Resource-Policy", "cross-origin")
		assert.Equal(t, body, a.Body)
	}
	nobody.get("/objects/" + id).is(404)
	nobody.do("DELETE", "/public/"+id, "").is(405)

	for _, private := range []client{c, c.in("documents")} {
		secret := private.store(png)
		private.get("/public/" + secret).is(404)
		nobody.get("/public/" + secret).is(404)
	}
	for pattern := range c.service.PublicRoutes() {
		assert.Regexp(t, `^GET /v1/files/(\w+/links/\{token\}|(images|previews)/public/\{id\})$`, pattern)
	}
	images.do("DELETE", "/objects/"+id, "").is(204)
	nobody.get("/public/"+id).is(404).has("Cache-Control", "no-store")
}

func Test004f_APublicObjectLastsForItsRetention(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		previews, images := c.in("previews"), c.in("images")
		brief, lasting := previews.store(png), images.store(png)
		pass(9 * time.Minute)
		previews.as("").get("/public/"+brief).is(200).has("Cache-Control", "public, max-age=60")
		pass(time.Minute)
		previews.hides(brief)
		pass(48 * time.Hour)
		images.as("").get("/public/" + lasting).is(200)
		assert.Len(t, c.blobs(), 1)
	})
}
