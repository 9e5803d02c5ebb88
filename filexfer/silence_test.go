package filexfer_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/middleware"
)

func TestASilentStoreHoldsNoRequestBeyondItsBudget(t *testing.T) {
	const budget = 3 * time.Second
	inBubble(t, func(t *testing.T, c client) {
		id := c.create(4)
		c.patch(id, 0, "ab").is(204)
		mend := c.fail("silent blobs")
		for name, request := range map[string]func() answer{
			"PATCH":    func() answer { return c.patch(id, 2, "xx") },
			"one-shot": func() answer { return c.do("POST", "/objects", "xx") },
		} {
			begun := time.Now()
			assert.GreaterOrEqual(t, request().Status, http.StatusInternalServerError, name)
			assert.Equal(t, budget, time.Since(begun), name)
		}
		mend()
		c.head(id).has("Upload-Offset", "2")
		c.patch(id, 2, "cd").is(204)
		c.serves(id, "abcd")
	}, func(s *site) { s.behind = middleware.StreamBudget(budget, time.Minute) })
}

// remoteBlobs takes a second to confirm a blob, and heeds its context meanwhile, as S3 does.
type remoteBlobs struct{ filexfer.BlobStore }

func (b remoteBlobs) Put(ctx context.Context, key string, content io.Reader) error {
	if err := b.BlobStore.Put(ctx, key, content); err != nil {
		return err
	}
	time.Sleep(time.Second)
	return ctx.Err()
}

func TestASlowStoreKeepsWhatCameBeforeTheClientLeft(t *testing.T) {
	inBubble(t, func(_ *testing.T, c client) {
		id := c.create(4)
		w := c.begin("PATCH", "/uploads/"+id, 4, patching(0)...)
		fmt.Fprint(w, "ab")
		w.Close()
		pass(2 * time.Second)
		c.head(id).is(200).at(2)
	}, func(s *site) { s.Blobs = remoteBlobs{s.Blobs} })
}
