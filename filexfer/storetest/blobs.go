package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/biplane/biplane/filexfer"
)

// Blobs tests a [filexfer.BlobStore]. Each call of open must return an empty one.
func Blobs(t *testing.T, open func(*testing.T) filexfer.BlobStore) {
	for _, c := range []struct {
		name string
		test func(blobs)
	}{
		{"Open reads what was put, from any offset", blobs.readsBack},
		{"Delete removes one blob, if it is there", blobs.deletes},
		{"List yields the keys under a prefix", blobs.lists},
		{"keys can be deleted as they are listed", blobs.deletesWhileListing},
		{"what a failed Put leaves is listed", blobs.listsLeftovers},
		{"neighbours can come and go at once", blobs.races},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(blobs{t, open(t)}) })
	}
}

type blobs struct {
	t     *testing.T
	store filexfer.BlobStore
}

// put gives each blob its key as content.
func (s blobs) put(keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		must(s.t, s.store.Put(s.t.Context(), key, iotest.OneByteReader(strings.NewReader(key))))
	}
}

func (s blobs) read(key string, offset int64) ([]byte, error) {
	blob, err := s.store.Open(s.t.Context(), key, offset)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(blob)
	return content, errors.Join(err, blob.Close())
}

func (s blobs) list(prefix string) (keys []string, err error) {
	for key, err := range s.store.List(s.t.Context(), prefix) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys, nil
}

func (s blobs) listed(prefix string, want ...string) {
	s.t.Helper()
	keys, err := s.list(prefix)
	must(s.t, err)
	same(s.t, fmt.Sprintf("List %q", prefix), keys, want...)
}

func (s blobs) readsBack() {
	// The largest is more than one part of an object store's.
	for _, size := range []int{0, 1, 256<<10 + 1, 11 << 20} {
		key, content := fmt.Sprintf("p/u/%d-a", size), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content) // It never fails.
		// The reader tells nothing of its length, and ends along with its last bytes.
		must(s.t, s.store.Put(s.t.Context(), key, iotest.DataErrReader(bytes.NewReader(content))))
		for _, offset := range []int{0, size / 2, max(size-1, 0), size} {
			got, err := s.read(key, int64(offset))
			must(s.t, err)
			if !bytes.Equal(got, content[offset:]) {
				s.t.Errorf("%d bytes read from %d give %d that differ", size, offset, len(got))
			}
		}
	}
}

func (s blobs) deletes() {
	s.put("p/u/1", "p/u/2")
	for _, key := range []string{"p/u/1", "p/u/1", "p/u/3", "p/v/1", "q/u/1", "r"} {
		must(s.t, s.store.Delete(s.t.Context(), key))
		_, err := s.read(key, 0)
		is(s.t, "Open of "+key, err, filexfer.ErrNotFound)
	}
	s.listed("", "p/u/2")
	must(s.t, s.store.Delete(s.t.Context(), "p/u/2"))
	s.listed("")
	s.put("p/u/4")
	s.listed("", "p/u/4")
}

func (s blobs) lists() {
	s.listed("")
	all := []string{"p/u/1", "p/u/2", "p/uu/1", "pp/u/1", "top"}
	s.put(all...)
	s.listed("p/", all[:3]...)
	s.listed("p/u/", all[:2]...)
	s.listed("p/v/")
	s.listed("q/u/")
	s.listed("", all...)
	for range s.store.List(s.t.Context(), "") {
		break // To yield again would panic.
	}
}

func (s blobs) deletesWhileListing() {
	const each = 40
	must(s.t, errors.Join(race(func(racer int) (err error) {
		for i := 0; i < each && err == nil; i++ {
			err = s.store.Put(s.t.Context(), fmt.Sprintf("p/%d/%d-%d", racer/(racers-1), racer, i), strings.NewReader("x"))
		}
		return err
	})...))
	seen := 0
	for key, err := range s.store.List(s.t.Context(), "p/") {
		must(s.t, err)
		must(s.t, s.store.Delete(s.t.Context(), key))
		seen++
	}
	same(s.t, "the number listed", []int{seen}, racers*each)
	s.listed("")
}

func (s blobs) listsLeftovers() {
	// A careless store takes either error for the end. The second comes after an
	// object store's first part.
	for size, cause := range map[int]error{300 << 10: io.ErrUnexpectedEOF, 11 << 20: fmt.Errorf("cut: %w", io.EOF)} {
		key := fmt.Sprintf("p/u/%d-a", size)
		if s.store.Put(s.t.Context(), key, io.MultiReader(bytes.NewReader(make([]byte, size)), iotest.ErrReader(cause))) == nil {
			s.t.Errorf("Put succeeded with content that broke off after %d bytes", size)
		}
		if _, err := s.read(key, 0); !errors.Is(err, filexfer.ErrNotFound) {
			s.listed("p/u/", key)
		}
		must(s.t, s.store.Delete(s.t.Context(), key))
		s.listed("")
	}
}

// races keeps one prefix on the edge of being empty.
func (s blobs) races() {
	ctx := s.t.Context()
	must(s.t, errors.Join(race(func(racer int) error {
		for i := range 20 {
			key := fmt.Sprintf("p/u/%d-%02d", racer, i)
			if err := s.store.Put(ctx, key, strings.NewReader(key)); err != nil {
				return err
			}
			content, err1 := s.read(key, 0)
			keys, err2 := s.list("p/")
			err3 := s.store.Delete(ctx, key)
			_, err4 := s.list("p/u/")
			if err := errors.Join(err1, err2, err3, err4); err != nil {
				return err
			}
			if string(content) != key || !slices.Contains(keys, key) {
				return fmt.Errorf("%s holds %q, and the list is %q", key, content, keys)
			}
		}
		return nil
	})...))
	s.listed("")
}
