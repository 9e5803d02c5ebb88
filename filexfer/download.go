package filexfer

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

// publicMaxAge is how long a cache may go on serving an object that has been deleted.
const publicMaxAge = time.Hour

func (c *class) getObject(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Read, r.PathValue("id"))
	if err != nil {
		return err
	}
	return c.download(w, r, u, c.Inline)
}

func (c *class) getPublic(w http.ResponseWriter, r *http.Request) error {
	u, err := c.load(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	age := publicMaxAge
	if !u.ExpiresAt.IsZero() {
		age = min(age, time.Until(u.ExpiresAt))
	}
	w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%d", age/time.Second))
	w.Header().Set("Cross-Origin-Resource-Policy", "cross-origin")
	return c.download(w, r, u, true)
}

// download is the one way by which stored bytes reach a client.
func (c *class) download(w http.ResponseWriter, r *http.Request, u *upload, inline bool) error {
	if !u.available() {
		return notFound()
	}
	h := w.Header()
	h.Set("Content-Type", u.MediaType)
	h.Set("Content-Disposition", disposition(inline, u.Metadata.Filename))
	h.Set("Etag", `"`+u.SHA256+`"`)
	// A plane sets these too. They are here for a service that stands alone.
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	h.Set("Referrer-Policy", "no-referrer")

	content := c.open(r.Context(), u)
	out := &sender{ResponseWriter: w, content: content}
	http.ServeContent(out, restate(r, u.Offset), "", time.Time{}, io.NewSectionReader(content, 0, u.Offset))
	switch err := content.close(); {
	case err != nil:
		h.Del("Content-Range")
		return storeProblem(err)
	case out.status == http.StatusPreconditionFailed:
		return problem.New(http.StatusPreconditionFailed, "precondition_failed", "The object is not the version that If-Match names.")
	case out.status >= http.StatusBadRequest:
		h.Set("Content-Range", fmt.Sprintf("bytes */%d", u.Offset))
		return badRange(r, u.Offset)
	}
	out.begin()
	return out.err
}

// sender stands between [http.ServeContent] and the client. It holds the status
// back until there is a byte to send, so that ServeContent's refusals and a store's
// failure can still become problems. And it keeps sendfile across segments.
type sender struct {
	http.ResponseWriter
	content *content
	status  int
	begun   bool
	err     error
}

func (s *sender) WriteHeader(status int) { s.status = status }

func (s *sender) begin() {
	if !s.begun {
		s.begun = true
		s.ResponseWriter.WriteHeader(cmp.Or(s.status, http.StatusOK))
	}
}

func (s *sender) Write(p []byte) (n int, err error) {
	if s.status >= http.StatusBadRequest {
		return len(p), nil
	}
	s.begin()
	n, s.err = s.ResponseWriter.Write(p)
	return n, s.err
}

// ReadFrom hands the connection each segment's file in turn. One reader over all
// of them would hide the files from the kernel.
func (s *sender) ReadFrom(src io.Reader) (n int64, err error) {
	if limited, ok := src.(*io.LimitedReader); ok {
		if section, ok := limited.R.(*io.SectionReader); ok {
			offset, _ := section.Seek(0, io.SeekCurrent)
			n, s.err = s.content.each(offset, limited.N, func(part *io.LimitedReader) error {
				s.begin()
				_, err := io.Copy(s.ResponseWriter, part)
				return err
			})
			return n, s.err
		}
	}
	return io.Copy(struct{ io.Writer }{s}, src) // Several ranges, as multipart.
}
