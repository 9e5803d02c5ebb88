package filexfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// newKey returns <store>/<upload>/<epoch>-<random>. The random part keeps it new
// even when a database has been restored to an earlier epoch.
func (l *ledger) newKey(u *upload) string {
	return fmt.Sprintf("%s%s/%d-%s", l.prefix, u.id, u.Epoch, newID()[:13])
}

// parseKey takes apart a key of this store's.
func (l *ledger) parseKey(key string) (id string, epoch int64, ours bool) {
	rest, ours := strings.CutPrefix(key, l.prefix)
	id, name, _ := strings.Cut(rest, "/")
	number, _, _ := strings.Cut(name, "-")
	epoch, err := strconv.ParseInt(number, 10, 64)
	return id, epoch, ours && err == nil && idPattern.MatchString(id)
}

// remove ends an upload or an object, unless it has ended, and deletes its bytes.
func (c *core) remove(ctx context.Context, u *upload, final state) error {
	ctx, cancel := detached(ctx)
	defer cancel()
	u, err := c.update(ctx, u, func(u *upload) error {
		if u.ended() {
			return errUnchanged
		}
		u.end(final, time.Now().UTC())
		return nil
	})
	if err != nil {
		return err
	}
	c.writers.handOver(ctx, u.id)
	c.tidyBriefly(ctx, u.id)
	return nil
}

// tidyBriefly is tidy while a client waits, whose budget a file of many segments could
// outlast. The record stays due until the sweeper has done the rest.
func (c *core) tidyBriefly(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = c.tidy(ctx, id)
}

// discard undoes an upload whose id its client never learned. If a store is down,
// what is left goes when the upload expires.
func (c *core) discard(ctx context.Context, u *upload) {
	ctx, cancel := detached(ctx)
	defer cancel()
	u, err := c.get(ctx, u.id)
	if err == nil {
		err = c.remove(ctx, u, aborted)
	}
	if err == nil {
		u, err = c.get(ctx, u.id)
	}
	if err == nil && !u.Untidy {
		err = c.records.Delete(ctx, u.id, u.version)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		c.log.Warn("could not discard a failed upload", "error", err)
	}
}

// tidy deletes the blobs of an upload that nothing can ever need: all of them once
// it has ended, and before that those of a fenced epoch that no segment refers to.
func (c *core) tidy(ctx context.Context, id string) error {
	u, err := c.get(ctx, id)
	if err != nil {
		return err
	}
	if u.ended() && u.Untidy {
		// Expiry may be only this instance's opinion so far. Once it is stored, no
		// other instance can commit or finish, whatever its clock says.
		if u, err = c.update(ctx, u, func(*upload) error { return nil }); err != nil {
			return err
		}
	}
	// Read after the record, so this has every commit that a fenced writer ever made.
	needed, err := c.referenced(ctx, u)
	if err != nil {
		return err
	}
	var failed error // One blob that cannot be deleted does not keep the rest.
	for key, err := range c.blobs.List(ctx, c.prefix+id+"/") {
		if err != nil {
			return err
		}
		_, epoch, ours := c.parseKey(key)
		if fenced := u.ended() || epoch < u.Epoch || epoch == u.Epoch && !u.Writing; ours && fenced && !needed[key] {
			failed = cmp.Or(failed, c.blobs.Delete(ctx, key))
		}
	}
	if failed != nil {
		return failed
	}
	seen, ended := u.version, u.ended()
	_, err = c.update(ctx, u, func(u *upload) error {
		if !u.Untidy || u.version != seen || u.ended() != ended || u.State == active {
			return errUnchanged
		}
		u.Untidy = false
		return nil
	})
	return err
}

// referenced fails unless the segments account for every byte. A blob that damage
// has left out of the list may be the only copy.
func (c *core) referenced(ctx context.Context, u *upload) (map[string]bool, error) {
	keys := map[string]bool{}
	for offset := int64(0); offset < u.Offset && !u.ended(); {
		page, err := c.records.Segments(ctx, u.id, offset, 1000)
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			return nil, noSegment(u.id, offset)
		}
		for _, s := range page {
			if s.Start != offset || s.End <= offset {
				return nil, noSegment(u.id, offset)
			}
			keys[s.Key], offset = true, s.End
		}
	}
	return keys, nil
}

func noSegment(id string, offset int64) error {
	return fmt.Errorf("the record %s is damaged: no segment holds the offset %d", id, offset)
}
