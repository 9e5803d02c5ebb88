package filexfer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/storetest"
)

func TestMemoryStoreConforms(t *testing.T) {
	storetest.Records(t, func(*testing.T) filexfer.RecordStore { return filexfer.NewMemoryStore() })
}

func TestDiskStoreConforms(t *testing.T) {
	storetest.Blobs(t, func(t *testing.T) filexfer.BlobStore {
		disk, err := filexfer.OpenDisk(t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, disk.Close()) })
		return disk
	})
}
