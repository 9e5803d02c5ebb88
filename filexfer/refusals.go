package filexfer

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

// statusChecksumMismatch is from tus's checksum extension.
const statusChecksumMismatch = 460

// RefusalStatus is for the field of that name in a plane's group. It turns a
// passing fault into 423 where a tus client would otherwise lose its upload: after
// any other failed HEAD it starts again from zero, and after a 429 to PATCH it gives up.
func RefusalStatus(r *http.Request, status int) int {
	parent, last := path.Split(r.URL.Path)
	// A class may be named "uploads" too.
	if !strings.HasSuffix(parent, "/uploads/") || slices.Contains([]string{"", "contract", "objects", "uploads"}, last) {
		return status
	}
	method := tusMethod(r)
	if status == http.StatusTooManyRequests && (method == http.MethodHead || method == http.MethodPatch) ||
		status >= http.StatusInternalServerError && method == http.MethodHead {
		return http.StatusLocked
	}
	return status
}

func notFound() error {
	return problem.New(http.StatusNotFound, "not_found", "There is no such upload, object or link.")
}

func wrongMethod(h http.Header, allowed, message string) error {
	h.Set("Allow", allowed)
	return problem.New(http.StatusMethodNotAllowed, "method_not_allowed", message)
}

func badContentType(message string) error {
	return problem.New(http.StatusUnsupportedMediaType, "bad_content_type", message)
}

func forbidden(action Action) error {
	if action == ListOwn {
		action = "list"
	}
	return problem.New(http.StatusForbidden, "forbidden", fmt.Sprintf("This caller may not %s files here.", action))
}

func badRequest(format string, args ...any) error {
	return problem.New(http.StatusBadRequest, "bad_upload_request", fmt.Sprintf(format, args...))
}

func badMetadata(format string, args ...any) error {
	return problem.New(http.StatusBadRequest, "bad_metadata", fmt.Sprintf(format, args...))
}

func (c *Contract) tooLarge() error {
	return problem.New(http.StatusRequestEntityTooLarge, "file_too_large",
		fmt.Sprintf("A file of this class has at most %d bytes.", c.MaxSize))
}

func pastLength(size int64) error {
	return problem.New(http.StatusRequestEntityTooLarge, "file_too_large",
		fmt.Sprintf("The body goes past the upload's length of %d bytes.", size))
}

// checkSize judges the size of a whole file.
func (c *Contract) checkSize(size int64) error {
	if size > c.MaxSize {
		return c.tooLarge()
	}
	if size == 0 && !c.AllowEmpty {
		return problem.New(http.StatusUnprocessableEntity, "empty_file", "A file of this class must not be empty.")
	}
	return nil
}

func tooMany(what string, limit int) error {
	p := problem.New(http.StatusTooManyRequests, "too_many_open", fmt.Sprintf("One caller may have %d %s in a class.", limit, what))
	p.RetryAfter = time.Minute
	return p
}

func stillFinishing() error {
	p := problem.New(http.StatusLocked, "finishing", "Every byte has arrived, and the file is being checked.")
	p.RetryAfter = time.Second
	return p
}

func superseded() error {
	return problem.New(http.StatusConflict, "superseded", "A newer request has taken this upload over. Ask HEAD for the offset.")
}

// gone describes an upload that has ended.
func (u *upload) gone() error {
	message := "The object has been deleted."
	if u.Rejection != nil {
		message = "The upload was rejected. " + u.Rejection.Message
	} else if u.State != completed {
		message = fmt.Sprintf("The upload is %s.", u.State)
	}
	return problem.New(http.StatusGone, "upload_ended", message)
}

// storeProblem describes a store's error, which names paths and hosts. It keeps nil.
func storeProblem(err error) error {
	over, refused := errors.AsType[*LimitError](err)
	switch {
	case err == nil:
		return nil
	case refused:
		// Not 507, which tus clients retry, as they do any 5xx.
		return problem.New(http.StatusRequestEntityTooLarge, "storage_quota_exceeded", fmt.Sprintf(
			"This would pass the project's storage limit of %d bytes, of which %d are used. What was confirmed is kept.",
			over.Limit, over.Stored)).Because(err)
	case errors.Is(err, ErrFull):
		return problem.New(http.StatusInsufficientStorage, "storage_full",
			"There is no room for this now. What was confirmed is kept.").Because(err)
	}
	return problem.Unavailable(err)
}

// recordProblem is storeProblem for reading a record that a client has named.
func recordProblem(err error) error {
	if errors.Is(err, ErrNotFound) {
		return notFound()
	}
	return storeProblem(err)
}

// statusOf returns the status of a problem, and 0 for any other error.
func statusOf(err error) int {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p.Status
	}
	return 0
}
