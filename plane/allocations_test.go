//go:build !race

// Under the race detector a sync.Pool drops items, and the compiler keeps less on
// the stack, so the count would not be the chain's own.

package plane_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWholeChainAllocations(t *testing.T) {
	assert.LessOrEqual(t, testing.AllocsPerRun(1000, wholeChain(t)), 12.0)
}
