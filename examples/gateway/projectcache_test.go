package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheProjectCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int64
		c := &projectCache{loads: map[string]*projectLoad{}, load: func(id string) (*liveProject, error) {
			number := loads.Add(1)
			if time.Sleep(time.Second); id == "none" {
				return nil, errNoProject
			}
			return &liveProject{plan: plan{StorageBytes: number}}, nil
		}}
		loadNumber := func() int64 {
			p, err := c.get(t.Context(), "p")
			require.NoError(t, err)
			return p.plan.StorageBytes
		}
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := c.get(hurried, "p")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, loadNumber(), "it joins the load of one who has left")

		time.Sleep(projectCacheTTL - time.Second - 1)
		assert.EqualValues(t, 1, loadNumber())
		time.Sleep(time.Nanosecond)
		c.loadOf("p")
		synctest.Wait()
		c.forget("p")
		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 3, loadNumber(), "the second load was forgotten midway")

		_, err = c.get(t.Context(), "none")
		require.ErrorIs(t, err, errNoProject)
		assert.Len(t, c.loads, 1, "a failure is not kept")

		for i := range projectCacheSize {
			c.loads[strconv.Itoa(i)] = nil
		}
		_, err = c.get(t.Context(), "one more")
		require.NoError(t, err)
		assert.Len(t, c.loads, projectCacheSize)
	})
}
