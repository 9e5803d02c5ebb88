package filexfer

import (
	"cmp"
	"context"
	"errors"
	"path"
)

// survey looks at every blob. It deletes the orphans that no record knew of, such
// as those of a writer that outlived its upload's end, and reports strays.
//
// A record is written before any byte, so a blob with no record at all means that
// the database has been restored, or is the wrong one. Deleting such a stray could
// destroy the only copy of a file.
func (s *Service) survey(ctx context.Context) error {
	strays, foreign, err := s.eachBlob(ctx, s.tidy, func(string) error { return nil })
	if strays+foreign > 0 {
		s.log.Warn("some stored files have no record: is this the right database?",
			"strays", strays, "of_another_database", foreign)
	}
	return err
}

// DeleteStrays deletes the blobs of this record store that have no record, and
// returns how many. Call it only once you know that the records are the right
// ones. Blobs that another record store wrote are never touched.
func (s *Service) DeleteStrays(ctx context.Context) (int, error) {
	strays, _, err := s.eachBlob(ctx, func(ctx context.Context, id string) error {
		_, err := s.records.Get(ctx, id)
		return err
	}, func(key string) error { return s.blobs.Delete(ctx, key) })
	return strays, err
}

// eachBlob calls visit for each upload that has blobs. Where that gives
// [ErrNotFound], it calls stray for each of them. It goes on past one upload's
// trouble, which would otherwise hide the same others every time.
func (s *Service) eachBlob(ctx context.Context, visit func(context.Context, string) error, stray func(key string) error) (strays, foreign int, first error) {
	var last string
	var missing bool
	for key, err := range s.blobs.List(ctx, "") {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return strays, foreign, cmp.Or(first, err)
		}
		id, _, ours := s.parseKey(key)
		if !ours {
			foreign++
			continue
		}
		if id != last {
			err = visit(ctx, id)
			last, missing, first = id, errors.Is(err, ErrNotFound), cmp.Or(first, ignoreRace(err))
		}
		if !missing || !s.exists(ctx, key) { // It may have gone, with its record, since it was listed.
			continue
		}
		if err := stray(key); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		strays++
	}
	return strays, foreign, first
}

// exists does not rely on Open, which cannot see what a failed Put has left in S3.
func (s *Service) exists(ctx context.Context, key string) bool {
	blob, err := s.blobs.Open(ctx, key, 0)
	if err == nil {
		_ = blob.Close() // It was not even read.
	}
	if !errors.Is(err, ErrNotFound) {
		return true
	}
	for listed, err := range s.blobs.List(ctx, path.Dir(key)+"/") {
		if err != nil || listed == key {
			return true
		}
	}
	return false
}
