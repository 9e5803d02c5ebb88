package filexfer_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

func Test003a_ARepeatedPatchGets409AndTheTrueOffset(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	c.patch(id, 0, "abc").is(204).at(3)
	c.patch(id, 0, "abc").refuses(409, "wrong_offset", "offset 3").at(3)
	c.patch(id, 3, "def").is(204).at(6)
	c.patch(id, 3, "xyz").refuses(409, "wrong_offset", "offset 6").at(6)
	c.serves(id, "abcdef")
	assert.Len(t, c.blobs(), 2)
}

func Test003a_ARepeatedFinishReturnsTheSameObject(t *testing.T) {
	c := onLoopback(t)
	id := c.create(-1)
	c.patch(id, 0, "abc").is(204)
	for range 3 {
		c.patch(id, 3, "", "Upload-Length", "3").is(204).at(3)
	}
	c.patch(id, 3, "d").is(413)
	c.patch(id, 3, "d", "Transfer-Encoding", "chunked").is(413)
	c.serves(id, "abc")
	assert.Len(t, c.list(), 1)
	assert.Len(t, c.blobs(), 1)
}

func Test003b_ABadChunkLeavesTheOffsetAndTheBytes(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	c.patch(id, 0, "abc").is(204)
	confirmed := c.blobs()
	for _, tt := range []struct {
		body        string
		header      []string // In place of a sound one's. A value of "-" leaves it out.
		status      int
		code, cause string
	}{
		{"de", []string{"Upload-Offset", "4"}, 409, "wrong_offset", "offset 3"},
		{"de", []string{"Upload-Offset", "99999999999999999999"}, 409, "wrong_offset", "offset 3"},
		{"def", []string{"Upload-Offset", "-"}, 400, "bad_upload_request", "Upload-Offset"},
		{"def", []string{"Upload-Offset", "-3"}, 400, "bad_upload_request", "Upload-Offset"},
		{"def", []string{"Upload-Offset", "+3"}, 400, "bad_upload_request", "Upload-Offset"},
		{"def", []string{"Upload-Offset", "3", "Upload-Offset", "0"}, 400, "bad_upload_request", "Upload-Offset"},
		{"def", []string{"Upload-Length", "7"}, 400, "bad_upload_request", "length is 6"},
		{"defg", nil, 413, "file_too_large", "6 bytes"},
		{"defg", []string{"Transfer-Encoding", "chunked"}, 413, "file_too_large", "6 bytes"},
		{"def", []string{"Upload-Checksum", checksum("xyz")}, 460, "checksum_mismatch", "Upload-Checksum"},
		{"def", []string{"Upload-Checksum", "sha1 Kq5sNclPz7QV2+lfQIuc6R7oRu0="}, 460, "checksum_mismatch", "Upload-Checksum"},
		{"def", []string{"Upload-Checksum", "md5 AAAAAAAAAAAAAAAAAAAAAA=="}, 400, "bad_upload_request", "sha1 or sha256"},
		{"def", []string{"Upload-Checksum", "sha256 " + digest("def")}, 400, "bad_upload_request", "base64"},
		{"def", []string{"Upload-Checksum", "sha256"}, 400, "bad_upload_request", "base64"},
		{"def", []string{"Content-Type", "application/octet-stream"}, 415, "bad_content_type", chunkType},
		{"", []string{"Content-Type", "-"}, 415, "bad_content_type", chunkType},
		{"def", []string{"Content-Encoding", "gzip"}, 415, "bad_content_type", "Content-Encoding"},
		{"def", []string{"Content-Encoding", "identity", "Content-Encoding", "gzip"}, 415, "bad_content_type", "Content-Encoding"},
		{"def", []string{"Tus-Resumable", "0.2.2"}, 412, "tus_version", "1.0.0"},
	} {
		c.run(fmt.Sprint(tt.body, tt.header), func(t *testing.T, c client) {
			c.do("PATCH", "/uploads/"+id, tt.body, replacing(patching(3), tt.header)...).refuses(tt.status, tt.code, tt.cause)
			c.head(id).is(200).at(3).has("Upload-Length", "6")
			assert.Equal(t, confirmed, c.blobs())
		})
	}
	c.patch(id, 3, "def", "Upload-Checksum", checksum("def")).is(204)
	c.serves(id, "abcdef")
}

func replacing(sound, changes []string) (header []string) {
	for pair := range slices.Chunk(sound, 2) {
		if !slices.Contains(changes, pair[0]) {
			header = append(header, pair...)
		}
	}
	for pair := range slices.Chunk(changes, 2) {
		if pair[1] != "-" {
			header = append(header, pair...)
		}
	}
	return header
}

func Test003b_AFullDiskIs507AndKeepsWhatWasConfirmed(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	c.patch(id, 0, "abc").is(204)
	confirmed := c.blobs()
	c.on("blob written", func() error {
		return fmt.Errorf("%w: %w", filexfer.ErrFull, &fs.PathError{Op: "write", Path: c.dir, Err: syscall.ENOSPC})
	})
	full := func(t *testing.T, c client, last answer) {
		last.refuses(507, "storage_full", "no room")
		assert.NotContains(t, fmt.Sprint(last.Answer), c.dir)
		assert.Equal(t, confirmed, c.blobs())
	}
	full(t, c, c.patch(id, 3, "def"))
	c.byEachRoute("x", nil, full)
	c.head(id).is(200).at(3)

	c.hooks.Delete("blob written")
	c.patch(id, 3, "def").is(204)
	c.serves(id, "abcdef")
}

func Test003c_OfRacingWritersOneWins(t *testing.T) {
	const writers = 6
	chunk := func(i int) string { return strings.Repeat(fmt.Sprint(i), 100) }
	for name, header := range map[string]func(i int) []string{
		"offsets":   func(int) []string { return nil },
		"checksums": func(i int) []string { return []string{"Upload-Checksum", checksum(chunk(i))} },
	} {
		// They meet when each has read the record, or when each has written its bytes.
		for _, point := range []string{"record read", "blob written"} {
			t.Run(name+", "+point, func(t *testing.T) {
				inBubble(t, func(t *testing.T, c client) {
					id := c.create(101)
					c.gather(point, writers)
					var won []string
					for i, a := range together(writers, func(i int) answer {
						if point == "blob written" {
							time.Sleep(time.Duration(i) * time.Millisecond) // So that none is cut before its body is in.
						}
						return c.patch(id, 0, chunk(i), header(i)...)
					}) {
						if a.is(204, 409).Status == 204 {
							won = append(won, chunk(i))
						}
					}
					require.Len(t, won, 1)
					c.patch(id, 100, "!").is(204)
					c.serves(id, won[0]+"!")
					assert.Len(t, c.blobs(), 2)
				})
			})
		}
	}
}

func Test003d_AnEndedUploadAnswersForADayAndIsThenCleanedUp(t *testing.T) {
	for _, tt := range []struct {
		state, availability, cause string
		end                        func(c client, id string)
	}{
		{"expired", "none", "expired", func(client, string) { pass(uploadTTL) }},
		{"aborted", "none", "aborted", func(c client, id string) { c.tus("DELETE", "/uploads/"+id, "").is(204) }},
		{"aborted", "rejected", "UNWANTED", func(c client, id string) { c.patch(id, 1, "UNWANTED").is(422) }},
		{"completed", "none", "deleted", func(c client, id string) {
			c.patch(id, 1, "12345678").is(204)
			c.do("DELETE", "/objects/"+id, "").is(204)
		}},
	} {
		inBubble(t, func(t *testing.T, c client) {
			id := c.create(9)
			c.patch(id, 0, "x").is(204)
			c.stands(id, "active", "none")
			tt.end(c, id)
			for _, wait := range []time.Duration{0, 24*time.Hour - time.Second} {
				pass(wait)
				c.stands(id, tt.state, tt.availability)
				c.head(id).is(410).has("Upload-Offset", "")
				c.patch(id, 1, "y").refuses(410, "upload_ended", tt.cause)
				c.hides(id)
			}
			assert.Empty(t, c.blobs())
			pass(2 * time.Minute)
			c.get("/uploads/"+id).refuses(404, "not_found")
		})
	}
}

func Test003d_AnUploadExpiresOnTimeAndAnObjectDoesNot(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		open, object, end := c.create(2), c.store("x"), time.Now().Add(uploadTTL).UTC()
		assert.Equal(t, end, c.view(open).ExpiresAt)
		pass(uploadTTL - time.Second)
		c.patch(open, 0, "x").is(204).has("Upload-Expires", end.Format("Mon, 02 Jan 2006 15:04:05 GMT"))
		late := c.begin("PATCH", "/uploads/"+open, 1, patching(1)...)
		pass(time.Second)
		c.stands(open, "expired", "none")
		fmt.Fprint(late, "y")
		late.answer().refuses(410, "upload_ended", "expired")

		pass(48 * time.Hour)
		c.head(object).is(200).at(1).has("Upload-Expires", "")
		c.serves(object, "x")
	}, func(s *site) { s.SweepEvery = 7 * time.Hour })
}

func Test003e_HeadGivesTheDurableOffsetAfterABreak(t *testing.T) {
	const content = "abcdefghi"
	cut := func(c client, id string, header ...string) {
		w := c.begin("PATCH", "/uploads/"+id, 5, append(patching(3), header...)...)
		fmt.Fprint(w, "de")
		w.Close()
	}
	failing := func(point string) func(client, string) {
		return func(c client, id string) { c.failOnce(point); c.patch(id, 3, "def").is(503) }
	}
	for _, tt := range []struct {
		name    string
		breakIt func(c client, id string)
		offset  int
	}{
		{"the connection, in a plain chunk", func(c client, id string) { cut(c, id) }, 5},
		{"the connection, in a checksummed chunk", func(c client, id string) { cut(c, id, "Upload-Checksum", checksum("defgh")) }, 3},
		{"the disk", failing("blob written"), 3},
		{"before the commit", failing("before commit"), 3},
		{"after the commit", failing("after commit"), 6},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inBubble(t, func(_ *testing.T, c client) {
				id := c.create(len(content))
				c.patch(id, 0, "abc").is(204)
				tt.breakIt(c, id)
				synctest.Wait()
				c.head(id).is(200).at(tt.offset)
				c.patch(id, tt.offset, content[tt.offset:]).is(204)
				c.serves(id, content)
			})
		})
	}
}

func Test003e_AHeadOrAPatchTakesOverFromAStalledPatch(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		id, start := c.create(9), time.Now()
		stall := func(offset int, sent string) wire {
			w := c.begin("PATCH", "/uploads/"+id, 9-offset, patching(offset)...)
			fmt.Fprint(w, sent)
			synctest.Wait()
			return w
		}
		first := stall(0, "ab")
		c.stands(id, "active", "none")
		c.as("bob").head(id).is(404)
		fmt.Fprint(first, "c") // Neither has disturbed it.
		c.head(id).is(200).at(3)
		first.answer().refuses(409, "superseded").at(3)

		second := stall(3, "XY")
		c.patch(id, 3, "def").is(204).at(6)
		second.answer().refuses(409, "superseded")
		assert.LessOrEqual(t, time.Since(start), 2*time.Second, "on the bubble's clock")
		c.patch(id, 6, "ghi").is(204)
		c.serves(id, "abcdefghi")
	})
}

func Test003e_AnotherInstanceTakesAnUploadOver(t *testing.T) {
	first := onLoopback(t)
	second, id := onLoopback(t, sharing(first)), first.create(6)
	first.patch(id, 0, "abc").is(204)
	writing := make(chan struct{})
	first.on("record put", func() error { first.hooks.Delete("record put"); close(writing); return nil })
	stalled := first.begin("PATCH", "/uploads/"+id, 2, patching(3)...)
	<-writing

	second.head(id).is(200).at(3)
	fmt.Fprint(stalled, "XY")
	stalled.answer().refuses(409, "superseded").at(3)
	second.patch(id, 3, "def").is(204)
	first.serves(id, "abcdef")
}

func Test003e_AHeadFromOneWhoMayOnlyReadDisturbsNoWriter(t *testing.T) {
	inBubble(t, func(_ *testing.T, c client) {
		id := c.create(6)
		w := c.begin("PATCH", "/uploads/"+id, 6, patching(0)...)
		fmt.Fprint(w, "abc")
		synctest.Wait()
		c.as("bob").head(id).is(200).at(0)
		fmt.Fprint(w, "def")
		w.answer().is(204).at(6)
	}, authorising(func(ctx context.Context, a filexfer.Access) error {
		if a.Action == filexfer.Read {
			return nil
		}
		return filexfer.OwnersOnly(ctx, a)
	}))
}

func Test003f_AFailedOneShotLeavesNothingAndItsRetryGetsANewID(t *testing.T) {
	failing := func(point string) func(client) {
		return func(c client) { c.failOnce(point); c.do("POST", "/objects", png).is(503) }
	}
	cut := func(sent string, header ...string) func(client) {
		return func(c client) {
			w := c.begin("POST", "/objects", 1000, header...)
			fmt.Fprint(w, sent)
			w.Close()
		}
	}
	for name, fail := range map[string]func(client){
		"type":          func(c client) { c.do("POST", "/objects", html).is(415) },
		"check":         func(c client) { c.do("POST", "/objects", png+"UNWANTED").is(422) },
		"checksum":      func(c client) { c.do("POST", "/objects", png, "Upload-Checksum", checksum("x")).is(460) },
		"cut":           cut(png),
		"cut form":      cut(file("a", png)+"--"+boundary+"\r\n", "Content-Type", formType),
		"check error":   failing("check"),
		"disk":          failing("blob written"),
		"before commit": failing("before commit"),
		"after commit":  failing("after commit"),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, c client) {
				c = c.in("images")
				records := func() []filexfer.Record {
					all, err := c.Records.Due(t.Context(), time.Now().AddDate(1, 0, 0), 10)
					require.NoError(t, err)
					return all
				}
				var failed []filexfer.Record
				c.on("record put", func() error { c.hooks.Delete("record put"); failed = records(); return nil })
				fail(c)
				synctest.Wait()
				require.Len(t, failed, 1)
				assert.Empty(t, records())
				assert.Empty(t, c.blobs())
				assert.Empty(t, c.list())

				id := c.do("POST", "/objects", png).is(201).id()
				assert.NotEqual(t, failed[0].ID, id)
				c.serves(id, png)
			})
		})
	}
}
