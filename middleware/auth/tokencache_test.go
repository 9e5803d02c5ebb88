package auth

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware/identity"
)

func TestTheTokenCacheIsBoundedByTheSizeOfItsClaims(t *testing.T) {
	v, err := newJWTVerifier(JWTConfig{Secrets: []string{strings.Repeat("s", minSecretSize)}})
	require.NoError(t, err)
	const size = 6000
	const fits = tokenCacheBytes / (tokenEntryWeight + 2*size)
	large := &verifiedToken{caller: identity.Caller{Claims: identity.Claims(strings.Repeat("x", size))}}
	for i := range 3 * fits {
		v.verified.Set(digestOf(strconv.Itoa(i)), large)
	}
	v.verified.CleanUp()
	assert.Equal(t, fits, v.verified.EstimatedSize())
}
