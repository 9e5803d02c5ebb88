package main

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (n tenant) user(subject string) headers {
	return n.anon().and(bearer(userToken(subject, n.project))...)
}

// unlimited lifts the rate limits, for tests that send many requests.
func unlimited() []string { return []string{"--ip-burst", "1000000", "--actor-burst", "1000000"} }

// noise is content in which any misplaced byte shows.
func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return string(content)
}

func sha256Of(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// fileClient is one caller of one class on one plane.
type fileClient struct {
	t    *testing.T
	base string
	h    headers
}

func filesAt(t *testing.T, origin, class string, h headers) fileClient {
	return fileClient{t, origin + "/v1/files/" + class, h.and("Tus-Resumable", "1.0.0")}
}

func (c fileClient) send(method, path, body string, more ...string) answer {
	c.t.Helper()
	return send(c.t, method, c.base+path, body, c.h.and(more...))
}

func (c fileClient) tryCreate(name string, size int) answer {
	c.t.Helper()
	return c.send("POST", "/uploads", "", "Upload-Length", strconv.Itoa(size),
		"Upload-Metadata", "filename "+base64.StdEncoding.EncodeToString([]byte(name)))
}

// create returns the id of a new upload.
func (c fileClient) create(name string, size int) string {
	c.t.Helper()
	return path.Base(c.tryCreate(name, size).is(c.t, 201, "").header.Get("Location"))
}

func chunkAt(offset int) headers {
	return headers{"Content-Type", "application/offset+octet-stream", "Upload-Offset", strconv.Itoa(offset)}
}

func (c fileClient) patch(id string, offset int, chunk string) answer {
	c.t.Helper()
	return c.send("PATCH", "/uploads/"+id, chunk, chunkAt(offset)...)
}

// upload cuts the content at those of the rising offsets that are inside it, and
// returns the answer to the last chunk.
func (c fileClient) upload(name, content string, cuts ...int) (id string, last answer) {
	c.t.Helper()
	id, offset := c.create(name, len(content)), 0
	for _, cut := range cuts {
		if offset < cut && cut < len(content) {
			c.patch(id, offset, content[offset:cut]).is(c.t, 204, "")
			offset = cut
		}
	}
	return id, c.patch(id, offset, content[offset:])
}

// store returns the id of a new object.
func (c fileClient) store(content string) string {
	c.t.Helper()
	return decode[struct{ ID string }](c.t, c.send("POST", "/objects?filename=a", content).is(c.t, 201, "").body).ID
}

// holds checks an object's bytes and digest, and returns the download.
func (c fileClient) holds(id, content string) answer {
	c.t.Helper()
	a := c.send("GET", "/objects/"+id, "").is(c.t, 200, "")
	require.Equal(c.t, sha256Of(content), sha256Of(a.body))
	require.Equal(c.t, `"`+sha256Of(content)+`"`, a.header.Get("ETag"))
	return a
}

func (c fileClient) link(id string) string {
	c.t.Helper()
	return decode[struct{ URL string }](c.t, c.send("POST", "/objects/"+id+"/links", "").is(c.t, 201, "").body).URL
}

type uploadStatus struct {
	State, Availability, Reason string
	Offset                      int
}

func (c fileClient) status(id string) uploadStatus {
	c.t.Helper()
	return decode[uploadStatus](c.t, c.send("GET", "/uploads/"+id, "").is(c.t, 200, "").body)
}

// until polls on the test's own goroutine, so that done may end the test.
func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(4 * poll) {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}
