package filexfer

import (
	"crypto/sha1" //nolint:gosec // tus requires it, against accidents and not attackers.
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/biplane/biplane/middleware/problem"
)

const chunkType = "application/offset+octet-stream"

// chunk is bytes that a request brings for an upload.
type chunk struct {
	body   io.Reader
	length int64 // -1 if the request does not say.
	offset int64
	// size is the whole upload's, if this request states it.
	size *int64
	// With a checksum, the chunk is committed whole or not at all.
	checksum hash.Hash
	digest   []byte
}

func isChunk(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType == chunkType
}

// parseChunk reads all but the offset, which a POST does not have.
func parseChunk(r *http.Request) (c chunk, err error) {
	if !isChunk(r) && (r.ContentLength != 0 || tusMethod(r) == http.MethodPatch) {
		return c, problem.New(http.StatusUnsupportedMediaType, "bad_content_type", "Send an upload's bytes as "+chunkType+".")
	}
	if c, err = bodyChunk(r); err != nil {
		return c, err
	}
	c.size, err = headerNumber(r.Header, "Upload-Length")
	return c, err
}

// bodyChunk returns the request's body, with its checksum if it has one.
func bodyChunk(r *http.Request) (chunk, error) {
	c := chunk{body: r.Body, length: r.ContentLength}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return c, problem.New(http.StatusUnsupportedMediaType, "bad_content_type", "Send the file's own bytes, with no Content-Encoding.")
	}
	values := r.Header.Values("Upload-Checksum")
	if len(values) == 0 {
		return c, nil
	}
	algorithm, encoded, _ := strings.Cut(values[0], " ")
	switch strings.ToLower(algorithm) {
	case "sha1":
		c.checksum = sha1.New() //nolint:gosec // As above.
	case "sha256":
		c.checksum = sha256.New()
	default:
		return c, badRequest("The algorithm of Upload-Checksum must be sha1 or sha256.")
	}
	var err error
	if c.digest, err = decodeBase64(encoded); err != nil || len(c.digest) != c.checksum.Size() || len(values) > 1 {
		return c, badRequest("Upload-Checksum must be the algorithm, a space, and one digest in base64.")
	}
	return c, nil
}

// headerNumber returns nil for a header that is absent. A number too large to hold
// becomes the largest, which every limit refuses.
func headerNumber(h http.Header, name string) (*int64, error) {
	values := h.Values(name)
	if len(values) == 0 {
		return nil, nil
	}
	n, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil && !errors.Is(err, strconv.ErrRange) || len(values) > 1 {
		return nil, badRequest("%s must be one whole number, 0 or more.", name)
	}
	return new(int64(n)), nil
}
