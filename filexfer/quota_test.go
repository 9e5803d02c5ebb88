package filexfer_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

const overQuota = "storage_quota_exceeded"

// plan is the limit of the project p. Others have none.
type plan struct{ atomic.Int64 }

func planOf(limit int64) *plan {
	p := new(plan)
	p.Store(limit)
	return p
}

func (p *plan) applies(s *site) {
	s.StorageLimit = func(_ context.Context, project string) (int64, error) {
		if project != "p" {
			return -1, nil
		}
		return p.Load(), s.reach("limit")
	}
}

func roomy(s *site) { s.Classes[0].MaxSize = 1 << 30 }

func (c client) stored() int {
	c.t.Helper()
	total, err := c.service.Stored(c.t.Context(), callers[c.caller].Project)
	require.NoError(c.t, err)
	return int(total)
}

func (c client) holds(want int) { c.t.Helper(); assert.Equal(c.t, want, c.stored()) }

func TestEveryRouteIsHeldToTheLimit(t *testing.T) {
	c := onLoopback(t, planOf(int64(len(png))+10).applies)
	kept := c.in("images").store(png)
	c.byEachRoute("eleven byte", nil, func(_ *testing.T, c client, last answer) {
		last.refuses(413, overQuota, fmt.Sprintf("limit of %d bytes", len(png)+10), fmt.Sprintf("%d are used", len(png))).has("Retry-After", "")
		c.holds(len(png))
		assert.Len(c.t, c.blobs(), 1)
	})
	c.byEachRoute("ten bytes!", nil, func(_ *testing.T, c client, last answer) {
		c.serves(last.is(201, 204).id(), "ten bytes!")
		c.holds(len(png) + 10)
		c.do("DELETE", "/objects/"+last.id(), "").is(204)
	})
	c.in("images").serves(kept, png)
	c.as("ann-in-q").store("another project has no limit")
	c.holds(len(png))
	assert.Contains(t, c.get("/contract").Body, overQuota)
}

func TestALimitOfZeroIsNoStorageAndANegativeOneIsNoLimit(t *testing.T) {
	limit := planOf(0)
	c := onLoopback(t, limit.applies)
	c.do("POST", "/objects", "a").refuses(413, overQuota, "limit of 0 bytes")
	limit.Store(-1)
	c.byEachRoute("a", nil, func(_ *testing.T, _ client, last answer) { last.is(201, 204) })
	c.holds(6)
}

func TestALimitThatCannotBeReadIsAPassingFault(t *testing.T) {
	c := onLoopback(t, planOf(100).applies)
	reserved, deferred := c.create(3), c.create(-1)
	mend := c.fail("limit")
	c.byEachRoute("abc", nil, func(_ *testing.T, _ client, last answer) { last.refuses(503, "store_unavailable") })
	c.patch(deferred, 0, "abc", "Transfer-Encoding", "chunked").refuses(503, "store_unavailable")
	c.patch(reserved, 0, "abc").is(204)
	c.holds(3)
	mend()
	c.patch(deferred, 0, "abc", "Transfer-Encoding", "chunked").is(204).at(3)
}

func TestARefusalLeavesWhatWasConfirmed(t *testing.T) {
	limit := planOf(5)
	c := onLoopback(t, limit.applies)
	id := c.create(-1)
	c.patch(id, 0, "abc").is(204)
	for _, header := range [][]string{nil, {"Transfer-Encoding", "chunked"}, {"Upload-Length", "6"}, {"Upload-Checksum", checksum("def"), "Transfer-Encoding", "chunked"}} {
		c.patch(id, 3, "def", header...).refuses(413, overQuota, "3 are used")
		c.head(id).is(200).at(3).has("Upload-Defer-Length", "1")
		c.holds(3)
		assert.Len(t, c.blobs(), 1)
	}
	limit.Store(6)
	c.patch(id, 3, "def", "Upload-Length", "6").is(204)
	c.serves(id, "abcdef")
}

func TestALoweredLimitStopsOnlyGrowth(t *testing.T) {
	limit := planOf(100)
	c := onLoopback(t, limit.applies)
	keyed := func() answer { return c.tus("POST", "/uploads", "", "Upload-Length", "6", "Idempotency-Key", "k") }
	object, reserved, deferred := c.store("whole"), keyed().is(201).id(), c.create(-1)
	c.patch(deferred, 0, "abc").is(204)

	limit.Store(1)
	assert.Equal(t, reserved, keyed().is(201).id())
	c.patch(reserved, 0, "abc").is(204)
	c.patch(reserved, 3, "def", "Transfer-Encoding", "chunked").is(204)
	c.patch(deferred, 3, "d").refuses(413, overQuota, "limit of 1 bytes", "14 are used")
	c.patch(deferred, 3, "", "Upload-Length", "3").is(204)
	c.do("DELETE", "/objects/"+object, "").is(204)
	c.serves(reserved, "abcdef")
	c.serves(deferred, "abc")
	c.holds(9)
}

func TestARefusedCreationDoesNotUseItsKeyUp(t *testing.T) {
	c := onLoopback(t, planOf(5).applies)
	c.tus("POST", "/uploads", "", "Upload-Length", "6", "Idempotency-Key", "k").refuses(413, overQuota)
	c.tus("POST", "/uploads", "", "Upload-Length", "5", "Idempotency-Key", "k").is(201)
}

func TestEveryEndGivesStorageBackOnce(t *testing.T) {
	inBubble(t, func(_ *testing.T, c client) {
		c.store("kept")
		twice := func(method, target string) { c.tus(method, target, "").is(204); c.tus(method, target, "").is(204) }
		for name, end := range map[string]func(c client){
			"aborted":   func(c client) { id := c.create(9); c.holds(13); twice("DELETE", "/uploads/"+id) },
			"deleted":   func(c client) { id := c.store("abc"); c.holds(7); twice("DELETE", "/objects/"+id) },
			"rejected":  func(c client) { c.patch(c.create(len(unwanted)), 0, unwanted).is(422) },
			"scanned":   func(c client) { c.in("scanned").store(infected); pass(time.Second) },
			"one-shot":  func(c client) { c.do("POST", "/objects", unwanted).is(422) },
			"expired":   func(c client) { c.create(9); c.holds(13); pass(uploadTTL + time.Minute) },
			"retention": func(c client) { c.in("previews").store(png); c.holds(4 + len(png)); pass(11 * time.Minute) },
			"cut": func(c client) {
				w := c.begin("POST", "/objects", 50)
				pass(time.Second)
				c.holds(54)
				w.Close()
				pass(time.Second)
			},
		} {
			end(c)
			assert.Equal(c.t, 4, c.stored(), name)
		}
		pass(48 * time.Hour)
		c.holds(4)
	}, planOf(100).applies)
}

func TestRacingUploadsOnTwoInstancesCannotOvershoot(t *testing.T) {
	for name, header := range map[string][]string{"known length": nil, "unknown length": {"Transfer-Encoding", "chunked"}} {
		t.Run(name, func(t *testing.T) {
			limit := planOf(35)
			a := onLoopback(t, limit.applies)
			instances := []client{a, onLoopback(t, sharing(a), limit.applies)}
			a.gather("put record", 8)
			var made int
			for _, answer := range together(8, func(i int) answer { return instances[i%2].do("POST", "/objects", "ten bytes!", header...) }) {
				if answer.is(201, 413).Status == 201 {
					made++
				}
			}
			assert.Equal(t, 3, made)
			a.holds(30)
			assert.Len(t, a.blobs(), 3)
		})
	}
}

// meteredBlobs counts all that is written, kept or not.
type meteredBlobs struct {
	filexfer.BlobStore
	written *atomic.Int64
}

func (b meteredBlobs) Write(p []byte) (int, error) { b.written.Add(int64(len(p))); return len(p), nil }

func (b meteredBlobs) Put(ctx context.Context, key string, content io.Reader) error {
	return b.BlobStore.Put(ctx, key, io.TeeReader(content, b))
}

func TestABodyOfUnknownLengthIsNotWrittenPastTheLimit(t *testing.T) {
	const limit = 3<<20 + 5
	var written atomic.Int64
	c := onLoopback(t, roomy, planOf(limit).applies, func(s *site) { s.Blobs = meteredBlobs{s.Blobs, &written} })
	w := c.begin("POST", "/objects", -1)
	go func() {
		for range 256 {
			if _, err := fmt.Fprintf(w, "10000\r\n%s\r\n", strings.Repeat("x", 64<<10)); err != nil {
				return
			}
		}
		fmt.Fprint(w, "0\r\n\r\n")
	}()
	w.answer().refuses(413, overQuota)
	assert.LessOrEqual(t, written.Load(), int64(limit))
	c.holds(0)
	assert.Empty(t, c.blobs())

	c.do("POST", "/objects", strings.Repeat("x", limit), "Transfer-Encoding", "chunked").is(201)
	c.holds(limit)
}

func TestAWriterReservesAheadOnlyWhileItWrites(t *testing.T) {
	const size = 8 << 20
	inBubble(t, func(t *testing.T, c client) {
		id := c.create(-1)
		var puts atomic.Int64
		c.on("put record", func() error { puts.Add(1); return nil })
		w := c.begin("PATCH", "/uploads/"+id, -1, patching(0)...)
		fmt.Fprintf(w, "%x\r\n%s\r\n", size, strings.Repeat("x", size))
		pass(time.Second)
		assert.Greater(t, c.stored(), size)
		assert.LessOrEqual(t, c.stored(), 2*size)
		assert.Less(t, puts.Load(), int64(8), "there are 32 blocks")

		c.head(id).is(200).at(size)
		c.holds(size)
	}, roomy, planOf(1<<30).applies)
}

func TestAWriterThatLosesTheRoomAheadStillGetsWhatItNeeds(t *testing.T) {
	const size, limit = 256<<10 + 1, 8 << 20
	c := onLoopback(t, roomy, planOf(limit).applies)
	id := c.create(-1)
	var puts atomic.Int64
	c.on("put record", func() error {
		if puts.Add(1) == 2 { // The first takes the epoch.
			c.create(limit - size)
		}
		return nil
	})
	c.patch(id, 0, strings.Repeat("x", size), "Transfer-Encoding", "chunked").is(204).at(size)
	c.holds(limit)
}

// A dropped connection to a database or a billing service gives an error that wraps io.EOF.
func Test003f_AFaultThatWrapsEOFIsNotTheEndOfTheFile(t *testing.T) {
	content := strings.Repeat("x", 768<<10)
	for _, point := range []string{"limit", "put record"} {
		for name, send := range map[string]func(c client) answer{
			"raw":  func(c client) answer { return c.do("POST", "/objects", content, "Transfer-Encoding", "chunked") },
			"form": func(c client) answer { return c.submit(file("a", content)) },
			"PATCH": func(c client) answer {
				return c.patch(c.create(-1), 0, content, "Transfer-Encoding", "chunked")
			},
		} {
			t.Run(point+", "+name, func(t *testing.T) {
				inBubble(t, func(t *testing.T, c client) {
					c.on(point, func() error {
						if c.service.Stats().BytesReceived < int64(len(content)) {
							return nil
						}
						c.hooks.Delete(point)
						return fmt.Errorf("read the answer: %w", io.EOF)
					})
					send(c).refuses(503, "store_unavailable")
					assert.Empty(t, c.list())
					c.holds(0)
				}, planOf(1<<30).applies)
			})
		}
	}
}

func TestEachFileCountsForAtLeastMinReserved(t *testing.T) {
	c := onLoopback(t, planOf(25).applies, func(s *site) { s.MinFileCharge = 10 })
	large := c.store("twelve ", "bytes")
	for _, content := range []string{"", "a"} {
		c.byEachRoute(content, nil, func(_ *testing.T, c client, last answer) {
			c.serves(last.is(201, 204).id(), content)
			c.holds(22)
			c.do("POST", "/objects", "").refuses(413, overQuota)
			c.tus("POST", "/uploads", "", "Upload-Defer-Length", "1", "Idempotency-Key", "k").refuses(413, overQuota)
			c.do("DELETE", "/objects/"+last.id(), "").is(204)
		})
	}
	deferred := c.create(-1)
	c.patch(deferred, 0, "fourteen bytes", "Transfer-Encoding", "chunked").refuses(413, overQuota)
	c.patch(deferred, 0, "thirteen byte", "Transfer-Encoding", "chunked").is(204)
	c.do("DELETE", "/objects/"+large, "").is(204)
	c.holds(13)
}
