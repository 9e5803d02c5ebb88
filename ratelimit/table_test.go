package ratelimit

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhichBucketsATableKeeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, quota := newTable(2), Quota{Rate: 1, Burst: 10}
		kept := func(keys ...uint64) []uint64 {
			for _, key := range keys {
				table.take(key, quota)
			}
			return slices.Sorted(maps.Keys(table.buckets))
		}
		assert.Equal(t, []uint64{1, 3}, kept(1, 2, 2, 1, 1, 3), "the fullest goes, though it was not at first")

		*table.slot(4, quota) = quota.window()
		assert.Equal(t, []uint64{1, 3}, kept(4), "a refused newcomer evicts nobody")

		time.Sleep(time.Minute)
		assert.Equal(t, []uint64{5}, kept(5), "those that are full again go")
	})
}
