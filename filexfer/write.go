package filexfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

// finishRetry is how long the sweeper leaves a finishing upload to others.
const finishRetry = 10 * time.Second

// checkChunk refuses what the request's headers show to be wrong.
func (c *class) checkChunk(u *upload, chunk chunk) error {
	size := cmp.Or(u.Size, chunk.size)
	switch {
	case u.ended():
		return u.gone()
	case chunk.offset != u.Offset && u.finishing():
		return stillFinishing() // The true offset would look like success.
	case chunk.offset != u.Offset:
		return problem.New(http.StatusConflict, "wrong_offset", fmt.Sprintf("The upload is at offset %d, not %d.", u.Offset, chunk.offset))
	case size == nil && chunk.length > c.MaxSize-u.Offset:
		return c.tooLarge()
	case size == nil:
		return nil
	case chunk.size != nil && *chunk.size != *size:
		return badRequest("The upload's length is %d, and cannot be changed.", *size)
	case *size < u.Offset:
		return badRequest("Upload-Length is less than the %d bytes that have arrived.", u.Offset)
	}
	if err := c.checkSize(*size); err != nil && u.Size == nil {
		return err
	}
	if chunk.length > *size-u.Offset {
		return pastLength(*size)
	}
	return nil
}

// write takes the upload over, and commits the chunk to it. It returns the upload
// as last seen, also with an error.
func (c *class) write(ctx context.Context, u *upload, chunk chunk) (*upload, error) {
	var whole bool
	u, err := c.update(ctx, u, func(u *upload) error {
		if err := c.checkChunk(u, chunk); err != nil {
			return err
		}
		if whole = u.Size != nil && u.Offset == *u.Size; whole {
			return errUnchanged // A repeated finish.
		}
		u.fence()
		u.Epoch, u.Writing, u.Claim = u.Epoch+1, true, 0
		if u.Size == nil {
			u.Claim = *cmp.Or(chunk.size, new(u.Offset+max(chunk.length, 0)))
		}
		return c.holdToLimit(ctx, u)
	})
	if err != nil {
		return u, err
	}
	switch {
	case !whole:
		return c.receive(ctx, u, chunk)
	case chunk.length == 0:
		return u, nil
	}
	if err := expectEnd(chunk.body, pastLength(*u.Size)); !errors.Is(err, io.EOF) {
		return u, err
	}
	return u, nil
}

// receive commits a chunk, a segment at a time, as the writer of u's epoch.
func (c *class) receive(ctx context.Context, u *upload, chunk chunk) (*upload, error) {
	w := c.writers.enter(ctx, u)
	defer c.writers.leave(u.id, w)

	size, limit, overflow := cmp.Or(u.Size, chunk.size), c.MaxSize, c.tooLarge()
	if size != nil {
		limit, overflow = *size, pastLength(*size)
	}
	in, err := newIntake(chunk, u.HashState, limit-u.Offset, overflow)
	if err != nil {
		return c.release(ctx, u, u.Epoch, "", storeProblem(err))
	}
	defer in.close()
	position, allowed := u.Offset, u.reserved()
	in.admit = func(n int, last bool) (err error) {
		c.counts.received.Add(int64(n))
		if position += int64(n); position > allowed {
			u, allowed, err = c.grow(ctx, u, position, last)
		}
		return err
	}

	storing, stop := outlasting(ctx)
	defer stop()
	for more := true; more; {
		segment := Segment{Start: u.Offset, End: u.Offset}
		if in.beginSegment() {
			if u.Segments >= c.maxSegments() {
				return c.release(ctx, u, u.Epoch, "", problem.New(http.StatusRequestEntityTooLarge, "too_many_chunks",
					fmt.Sprintf("An upload has at most %d chunks. Start again with chunks of 256 KiB or more.", c.maxSegments())))
			}
			segment.Key = c.newKey(u)
			if err := c.blobs.Put(storing, segment.Key, in); err != nil {
				return c.release(ctx, u, u.Epoch, segment.Key, storeProblem(err))
			}
			segment.End += in.taken
		}
		if err := judge(in, chunk); err != nil {
			return c.release(ctx, u, u.Epoch, segment.Key, w.explain(err))
		}
		more = in.err == nil
		if u, err = c.commit(ctx, u, segment, in.hashState(), size, more); err != nil {
			return u, err
		}
	}
	if in.cut() && !u.finishing() {
		return u, w.explain(in.err)
	}
	return u, nil
}

// judge refuses a segment before it is committed. What came before a cut is kept,
// unless there is a checksum that it cannot be held to.
func judge(in *intake, chunk chunk) error {
	switch {
	case in.cut() && (chunk.checksum != nil || !in.salvageable()):
		return in.err
	case chunk.checksum != nil && !bytes.Equal(chunk.checksum.Sum(nil), chunk.digest):
		return problem.New(statusChecksumMismatch, "checksum_mismatch", "The chunk does not match its Upload-Checksum, and was not stored.")
	}
	return nil
}

// commit confirms a segment, whose bytes are durable by now, unless the writer has
// been fenced. With no more to come it also gives the epoch up.
func (c *class) commit(ctx context.Context, u *upload, segment Segment, hashState []byte, size *int64, more bool) (*upload, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	var added []Segment
	if segment.End > segment.Start {
		added = append(added, segment)
	}
	epoch := u.Epoch
	u, err := c.update(ctx, u, func(u *upload) error {
		if err := u.checkWriter(epoch); err != nil {
			return err
		}
		u.Offset, u.Segments, u.HashState, u.Size = segment.End, u.Segments+int64(len(added)), hashState, size
		u.Writing = more
		if u.finishing() {
			u.RetryAt = time.Now().Add(finishRetry)
		}
		return nil
	}, added...)
	// After a fault of the store the commit may stand, so then nothing is deleted.
	if status := statusOf(err); status != 0 && status < http.StatusInternalServerError {
		return c.release(ctx, u, epoch, segment.Key, err)
	}
	return u, err
}

// checkWriter refuses a writer that has been fenced.
func (u *upload) checkWriter(epoch int64) error {
	if u.ended() {
		return u.gone()
	}
	if !u.Writing || u.Epoch != epoch {
		return superseded()
	}
	return nil
}

// release gives the epoch up after a failure, and drops a blob that is certain not to
// have been committed. If that fails, the record tells the sweeper so.
func (c *class) release(ctx context.Context, u *upload, epoch int64, key string, cause error) (*upload, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	dropped := c.dropBlob(ctx, key)
	u, _ = c.update(ctx, u, func(u *upload) error { // The next writer or the sweeper fences it otherwise.
		current := u.Writing && u.Epoch == epoch
		if !current && dropped {
			return errUnchanged
		}
		u.Writing, u.Untidy = u.Writing && !current, u.Untidy || !dropped
		return nil
	})
	switch status := statusOf(cause); {
	case u.ended() && (status == http.StatusConflict || status >= http.StatusInternalServerError):
		return u, u.gone() // A store may fail a blob that is deleted while it is written.
	case u.finishing() && status == http.StatusConflict:
		return u, stillFinishing()
	}
	return u, cause
}

func (c *class) dropBlob(ctx context.Context, key string) bool {
	if key == "" {
		return true
	}
	err := c.blobs.Delete(ctx, key)
	if err != nil && !errors.Is(err, context.Canceled) {
		c.log.Warn("could not delete an unconfirmed blob", "key", key, "error", err)
	}
	return err == nil
}
