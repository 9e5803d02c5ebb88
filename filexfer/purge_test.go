package filexfer_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

// closing lets a test close the project p.
type closing struct{ atomic.Bool }

func (c *closing) applies(s *site) {
	s.ProjectClosed = func(_ context.Context, project string) (bool, error) {
		return project == "p" && c.Load(), s.reach("closed")
	}
}

func (c client) linkTo(id string) string {
	return parse[struct{ URL string }](c.do("POST", "/objects/"+id+"/links", "").is(201)).URL
}

func (c client) purge() error { return c.service.Purge(c.t.Context(), "p") }

// isPurged checks that p has nothing left, and that just so many blobs of others are.
func (c client) isPurged(others int) {
	c.t.Helper()
	left, err := c.Records.OfProject(c.t.Context(), "p", "", 9)
	require.NoError(c.t, err)
	assert.Empty(c.t, left)
	assert.Len(c.t, c.blobs(), others)
	c.holds(0)
}

func TestPurgeRemovesAllOfOneProject(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		old := c.store("old")
		pass(25 * time.Hour)
		image, open, aborted := c.in("images").store(png), c.create(6), c.create(1)
		c.patch(open, 0, "abc").is(204)
		c.tus("DELETE", "/uploads/"+aborted, "").is(204)
		c.tus("POST", "/uploads", "", "Upload-Length", "1", "Idempotency-Key", "k").is(201)
		c.as("bob").in("documents").store(pdf[:9], pdf[9:])
		link := c.linkTo(old)
		for range 120 { // Over a page of records.
			c.linkTo(old)
		}
		q := c.as("ann-in-q")
		theirs := q.store("theirs")
		theirLink := q.linkTo(theirs)

		// The instance that purges knows none of these classes.
		other := newSite(t, []func(*site){sharing(c), func(s *site) { s.Classes = s.Classes[2:3] }})
		for range 2 {
			require.NoError(t, other.service.Purge(t.Context(), "p"))
			c.isPurged(1)
		}
		c.hides(old)
		c.in("images").hides(image)
		c.get(link).is(404)
		c.head(open).is(404)
		c.get("/uploads/" + aborted).is(404)
		q.serves(theirs, "theirs")
		q.get(theirLink).is(200)
		q.holds(6)

		pass(25 * time.Hour)
		nameless, err := c.Records.OfProject(t.Context(), "", "", 9)
		require.NoError(t, err)
		assert.Len(t, nameless, 1, "only the store's own record")
	})
}

func TestPurgeNeedsAProject(t *testing.T) {
	assert.ErrorContains(t, onLoopback(t).service.Purge(t.Context(), ""), "name the project")
}

func TestPurgeRemovesADamagedRecord(t *testing.T) {
	c := onLoopback(t)
	r, err := c.Records.Get(t.Context(), c.store("abc"))
	require.NoError(t, err)
	r.Version, r.Data = r.Version+1, "{"
	require.NoError(t, c.Records.Put(t.Context(), r))
	require.NoError(t, c.purge())
	c.isPurged(0)
}

// undeletable fails each Delete at the point "delete blob".
type undeletable struct {
	filexfer.BlobStore
	site *site
}

func (b undeletable) Delete(ctx context.Context, key string) error {
	if err := b.site.reach("delete blob"); err != nil {
		return err
	}
	return b.BlobStore.Delete(ctx, key)
}

func TestPurgeGoesOnPastAFaultAndCanBeResumed(t *testing.T) {
	for _, point := range []string{"put record", "record put", "delete blob"} {
		for nth := range 4 {
			t.Run(fmt.Sprint(point, nth), func(t *testing.T) {
				c := onLoopback(t, func(s *site) { s.Blobs = undeletable{s.Blobs, s} })
				c.store("a", "b")
				c.store("c", "d")
				calls := -1
				c.on(point, func() error {
					if calls++; calls == nth {
						return errDown
					}
					return nil
				})
				require.ErrorIs(t, c.purge(), errDown)
				assert.LessOrEqual(t, len(c.blobs()), 2, "the other object has gone")
				require.NoError(t, c.purge())
				c.isPurged(0)
			})
		}
	}
}

func TestPurgeStartsAgainOnARecordThatChanges(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	c.on("put record", func() error {
		c.hooks.Delete("put record")
		c.patch(id, 0, "abc").is(204)
		return nil
	})
	require.NoError(t, c.purge())
	c.isPurged(0)
}

func TestPurgeFencesWriters(t *testing.T) {
	for _, where := range []string{"here", "elsewhere"} {
		t.Run(where, func(t *testing.T) {
			inBubble(t, func(t *testing.T, c client) {
				purger := c.service
				if where == "elsewhere" {
					purger = newSite(t, []func(*site){sharing(c)}).service
				}
				writers := []wire{c.begin("PATCH", "/uploads/"+c.create(6), 6, patching(0)...), c.begin("POST", "/objects", 6)}
				pass(time.Second)
				require.NoError(t, purger.Purge(t.Context(), "p"))
				for _, w := range writers {
					if where == "elsewhere" {
						w.bring(t, "abcdef")
					}
					w.answer().is(410)
				}
				c.isPurged(0)
			})
		})
	}
}

func TestWhatAFencedWriterLeavesAfterAPurgeIsSwept(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		w := c.begin("PATCH", "/uploads/"+c.create(3), 3, patching(0)...)
		pass(time.Second)
		require.NoError(t, newSite(t, []func(*site){sharing(c)}).service.Purge(t.Context(), "p"))
		c.failOnce("before commit") // So the writer cannot know that its blob is unwanted.
		w.bring(t, "abc")
		w.answer().is(503)
		require.Len(t, c.blobs(), 1)
		pass(2 * time.Minute)
		c.isPurged(0)
	})
}

func TestAClosedProjectServesNoVisitor(t *testing.T) {
	var closed closing
	c := onLoopback(t, closed.applies).in("images")
	id, theirs := c.store(png), c.as("ann-in-q").store(png)
	ways := []string{"/public/" + id, c.linkTo(id)}
	each := func(status int) {
		for _, way := range ways {
			a := c.as("").get(way).is(status)
			assert.Equal(t, status == 200, strings.Contains(a.Body, "PNG"))
		}
	}
	each(200)
	mend := c.fail("closed")
	each(503)
	mend()
	closed.Store(true)
	each(404)
	c.as("").get("/public/" + theirs).is(200)
}

func TestACreationThatAPurgeOvertakesLeavesNothing(t *testing.T) {
	for name, header := range map[string][]string{
		"/objects": nil, "/uploads": {"Upload-Length", "3"}, "/uploads/": {"Upload-Length", "3", "Idempotency-Key", "k"},
	} {
		var closed closing
		c := onLoopback(t, closed.applies)
		c.on("put record", func() error {
			c.hooks.Delete("put record")
			closed.Store(true)
			return c.purge()
		})
		c.tus("POST", strings.TrimSuffix(name, "/"), "abc", append(header, "Content-Type", chunkType)...).refuses(403, "forbidden")
		c.holds(0)
		assert.Empty(t, c.blobs())
	}
}

func TestARepeatedCreationInAClosedProjectDeletesNothing(t *testing.T) {
	var closed closing
	c := onLoopback(t, closed.applies)
	create := func() answer {
		return c.tus("POST", "/uploads", "abc", "Upload-Length", "3", "Idempotency-Key", "k", "Content-Type", chunkType)
	}
	id := create().is(201).id()
	closed.Store(true)
	create().is(403)
	c.serves(id, "abc")
}
