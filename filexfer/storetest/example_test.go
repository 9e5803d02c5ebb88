package storetest_test

import (
	"testing"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/storetest"
)

// The whole of a record store's conformance test, which go test runs under a name
// such as TestConformance.
func ExampleRecords() {
	_ = func(t *testing.T) {
		storetest.Records(t, func(*testing.T) filexfer.RecordStore { return filexfer.NewMemoryStore() })
	}
}

// Each part of the suite opens a store of its own.
func ExampleBlobs() {
	_ = func(t *testing.T) {
		storetest.Blobs(t, func(t *testing.T) filexfer.BlobStore {
			disk, err := filexfer.OpenDisk(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = disk.Close() })
			return disk
		})
	}
}
