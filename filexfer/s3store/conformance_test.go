package s3store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/s3store"
	"github.com/biplane/biplane/filexfer/storetest"
	"github.com/biplane/biplane/internal/servers"
)

func connect(t testing.TB, url string) *s3store.Store {
	t.Helper()
	store, err := s3store.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestConforms(t *testing.T) {
	for name, prefix := range map[string]string{"at the root": "", "under a prefix": "/prod/files"} {
		t.Run(name, func(t *testing.T) {
			storetest.Blobs(t, func(t *testing.T) filexfer.BlobStore { return connect(t, servers.S3(t)+prefix) })
		})
	}
}
