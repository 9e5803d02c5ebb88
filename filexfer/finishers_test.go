package filexfer

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScansPastTheLimitWaitTheirTurn(t *testing.T) {
	onSite(t, func(t *testing.T, s *site, _, _ instance) {
		s.async = true
		a, gate := s.start(), make(chan struct{})
		var begun atomic.Int32
		s.intercept("check", func(c storeCall) error {
			begun.Add(1)
			<-gate
			return c.do()
		})
		for range 3 * maxScans {
			assert.Equal(t, http.StatusNoContent, a.stream(a.begin(1), 0, strings.NewReader("x")))
		}
		synctest.Wait()
		assert.EqualValues(t, maxScans, begun.Load())
		close(gate)
		synctest.Wait()
		assert.EqualValues(t, 3*maxScans, a.Stats().UploadsCompleted)
	})
}

func TestChecksPastTheLimitAreLeftToTheSweeper(t *testing.T) {
	onSite(t, func(t *testing.T, _ *site, a, _ instance) {
		for i := range maxFinishers {
			a.finishers.running[strconv.Itoa(i)] = &finisher{}
		}
		id := a.begin(1)
		assert.Equal(t, http.StatusLocked, a.stream(id, 0, strings.NewReader("x")))
		assert.Len(t, a.finishers.running, maxFinishers)

		clear(a.finishers.running)
		time.Sleep(finishRetry + time.Second)
		require.NoError(t, a.Sweep(t.Context()))
		assert.Equal(t, 1, a.offset(id))
	})
}
