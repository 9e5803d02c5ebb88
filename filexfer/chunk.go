package filexfer

import (
	"crypto/sha1" //nolint:gosec // tus requires it, against accidents and not attackers.
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/biplane/biplane/internal/httptext"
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

// hasType looks past the parameters, so that a fault in those cannot change what a body is taken for.
func hasType(r *http.Request, mediaType string) bool {
	name, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(name), mediaType)
}

// parseChunk reads all but the offset, which a creation does not have.
func parseChunk(r *http.Request) (c chunk, err error) {
	if c, err = bodyChunk(r); err != nil {
		return c, err
	}
	if !hasType(r, chunkType) {
		// A proxy may pass on a creation that has no body as one of unknown length.
		if tusMethod(r) == http.MethodPatch || c.length > 0 || hasMore(c.body) {
			return c, badContentType("Send an upload's bytes as " + chunkType + ".")
		}
		c.length = 0
	}
	c.size, err = headerNumber(r.Header, "Upload-Length")
	return c, err
}

// bodyChunk returns the request's body, with its checksum if it has one.
func bodyChunk(r *http.Request) (chunk, error) {
	c := chunk{body: r.Body, length: r.ContentLength}
	for encoding := range httptext.Elements(r.Header.Values("Content-Encoding")) {
		if !strings.EqualFold(encoding, "identity") {
			return c, badContentType("Send the file's own bytes, with no Content-Encoding.")
		}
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
