package filexfer

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/identity"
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
	if err := c.visit(r.Context(), u.project); err != nil {
		return err
	}
	age := publicMaxAge
	if !u.ExpiresAt.IsZero() {
		age = min(age, time.Until(u.ExpiresAt))
	}
	w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%d", age/time.Second))
	w.Header().Set("Cross-Origin-Resource-Policy", "cross-origin")
	return c.downloadAsVisitor(w, r, u, true)
}

// visit has a download that needs no caller count against the project, as a visitor's.
func (c *core) visit(ctx context.Context, project string) error {
	if closed, err := c.isClosed(ctx, project); err != nil {
		return err
	} else if closed {
		return notFound()
	}
	visitor := identity.Caller{Kind: identity.KindVisitor, Project: project, Role: identity.RoleAnon}
	identity.Set(ctx, identity.Info{Caller: visitor}) // In place: every route has a record.
	return nil
}

func (c *class) downloadAsVisitor(w http.ResponseWriter, r *http.Request, u *upload, inline bool) error {
	if c.cfg.VisitorMiddleware == nil {
		return c.download(w, r, u, inline)
	}
	c.cfg.VisitorMiddleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := c.download(w, r, u, inline); err != nil {
			problem.Write(w, r, err)
		}
	})).ServeHTTP(w, r)
	return nil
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
	out := &sender{ResponseWriter: w, ctx: r.Context(), content: content, sent: &c.counts.sent}
	defer out.end()
	http.ServeContent(out, restate(r, u.Offset), "", time.Time{}, io.NewSectionReader(content, 0, u.Offset))
	switch err := content.close(); {
	case err != nil:
		h.Del("Content-Range")
		return storeProblem(err)
	case out.err != nil:
		h.Del("Content-Range")
		return out.err
	case out.status == http.StatusPreconditionFailed:
		return problem.New(http.StatusPreconditionFailed, "precondition_failed", "The object is not the version that If-Match names.")
	case out.status >= http.StatusBadRequest:
		h.Set("Content-Range", fmt.Sprintf("bytes */%d", u.Offset))
		return badRange(r, u.Offset)
	}
	out.begin()
	return nil
}
