package filexfer_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOptionsDescribesTheProtocol(t *testing.T) {
	c := onLoopback(t)
	for _, target := range []string{"/uploads", "/uploads/", "/uploads/any"} {
		a := c.do("OPTIONS", target, "").is(204).has("Tus-Version", "1.0.0", "Tus-Max-Size", "1048576", "Tus-Checksum-Algorithm", "sha1,sha256")
		assert.ElementsMatch(t, []string{"creation", "creation-with-upload", "creation-defer-length", "expiration", "checksum", "termination"},
			strings.Split(a.Header.Get("Tus-Extension"), ","))
	}
}

func TestAnUploadRunsAsTheSpecificationShows(t *testing.T) {
	c := onLoopback(t)
	const metadata = "filename d29ybGRfZG9taW5hdGlvbl9wbGFuLnBkZg==,is_confidential"
	created := c.tus("POST", "/uploads/", "", "Upload-Length", "11", "Upload-Metadata", metadata).is(201).has("Tus-Resumable", "1.0.0")
	id := created.id()
	_, err := http.ParseTime(created.Header.Get("Upload-Expires"))
	require.NoError(t, err)
	c.head(id).is(200).at(0).has("Tus-Resumable", "1.0.0", "Upload-Length", "11", "Upload-Metadata", metadata, "Cache-Control", "no-store")
	c.patch(id, 0, "").is(204).at(0)
	c.patch(id, 0, "hello world", "Upload-Checksum", "sha1 Kq5sNclPz7QV2+lfQIuc6R7oRu0=").is(204).at(11).has("Tus-Resumable", "1.0.0")
	c.serves(id, "hello world")

	for range 2 {
		c.tus("DELETE", "/uploads/"+id, "").is(204).has("Tus-Resumable", "1.0.0")
	}
	c.head(id).is(410).has("Tus-Resumable", "1.0.0", "Upload-Offset", "", "Cache-Control", "no-store")
	c.hides(id)
	assert.Empty(t, c.blobs())
}

func TestAnotherVersionOfTheProtocolIsNotProcessed(t *testing.T) {
	c := onLoopback(t)
	id := c.create(1)
	for _, version := range []string{"-", "0.2.2"} {
		for _, route := range []string{"POST /uploads", "HEAD /uploads/" + id, "PATCH /uploads/" + id, "DELETE /uploads/" + id} {
			method, target, _ := strings.Cut(route, " ")
			c.do(method, target, "x", replacing(patching(0), []string{"Tus-Resumable", version, "Upload-Length", "1"})...).is(412).has("Tus-Version", "1.0.0")
		}
	}
	c.head(id).is(200).at(0)
}

func TestADeferredLengthIsGivenOnce(t *testing.T) {
	c := onLoopback(t)
	id := c.create(-1)
	c.patch(id, 0, "abc").is(204).at(3)
	c.patch(id, 3, "", "Upload-Length", "2").refuses(400, "bad_upload_request", "3 bytes")
	c.patch(id, 3, "", "Upload-Length", "1048577").refuses(413, "file_too_large", "1048576")
	c.patch(id, 3, "de", "Upload-Length", "4").refuses(413, "file_too_large", "4 bytes")
	c.patch(id, 3, "d", "Upload-Length", "4", "Upload-Checksum", checksum("x")).is(460)
	c.head(id).is(200).at(3).has("Upload-Defer-Length", "1", "Upload-Length", "")

	c.patch(id, 3, "d", "Upload-Length", "6").is(204).at(4)
	c.head(id).is(200).has("Upload-Defer-Length", "", "Upload-Length", "6")
	c.patch(id, 4, "e", "Upload-Length", "5").refuses(400, "bad_upload_request", "length is 6")
	c.patch(id, 4, "ef", "Upload-Length", "6").is(204)
	c.serves(id, "abcdef")
}

func TestACreationMayBringItsFirstBytes(t *testing.T) {
	c := onLoopback(t)
	for _, tt := range []struct {
		body   string
		header []string
	}{
		{"abc", []string{"Content-Type", chunkType, "Upload-Checksum", checksum("abc")}},
		{"abc", []string{"Content-Type", chunkType, "Transfer-Encoding", "chunked"}},
		{"", []string{"Content-Type", chunkType}},
		{"", []string{"Transfer-Encoding", "chunked"}}, // As a proxy may pass on a POST without a body.
	} {
		id := c.tus("POST", "/uploads", tt.body, append(tt.header, "Upload-Length", "6")...).is(201).at(len(tt.body)).id()
		c.patch(id, len(tt.body), "abcdef"[len(tt.body):]).is(204)
		c.serves(id, "abcdef")
	}
}

func TestABadCreationIsRefusedAndLeavesNothing(t *testing.T) {
	c := onLoopback(t, func(s *site) { s.MaxOpenUploads = 1 })
	for _, tt := range []struct {
		body   string
		header []string
		status int
		cause  string
	}{
		{"", []string{"Upload-Length", "-"}, 400, "Upload-Length"},
		{"", []string{"Upload-Length", ""}, 400, "Upload-Length"},
		{"", []string{"Upload-Length", "-1"}, 400, "Upload-Length"},
		{"", []string{"Upload-Length", "1e3"}, 400, "Upload-Length"},
		{"", []string{"Upload-Length", "99999999999999999999"}, 413, "1048576"},
		{"", []string{"Upload-Defer-Length", "1"}, 400, "Upload-Defer-Length"},
		{"", []string{"Upload-Length", "-", "Upload-Defer-Length", "2"}, 400, "Upload-Defer-Length"},
		{"", []string{"Upload-Concat", "partial"}, 400, "concatenation"},
		{"", []string{"Upload-Length", "-", "Upload-Concat", "final;/a /b"}, 400, "concatenation"},
		{"", []string{"Upload-Metadata", "filename a.pdf"}, 400, "base64"},
		{"", []string{"Upload-Metadata", "filename"}, 400, "filename is empty"},
		{"", []string{"Upload-Metadata", "a YQ==,a YQ=="}, 400, "twice"},
		{"", []string{"Upload-Metadata", meta("sha256", "abcd")}, 400, "64 hexadecimal"},
		{"abc", []string{"Content-Type", "text/plain"}, 415, chunkType},
		{"abc", []string{"Content-Type", "-", "Transfer-Encoding", "chunked"}, 415, chunkType},
		{"abcd", nil, 413, "3 bytes"},
		{"abcd", []string{"Transfer-Encoding", "chunked"}, 413, "3 bytes"},
		{"a", []string{"Upload-Length", "0", "Transfer-Encoding", "chunked"}, 413, "0 bytes"},
		{"abc", []string{"Upload-Checksum", checksum("x")}, 460, "Upload-Checksum"},
		{"", []string{"Upload-Checksum", checksum("x")}, 460, "Upload-Checksum"},
	} {
		c.run(fmt.Sprint(tt.body, tt.header), func(t *testing.T, c client) {
			a := c.tus("POST", "/uploads", tt.body, replacing([]string{"Upload-Length", "3", "Content-Type", chunkType}, tt.header)...)
			assert.Contains(t, a.is(tt.status).has("Location", "", "Tus-Resumable", "1.0.0").Problem.Message, tt.cause)
			assert.Empty(t, c.blobs())
			assert.Empty(t, c.list())
			c.tus("DELETE", "/uploads/"+c.create(1), "").is(204) // The one place is still free.
		})
	}
}

func TestAPostMayStandForAnotherMethod(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	as := func(method, body string) answer {
		return c.do("POST", "/uploads/"+id, body, append(patching(0), "X-HTTP-Method-Override", method)...)
	}
	as("PATCH", "abc").is(204).at(3)
	as("PATCH", "abc").is(409).at(3)
	as("HEAD", "").is(200).at(3)
	as("", "").refuses(405, "method_not_allowed", "X-HTTP-Method-Override")
	c.tus("GET", "/uploads/"+id, "", "X-HTTP-Method-Override", "DELETE").is(200)
	as("DELETE", "").is(204)
	c.stands(id, "aborted", "none")
}

func TestTerminationEndsAPatchUnderWay(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		id := c.create(6)
		w := c.begin("PATCH", "/uploads/"+id, 6, patching(0)...)
		fmt.Fprint(w, "abc")
		synctest.Wait()
		c.tus("DELETE", "/uploads/"+id, "").is(204)
		w.answer().refuses(410, "upload_ended", "aborted")
		assert.Empty(t, c.blobs())
	})
}

func TestMalformedFramingIsRefused(t *testing.T) {
	c := onLoopback(t)
	id := c.create(6)
	w := c.begin("PATCH", "/uploads/"+id, -1, patching(0)...)
	fmt.Fprint(w, "not a chunk\r\n")
	w.answer().refuses(400, "bad_body")
	c.head(id).is(200).at(0)
}
