package filexfer

import (
	"context"
	"errors"
	"fmt"

	"github.com/biplane/biplane/middleware/problem"
)

// A writer that does not know its length reserves ahead, to spare a commit for each
// block. Others may be refused for what it then does not use, so that is at most
// maxAhead, what the upload has so far, and one part in aheadShare of what is free.
const (
	maxAhead   = 16 << 20
	aheadShare = 8
)

// Stored returns the bytes that a project's objects hold and its uploads have
// reserved. What has expired counts until the next sweep.
func (s *Service) Stored(ctx context.Context, project string) (int64, error) {
	total, err := s.records.Stored(ctx, project)
	if err != nil {
		return 0, fmt.Errorf("filexfer: %w", err)
	}
	return total, nil
}

// storageLimit returns nil for none.
func (c *core) storageLimit(ctx context.Context, project string) (*int64, error) {
	if c.cfg.StorageLimit == nil {
		return nil, nil
	}
	limit, err := c.cfg.StorageLimit(ctx, project)
	if err != nil {
		return nil, problem.Unavailable(err)
	}
	if limit < 0 {
		return nil, nil
	}
	return &limit, nil
}

// holdToLimit makes the next put of u depend on the project's limit, if it reserves more.
func (c *core) holdToLimit(ctx context.Context, u *upload) (err error) {
	if u.reserved() > u.held {
		u.limit, err = c.storageLimit(ctx, u.project)
	}
	return err
}

// checkStorage foresees the refusal of a new upload, so that no key is recorded for
// it. The put still decides.
func (c *core) checkStorage(ctx context.Context, u *upload) error {
	if u.limit == nil {
		return nil
	}
	stored, err := c.records.Stored(ctx, u.project)
	if err == nil && u.reserved() > *u.limit-stored {
		err = &LimitError{Stored: stored, Limit: *u.limit}
	}
	return storeProblem(err)
}

// grow lets the writer of u's epoch go on to the offset need, or refuses. It returns
// how far it may go before it asks again. With an error, u is as it was given.
func (c *class) grow(ctx context.Context, u *upload, need int64, last bool) (_ *upload, allowed int64, _ error) {
	ctx, cancel := detached(ctx) // What came before a cut is kept.
	defer cancel()
	ahead := min(need, maxAhead, c.MaxSize-need)
	limit, err := c.storageLimit(ctx, u.project)
	switch {
	case err != nil:
		return u, 0, err
	case limit == nil:
		return u, need + ahead, nil // The commit counts it.
	case last:
		ahead = 0
	default:
		stored, err := c.records.Stored(ctx, u.project)
		if err != nil {
			return u, 0, storeProblem(err)
		}
		ahead = max(min(ahead, (*limit-stored-(need-u.held))/aheadShare), 0)
	}
	claim := func(upTo int64) (*upload, error) {
		return c.update(ctx, u, func(next *upload) error {
			next.Claim, next.limit = upTo, limit
			return next.checkWriter(u.Epoch)
		})
	}
	grown, err := claim(need + ahead)
	if ahead > 0 && isOverLimit(err) { // Others have taken the room meanwhile.
		grown, err = claim(need)
	}
	if err != nil {
		return u, 0, err
	}
	return grown, grown.Claim, nil
}

func isOverLimit(err error) bool {
	_, over := errors.AsType[*LimitError](err)
	return over
}
