package identity_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware/identity"
)

func TestARequestHasOneInfo(t *testing.T) {
	outer := identity.Set(t.Context(), identity.Info{RequestID: "first"})
	before := identity.From(outer)
	identity.Set(context.WithoutCancel(outer), identity.Info{RequestID: "second"})

	assert.Equal(t, "second", identity.From(outer).RequestID)
	assert.Equal(t, "first", before.RequestID)
	assert.Zero(t, identity.From(t.Context()))
}

func TestDecode(t *testing.T) {
	claims := struct{ Plan string }{"free"}
	require.NoError(t, identity.Claims("").Decode(&claims))
	assert.Equal(t, "free", claims.Plan)
	assert.Error(t, identity.Claims(`{"plan":1}`).Decode(&claims))
}
