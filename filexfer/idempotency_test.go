package filexfer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func (c client) createOnce(body string, changes ...string) answer {
	c.t.Helper()
	return c.tus("POST", "/uploads", body, replacing([]string{
		"Idempotency-Key", "k", "Upload-Length", "6", "Content-Type", chunkType, "Upload-Metadata", meta("filename", "a", "folder", "x"),
	}, changes)...)
}

func Test003a_AKeyIsScopedToProjectActorAndClass(t *testing.T) {
	c := onLoopback(t)
	ids := map[string]bool{c.createOnce("", "Idempotency-Key", "other").is(201).id(): true}
	for _, c := range []client{c, c.as("bob"), c.as("namesake"), c.as("ann-in-q"), c.in("documents")} {
		id := c.createOnce("").is(201).id()
		assert.Equal(t, id, c.createOnce("").is(201).id())
		ids[id] = true
	}
	assert.Len(t, ids, 6)
}

func Test003a_AKeyWithOtherParametersIs409(t *testing.T) {
	c := onLoopback(t)
	id := c.createOnce("").is(201).id()
	for _, changes := range [][]string{
		{"Upload-Length", "7"},
		{"Upload-Length", "-", "Upload-Defer-Length", "1"},
		{"Upload-Metadata", meta("filename", "b", "folder", "x")},
		{"Upload-Metadata", meta("filename", "a", "folder", "y")},
		{"Upload-Metadata", meta("filename", "a", "folder", "x", "sha256", digest(""))},
	} {
		c.createOnce("abc", changes...).refuses(409, "idempotency_conflict", "Idempotency-Key")
	}
	assert.Equal(t, id, c.createOnce("", "Upload-Metadata", meta("folder", "x", "filename", "a")).is(201).at(0).id(), "order is no difference")
}

func Test003a_ARepeatedCreationAddsNoByte(t *testing.T) {
	c := onLoopback(t)
	c.createOnce("abX", "Upload-Checksum", checksum("abc")).is(460)
	id := c.createOnce("abc").is(201).at(3).id()
	assert.Equal(t, id, c.createOnce("abc").is(201).at(3).id())
	c.patch(id, 3, "def").is(204)
	assert.Equal(t, id, c.createOnce("abc").is(201).at(6).id())
	c.serves(id, "abcdef")
}

func Test003a_ARepeatedCreationNeverLooksFinishedBeforeItsChecks(t *testing.T) {
	c := onLoopback(t)
	mend := c.fail("check")
	for range 2 {
		c.createOnce("UNWANTED", "Upload-Length", "8").refuses(503, "check_unavailable")
	}
	mend()
	c.createOnce("UNWANTED", "Upload-Length", "8").refuses(422, "content_rejected")
	c.createOnce("UNWANTED", "Upload-Length", "8").refuses(410, "upload_ended", "UNWANTED")
}

func Test003b_ARefusedCreationOfAnEmptyFileMakesNoObject(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		c.createOnce("a", "Upload-Length", "0", "Transfer-Encoding", "chunked").refuses(413, "file_too_large", "0 bytes")
		pass(2 * time.Minute)
		assert.Empty(t, c.list())
	})
}

func Test003c_RacingCreationsWithOneKeyAllGetTheOneUpload(t *testing.T) {
	const racers = 6
	for _, body := range []string{"", "abc", "abcdef"} {
		for _, point := range []string{"record read", "list records", "put record"} {
			c := onLoopback(t, func(s *site) { s.MaxOpenUploads = 1 })
			c.gather(point, racers)
			answers := together(racers, func(int) answer { return c.createOnce(body) })
			id := answers[0].id()
			for _, a := range answers {
				assert.Equal(t, id, a.is(201).id())
			}
			offset := c.view(id).Offset
			c.patch(id, offset, "abcdef"[offset:]).is(204)
			c.serves(id, "abcdef")
			assert.Len(t, c.list(), 1)
		}
	}
}

func TestAKeyLastsADayAndRevivesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		id := c.createOnce("").is(201).id()
		c.tus("DELETE", "/uploads/"+id, "").is(204)
		pass(24*time.Hour - time.Second)
		c.createOnce("").refuses(410, "upload_ended", "aborted")
		pass(2 * time.Minute)
		assert.NotEqual(t, id, c.createOnce("").is(201).id())
	})
}

func TestAKeyHasUpTo256Bytes(t *testing.T) {
	c := onLoopback(t)
	c.createOnce("", "Idempotency-Key", strings.Repeat("k", 256)).is(201)
	c.createOnce("", "Idempotency-Key", strings.Repeat("k", 257)).refuses(400, "bad_upload_request", "Idempotency-Key", "256")
}
