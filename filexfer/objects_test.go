package filexfer_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pages follows the cursors from the first page, and calls between after each.
func (c client) pages(limit string, between func(page)) (ids []string) {
	for cursor := new(""); cursor != nil; {
		p := parse[page](c.get("/objects?limit=" + limit + "&cursor=" + *cursor).is(200))
		for _, object := range p.Objects {
			ids = append(ids, object.ID)
		}
		between(p)
		cursor = p.Next
	}
	return ids
}

func TestAListingIsNewestFirstWhateverChangesBetweenItsPages(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		assert.JSONEq(t, `{"objects": [], "next_cursor": null}`, c.get("/objects").is(200).Body)
		var ids []string
		for range 6 {
			ids = slices.Insert(ids, 0, c.store("x"))
			c.as("bob").store("x")
			pass(time.Second)
		}
		c.create(1)
		c.in("images").store(png)
		assert.Len(t, c.as("service").pages("5", func(page) {}), 12)
		assert.Equal(t, ids, c.pages("2", func(p page) {
			require.Len(t, p.Objects, 2)
			c.store("newer")
			c.do("DELETE", "/objects/"+p.Objects[1].ID, "").is(204)
		}))
	})
}

func TestObjectsOfOneInstantAreEachListedOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		ids := []string{c.store(), c.store(), c.store()}
		assert.ElementsMatch(t, ids, c.pages("1", func(page) {}))
	})
}

func Test004a_AnothersCursorShowsNothingOfTheirs(t *testing.T) {
	c := onLoopback(t)
	c.store()
	c.store()
	cursor := *parse[page](c.get("/objects?limit=1")).Next
	for _, stranger := range []string{"bob", "service-q"} {
		assert.Empty(t, parse[page](c.as(stranger).get("/objects?cursor="+cursor).is(200)).Objects)
	}
}

func TestABadListingIsRefused(t *testing.T) {
	c := onLoopback(t)
	c.get("/objects?limit=1000").is(200)
	for cause, values := range map[string][]string{"limit": {"0", "-1", "1001", "ten", "1;"}, "cursor": {"x", "1-a", "-", "%zz", "a;b"}} {
		for _, value := range values {
			c.get("/objects?"+cause+"="+value).refuses(400, "bad_upload_request", cause)
		}
	}
}

func TestDeletingAnObjectFreesItsBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		c.do("DELETE", "/objects/"+c.create(1), "").refuses(404, "not_found")
		id := c.store("a", "b")
		for range 2 {
			c.do("DELETE", "/objects/"+id, "").is(204)
		}
		c.hides(id)

		c = c.in("scanned")
		release := c.hold("scan")
		id = c.store(pdf)
		c.do("DELETE", "/objects/"+id, "").is(204)
		release()
		synctest.Wait()
		c.hides(id)
		assert.Empty(t, c.blobs())
	})
}
