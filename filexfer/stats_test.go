package filexfer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

func TestStatsCountEachEventOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		id := c.store("abc", "def")
		c.patch(id, 6, "").is(204)
		c.serves(id, "abcdef")
		c.get("/objects/"+id, "Range", "bytes=1-2").is(206)
		several := c.get("/objects/"+id, "Range", "bytes=0-0,4-5").is(206)
		c.do("HEAD", "/objects/"+id, "").is(200)
		c.do("DELETE", "/objects/"+id, "").is(204)
		c.in("previews").do("POST", "/objects", png).is(201)
		c.patch(c.create(len(unwanted)), 0, unwanted).is(422)
		c.do("POST", "/objects", unwanted).is(422)
		c.tus("DELETE", "/uploads/"+c.create(1), "").is(204)
		for range 2 {
			c.tus("POST", "/uploads", "", "Upload-Length", "1", "Idempotency-Key", "k").is(201)
		}

		w := c.begin("POST", "/objects", 1)
		pass(time.Second)
		assert.EqualValues(t, 1, c.service.Stats().ActiveWriters)
		w.bring(t, "x")
		w.answer().is(201)
		pass(48 * time.Hour)
		assert.Equal(t, filexfer.Stats{
			UploadsCreated: 7, UploadsCompleted: 3, UploadsRejected: 2, UploadsExpired: 1,
			BytesReceived: int64(6 + len(png) + 2*len(unwanted) + 1), BytesSent: int64(6 + 2 + len(several.Body)),
		}, c.service.Stats())
	})
}

type neverDue struct{ filexfer.RecordStore }

func (neverDue) Due(context.Context, time.Time, int) ([]filexfer.Record, error) { return nil, errDown }

func TestStatsCountFailedSweeps(t *testing.T) {
	inBubble(t, func(t *testing.T, c client) {
		pass(2*time.Minute + time.Second)
		require.Error(t, c.service.Sweep(t.Context()))
		assert.EqualValues(t, 3, c.service.Stats().FailedSweeps)
	}, func(s *site) { s.Records = neverDue{s.Records} })
}
