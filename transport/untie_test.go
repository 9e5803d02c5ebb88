package transport

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAConnectionIsSparedOnlyIfItsTetherWillNeverCloseIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closes := 0
		tether := &tether{close: func() { closes++ }}

		ctx, cancel := context.WithCancel(t.Context())
		tether.tie(ctx)
		assert.True(t, tether.untie())
		tether.hook() // The timer had fired, and was waiting for the lock.
		cancel()
		synctest.Wait()
		assert.Zero(t, closes)

		ctx, cancel = context.WithCancel(t.Context())
		tether.tie(ctx)
		time.Sleep(2 * tetherDelay)
		cancel()
		assert.False(t, tether.untie())
		synctest.Wait()
		assert.Equal(t, 1, closes)
	})
}
