package filexfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

const (
	// segmentPage is how many segments are looked up at a time.
	segmentPage = 64
	// maxSkip is the gap that is cheaper to read through than to open a blob anew, which
	// on S3 is a request. A check that walks a zip's entries leaves many such gaps.
	maxSkip = 64 << 10
)

// content reads an upload's committed bytes from its segments, which are never
// copied together. It keeps one blob open, so reading on costs no lookup.
type content struct {
	ctx  context.Context
	core *core
	id   string
	size int64

	mu       sync.Mutex
	segments []Segment     // The first is the open blob's.
	blob     io.ReadCloser // May be nil.
	at       int64         // Where blob stands.
	err      error         // The first failure of a store.
	closed   bool
}

func (c *core) open(ctx context.Context, u *upload) *content {
	return &content{ctx: ctx, core: c, id: u.id, size: u.Offset}
}

// close returns the first failure of a store, if there was one.
func (c *content) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.closeBlob()
	return c.err
}

// rest lets go of the open blob, which is a file or a connection, until the next read.
func (c *content) rest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeBlob()
}

func (c *content) closeBlob() {
	if c.blob != nil {
		_ = c.blob.Close() // It was only read.
		c.blob = nil
	}
}

// seek makes blob stand at the offset, and returns how much of it is left.
func (c *content) seek(offset int64) (int64, error) {
	if c.blob != nil && c.at == offset && offset < c.segments[0].End {
		return c.segments[0].End - offset, nil
	}
	if gap := offset - c.at; c.blob != nil && gap > 0 && gap <= maxSkip && offset < c.segments[0].End {
		if _, err := io.CopyN(io.Discard, c.blob, gap); err == nil {
			c.at = offset
			return c.segments[0].End - offset, nil
		}
	}
	c.closeBlob()
	for len(c.segments) > 0 && (offset < c.segments[0].Start || offset >= c.segments[0].End) {
		c.segments = c.segments[1:]
	}
	var err error
	if len(c.segments) == 0 {
		if c.segments, err = c.core.records.Segments(c.ctx, c.id, offset, segmentPage); err != nil {
			return 0, err
		}
		if len(c.segments) == 0 || c.segments[0].Start > offset {
			return 0, noSegment(c.id, offset)
		}
	}
	s := c.segments[0]
	blob, err := c.core.blobs.Open(c.ctx, s.Key, offset-s.Start)
	if err != nil {
		return 0, err
	}
	c.blob, c.at = blob, offset
	return s.End - offset, nil
}

// each gives use the blobs that hold n bytes from the offset, each cut to its part.
func (c *content) each(offset, n int64, use func(*io.LimitedReader) error) (total int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, fs.ErrClosed
	}
	for n = min(n, c.size-offset); total < n && c.err == nil; {
		var left int64
		if left, c.err = c.seek(offset + total); c.err != nil {
			break
		}
		want := min(left, n-total)
		part := &io.LimitedReader{R: c.blob, N: want}
		err = use(part)
		c.at, total = c.at+want-part.N, total+want-part.N
		if err != nil {
			return total, err
		}
		if part.N > 0 {
			c.err = fmt.Errorf("the blob %s is shorter than its record says", c.segments[0].Key)
		}
	}
	return total, c.err
}

func (c *content) ReadAt(p []byte, offset int64) (int, error) {
	rest := p
	n, err := c.each(offset, int64(len(p)), func(part *io.LimitedReader) error {
		n, err := io.ReadFull(part, rest[:part.N])
		if rest = rest[n:]; err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			c.err = err
			return err
		}
		return nil
	})
	if err == nil && n < int64(len(p)) {
		err = io.EOF
	}
	return int(n), err
}
