package filexfer_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/middleware"
)

// slowDeletes takes a second for each blob. On S3 each takes two requests, and a file may have thousands.
type slowDeletes struct{ filexfer.BlobStore }

func (b slowDeletes) Delete(ctx context.Context, key string) error {
	select {
	case <-time.After(time.Second):
		return b.BlobStore.Delete(ctx, key)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// After a 504 to its last PATCH, tus-js-client would get 410 to a HEAD, and send the whole file again.
func Test002f_AnAnswerDoesNotWaitUntilEverySegmentIsDeleted(t *testing.T) {
	for name, end := range map[string]func(c client, id string, offset int){
		"rejected":   func(c client, id string, offset int) { c.patch(id, offset, "D").refuses(422, "content_rejected") },
		"terminated": func(c client, id string, _ int) { c.tus("DELETE", "/uploads/"+id, "").is(204) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, c client) {
				id, offset := c.create(len(unwanted)), 0
				for chunk := range strings.SplitSeq(strings.TrimSuffix(unwanted, "D"), "") {
					c.patch(id, offset, chunk).is(204)
					offset++
				}
				began := time.Now()
				end(c, id, offset)
				assert.Less(t, time.Since(began), 15*time.Second)
				c.hides(id)
				c.holds(0)
				pass(3 * time.Minute)
				assert.Empty(t, c.blobs())
			}, func(s *site) {
				s.Blobs, s.behind = slowDeletes{s.Blobs}, middleware.StreamBudget(30*time.Second, time.Minute)
			})
		})
	}
}

// openBlobs counts the blobs that are open.
type openBlobs struct {
	filexfer.BlobStore
	count *atomic.Int32
}

type openBlob struct {
	io.ReadCloser
	count *atomic.Int32
}

func (b openBlobs) Open(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	blob, err := b.BlobStore.Open(ctx, key, offset)
	if err != nil {
		return nil, err
	}
	b.count.Add(1)
	return openBlob{blob, b.count}, nil
}

func (b openBlob) Close() error {
	b.count.Add(-1)
	return b.ReadCloser.Close()
}

func TestAFileThatWaitsForItsScanHoldsNoBlobOpen(t *testing.T) {
	var open atomic.Int32
	inBubble(t, func(t *testing.T, c client) {
		c = c.in("scanned")
		release := c.hold("scan")
		for range 12 {
			c.store(pdf)
		}
		synctest.Wait()
		assert.Zero(t, open.Load())
		release()
		synctest.Wait()
		assert.Len(t, c.list(), 12)
	}, func(s *site) { s.Blobs = openBlobs{s.Blobs, &open} })
}
