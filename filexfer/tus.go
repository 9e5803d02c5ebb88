package filexfer

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const tusVersion = "1.0.0"

// tus wraps the handlers that speak the protocol.
func tus(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Tus-Resumable", tusVersion)
		if r.Header.Get("Tus-Resumable") != tusVersion {
			w.Header().Set("Tus-Version", tusVersion)
			return problem.New(http.StatusPreconditionFailed, "tus_version",
				"Send the header Tus-Resumable: "+tusVersion+". Without tus, POST the whole file to the class's /objects.")
		}
		return next(w, r)
	}
}

// tusMethod lets a POST stand for another method, for clients that cannot send it.
func tusMethod(r *http.Request) string {
	if override := r.Header.Get("X-Http-Method-Override"); r.Method == http.MethodPost && override != "" {
		return strings.ToUpper(override)
	}
	return r.Method
}

func (c *class) describeTus(w http.ResponseWriter, _ *http.Request) error {
	h := w.Header()
	h.Set("Tus-Resumable", tusVersion)
	h.Set("Tus-Version", tusVersion)
	h.Set("Tus-Extension", "creation,creation-with-upload,creation-defer-length,expiration,checksum,termination")
	h.Set("Tus-Checksum-Algorithm", "sha1,sha256")
	h.Set("Tus-Max-Size", strconv.FormatInt(c.MaxSize, 10))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (c *class) serveUpload(w http.ResponseWriter, r *http.Request) error {
	switch tusMethod(r) {
	case http.MethodHead:
		return c.headUpload(w, r)
	case http.MethodPatch:
		return c.patchUpload(w, r)
	case http.MethodDelete:
		return c.terminateUpload(w, r)
	}
	return wrongMethod(w.Header(), "DELETE, GET, HEAD, OPTIONS, PATCH", "A POST here needs X-HTTP-Method-Override: PATCH, HEAD or DELETE.")
}

func setProgress(h http.Header, u *upload) {
	h.Set("Upload-Offset", strconv.FormatInt(u.Offset, 10))
	if u.State == active {
		h.Set("Upload-Expires", u.ExpiresAt.UTC().Format(http.TimeFormat))
	}
}

// headUpload says that offset equals length only of an object that is available,
// because clients take that for success.
func (c *class) headUpload(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Read, r.PathValue("id"))
	if err == nil && u.Writing {
		u, err = c.takeOver(r.Context(), u)
	}
	switch {
	case err != nil:
		return err
	case u.ended():
		return u.gone()
	case u.finishing():
		c.startFinishing(u)
		return stillFinishing()
	}
	h := w.Header()
	setProgress(h, u)
	if u.Size != nil {
		h.Set("Upload-Length", strconv.FormatInt(*u.Size, 10))
	} else {
		h.Set("Upload-Defer-Length", "1")
	}
	if u.Metadata.Header != "" {
		h.Set("Upload-Metadata", u.Metadata.Header)
	}
	h.Set("Cache-Control", "no-store") // As the protocol spells it.
	w.WriteHeader(http.StatusOK)
	return nil
}

// takeOver stops the current writer, so that the offset stays true until the caller
// uses it. A caller who may only read disturbs nobody.
func (c *class) takeOver(ctx context.Context, u *upload) (*upload, error) {
	if allowed, err := c.may(ctx, asking(ctx, Write), u); err != nil || !allowed {
		return u, err
	}
	c.writers.handOver(ctx, u.id)
	epoch := u.Epoch
	return c.update(ctx, u, func(u *upload) error {
		if !u.Writing || u.Epoch != epoch { // A later writer is newer than this request.
			return errUnchanged
		}
		u.fence()
		return nil
	})
}

func (c *class) patchUpload(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Write, r.PathValue("id"))
	if err != nil {
		return err
	}
	chunk, err := parseChunk(r)
	if err != nil {
		return err
	}
	offset, err := headerNumber(r.Header, "Upload-Offset")
	if err != nil {
		return err
	}
	if offset == nil {
		return badRequest("A PATCH needs Upload-Offset.")
	}
	chunk.offset = *offset

	u, err = c.write(r.Context(), u, chunk)
	u, err = c.settle(r.Context(), u, err)
	if err == nil || statusOf(err) == http.StatusConflict {
		setProgress(w.Header(), u)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// settle follows a write that ended in err, and finishes the upload if it is whole.
func (c *class) settle(ctx context.Context, u *upload, err error) (*upload, error) {
	if !u.finishing() {
		return u, err
	}
	finisher := c.startFinishing(u) // Also if the client was cut off just after its last byte.
	if err != nil || c.Async {
		return u, err
	}
	return finisher.wait(ctx, u)
}

// terminateUpload frees an object too, as the protocol asks.
func (c *class) terminateUpload(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Delete, r.PathValue("id"))
	if err == nil {
		err = c.remove(r.Context(), u, aborted)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

type uploadView struct {
	ID           string     `json:"id"`
	State        state      `json:"state"`
	Offset       int64      `json:"offset"`
	Size         *int64     `json:"size"`
	ExpiresAt    *time.Time `json:"expires_at"`
	Availability string     `json:"availability"`
	// Reason says why the file was rejected.
	Reason *string `json:"reason"`
}

// getUpload disturbs no writer, so it is the way to watch an upload.
func (c *class) getUpload(w http.ResponseWriter, r *http.Request) error {
	u, err := c.findFor(r.Context(), Read, r.PathValue("id"))
	if err != nil {
		return err
	}
	view := uploadView{
		ID: u.id, State: u.State, Offset: u.Offset, Size: u.Size,
		ExpiresAt: orNull(u.ExpiresAt), Availability: u.availability(),
	}
	if u.Rejection != nil {
		view.Reason = &u.Rejection.Message
	}
	if u.finishing() {
		c.startFinishing(u)
	}
	return writeJSON(w, http.StatusOK, view)
}

func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
