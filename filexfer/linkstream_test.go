package filexfer_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

func Test004b_ADownloadEndsWithItsLinkButOutlastsItsExpiry(t *testing.T) {
	var removed atomic.Bool
	for name, tc := range map[string]struct {
		change func(c client, id string, l link)
		whole  bool
	}{
		"revoked":           {func(c client, id string, l link) { c.do("DELETE", "/objects/"+id+"/links/"+l.ID, "").is(204) }, false},
		"its maker removed": {func(client, string, link) { removed.Store(true) }, false},
		"expired and swept": {func(client, string, link) { pass(10 * time.Minute) }, true},
		"a passing fault":   {func(c client, _ string, _ link) { c.failOnce("record read") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			removed.Store(false)
			inBubble(t, func(t *testing.T, c client) {
				id := c.store(strings.Repeat("x", maxSize))
				l := c.link(id, "")
				resp, err := c.client.Do(c.as("").request("GET", l.URL, ""))
				require.NoError(t, err)
				defer resp.Body.Close()
				tc.change(c, id, l)
				pass(time.Second)
				n, err := io.Copy(io.Discard, resp.Body)
				assert.Equal(t, tc.whole, err == nil, err)
				assert.Equal(t, tc.whole, n == maxSize, n)
			}, authorising(func(ctx context.Context, a filexfer.Access) error {
				if removed.Load() {
					return filexfer.ErrDenied
				}
				return filexfer.OwnersOnly(ctx, a)
			}))
		})
	}
}

func TestACheckThatSkipsAheadKeepsItsBlobOpen(t *testing.T) {
	content := strings.Repeat("0123456789", 50_000)
	c := onLoopback(t, func(s *site) {
		s.Classes[0].Checks = []filexfer.Check{filexfer.CheckFunc(func(_ context.Context, file filexfer.File) error {
			for offset, one := 0, make([]byte, 1); offset < len(content); offset += 1001 {
				if _, err := file.Content.ReadAt(one, int64(offset)); err != nil || one[0] != content[offset] {
					return &filexfer.Rejection{Reason: "Another byte was read."}
				}
			}
			return nil
		})}
	})
	var opened atomic.Int32
	c.on("open blob", func() error { opened.Add(1); return nil })
	c.store(content[:200_000], content[200_000:])
	assert.EqualValues(t, 2, opened.Load(), "one for each segment")
}
