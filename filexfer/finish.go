package filexfer

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	maxScans = 8
	// Beyond maxFinishers, uploads wait for the sweeper.
	maxFinishers = 10_000
)

// finishers knows the uploads that this process is checking. Finishing only reads,
// and then swaps once, so it is harmless when two instances both do it.
type finishers struct {
	mu      sync.Mutex
	running map[string]*finisher
	scans   chan struct{}
}

type finisher struct {
	done   chan struct{}
	upload *upload
	err    error
}

// startFinishing has the upload checked, unless that is under way. The work belongs
// to no request, so it goes on when a client leaves.
func (c *class) startFinishing(u *upload) *finisher {
	fs := &c.finishers
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.running[u.id]; f != nil {
		return f
	}
	f := &finisher{done: make(chan struct{}), upload: u, err: stillFinishing()}
	if c.ctx.Err() != nil || len(fs.running) >= maxFinishers {
		close(f.done)
		return f
	}
	fs.running[u.id] = f
	c.background.Go(func() {
		ctx, cancel := context.WithDeadline(c.ctx, u.ExpiresAt)
		defer cancel()
		f.upload, f.err = c.finish(ctx, u)
		if f.upload.finishing() && c.ctx.Err() == nil {
			c.log.Warn("could not finish an upload, and will try again", "class", c.Class, "id", u.id, "error", f.err)
		}
		fs.mu.Lock()
		delete(fs.running, u.id)
		fs.mu.Unlock()
		close(f.done)
	})
	return f
}

// wait returns the finished upload, or u if the request ends first.
func (f *finisher) wait(ctx context.Context, u *upload) (*upload, error) {
	select {
	case <-f.done:
		return f.upload, f.err
	case <-ctx.Done():
		return u, ctx.Err()
	}
}

// finish checks a whole upload, and makes it an object or rejects it. If it cannot
// tell, the upload stays as it is. It returns nil only for an available object.
func (c *class) finish(ctx context.Context, u *upload) (*upload, error) {
	found, err := c.inspect(ctx, u, true)
	verdict, _ := errors.AsType[*problem.Problem](err)
	if err != nil && (verdict == nil || verdict.Status >= http.StatusInternalServerError) {
		if fresh, readErr := c.get(ctx, u.id); readErr == nil && fresh.State != active {
			return fresh, fresh.outcome() // Its bytes were deleted under the check.
		}
		return u, err
	}
	u, err = c.update(ctx, u, func(u *upload) error {
		if u.State != active {
			return errUnchanged
		}
		if verdict == nil {
			c.complete(u, found)
		} else {
			u.end(aborted, time.Now().UTC())
			u.Rejection = &rejection{verdict.Status, verdict.Code, verdict.Message}
		}
		return nil
	})
	if err != nil {
		return u, err
	}
	if u.Untidy {
		c.tidyBriefly(ctx, u.id)
	}
	return u, u.outcome()
}

// complete makes an object of an upload that has passed a thorough inspection.
func (c *Contract) complete(u *upload, found findings) {
	u.State, u.SHA256, u.MediaType, u.CompletedAt = completed, found.sha256, found.mediaType, time.Now().UTC()
	u.HashState, u.RetryAt, u.ExpiresAt = nil, time.Time{}, time.Time{}
	if c.Retention > 0 {
		u.ExpiresAt = u.CompletedAt.Add(c.Retention)
	}
}

// outcome is the answer to the last byte of an upload that is no longer active.
func (u *upload) outcome() error {
	if r := u.Rejection; r != nil {
		return problem.New(r.Status, r.Code, r.Message)
	}
	if u.ended() {
		return u.gone()
	}
	return nil
}
