// Package storetest is the conformance suite for filexfer's stores. A store that
// passes it can stand in for any other. Run it with the race detector:
//
//	func TestConformance(t *testing.T) {
//		storetest.Records(t, func(t *testing.T) filexfer.RecordStore { return openEmptyStore(t) })
//	}
//
// It cannot cut the power or fill a disk, so durability and ErrFull are for a store's
// own tests.
package storetest
