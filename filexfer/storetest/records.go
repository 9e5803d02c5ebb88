package storetest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/biplane/biplane/filexfer"
)

// Records tests a [filexfer.RecordStore]. Each call of open must return an empty one.
func Records(t *testing.T, open func(*testing.T) filexfer.RecordStore) {
	for _, c := range []struct {
		name string
		test func(records)
	}{
		{"every field is kept", records.keepsFields},
		{"Put takes only the next version", records.swaps},
		{"Delete takes only that version", records.deletes},
		{"Segments start at the one that holds the offset", records.pagesSegments},
		{"List selects and orders", records.lists},
		{"List follows changes", records.reshelves},
		{"Due is earliest first", records.findsDue},
		{"of racing changes one wins", records.hasOneWinner},
		{"a record and its segments change in one step", records.isAtomic},
		{"texts may hold any bytes", records.keepsAnyText},
		{"OfProject pages through all of a project's records", records.pagesProject},
		{"Stored is the sum of Reserved", records.keepsTotals},
		{"Limit refuses only growth, and then changes nothing", records.holdsLimit},
		{"racing changes never pass the Limit", records.holdsLimitInRace},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(records{t, open(t)}) })
	}
}

type (
	record  = filexfer.Record
	segment = filexfer.Segment
	query   = filexfer.Query
)

type records struct {
	t     *testing.T
	store filexfer.RecordStore
}

func (s records) put(r record, added ...segment) {
	s.t.Helper()
	must(s.t, s.store.Put(s.t.Context(), r, added...))
}

// holds checks a record and all of its segments.
func (s records) holds(want record, segments ...segment) {
	s.t.Helper()
	got, err := s.store.Get(s.t.Context(), want.ID)
	must(s.t, err)
	s.sameRecords("Get", []record{got}, want)
	same(s.t, "Segments", s.segments(want.ID, 0, 1000), segments...)
}

func (s records) lacks(id string) {
	s.t.Helper()
	_, err := s.store.Get(s.t.Context(), id)
	is(s.t, "Get of "+id, err, filexfer.ErrNotFound)
	same(s.t, "Segments of "+id, s.segments(id, 0, 1000))
}

// sameRecords lets a store choose the time zone.
func (s records) sameRecords(what string, got []record, want ...record) {
	s.t.Helper()
	inUTC := func(list []record) (out []record) {
		for _, r := range list {
			r.Due = r.Due.UTC()
			out = append(out, r)
		}
		return out
	}
	same(s.t, what, inUTC(got), inUTC(want)...)
}

func (s records) segments(id string, offset int64, limit int) []segment {
	s.t.Helper()
	found, err := s.store.Segments(s.t.Context(), id, offset, limit)
	must(s.t, err)
	return found
}

func version(id string, n int64) record {
	return record{ID: id, Version: n, Data: fmt.Sprintf(`{"n":%d}`, n)}
}

// nth returns segments that follow one another, past what 32 bits can count.
func nth(n int64) segment {
	return segment{Start: n << 32, End: (n + 1) << 32, Key: "k/" + strconv.FormatInt(9-n, 10)}
}

func moment() time.Time { return time.Date(2040, 2, 3, 4, 5, 6, 7000, time.FixedZone("", 3600)) }

func (s records) keepsFields() {
	s.lacks("a")
	r := record{
		ID: "a", Version: 1, Project: "p'; --", Class: "c", Shelf: "s", Owner: "user:Zoë 日本", Rank: math.MinInt64,
		Due: moment(), Reserved: 1 << 50, Data: `{"b": 1.0,  "a": "\u0000 é ` + strings.Repeat("x", 100<<10) + `"}`,
	}
	s.put(r)
	s.holds(r)
	s.lacks("A")
	listed, err := s.store.List(s.t.Context(), query{Project: r.Project, Class: "c", Shelf: "s", Limit: 9})
	must(s.t, err)
	s.sameRecords("List", listed, r)
	due, err := s.store.Due(s.t.Context(), moment(), 9)
	must(s.t, err)
	s.sameRecords("Due", due, r)

	s.put(version("a", 2))
	s.holds(version("a", 2))
	r.Version, r.Due = 3, moment().Add(400*time.Nanosecond)
	s.put(r)
	r.Due = moment()
	s.holds(r)
}

// keepsAnyText has what a database may refuse, cut short, or take for an escape.
func (s records) keepsAnyText() {
	var long strings.Builder // Digests do not compress.
	for i := range 200 {
		fmt.Fprintf(&long, "%x", sha256.Sum256([]byte{byte(i)}))
	}
	for _, text := range []string{"a", "a\x00b", "a\x00c", "\xff\xfe", `\x61`, `\`, "日本"} {
		s.lacks(text)
		r := record{ID: text, Version: 1, Project: text, Class: text, Shelf: text, Owner: long.String() + text, Data: text, Reserved: 1}
		s.put(r, segment{End: 1, Key: text})
		r.Version++
		s.put(r)
		s.holds(r, segment{End: 1, Key: text})
		s.totals(text, 1)
		q := query{Project: text, Class: text, Shelf: text, Owner: r.Owner, AfterRank: 1, AfterID: text, Limit: 9}
		listed, err := s.store.List(s.t.Context(), q)
		must(s.t, err)
		s.sameRecords("List", listed, r)
		q.Owner += "\x00"
		s.listed(q, "")
	}
}

func (s records) swaps() {
	refuses := func(versions ...int64) {
		for _, n := range versions {
			is(s.t, fmt.Sprint("Put of version ", n), s.store.Put(s.t.Context(), record{ID: "a", Version: n, Data: "{}"}, nth(5)), filexfer.ErrConflict)
		}
	}
	refuses(0, 2)
	s.lacks("a")
	s.put(version("a", 1), nth(0))
	refuses(0, 1, 3)
	s.holds(version("a", 1), nth(0))
	s.put(version("a", 2))
	s.put(version("a", 3), nth(1), nth(2))
	refuses(1, 2, 3, 5)
	s.holds(version("a", 3), nth(0), nth(1), nth(2))
}

func (s records) deletes() {
	ctx := s.t.Context()
	is(s.t, "Delete of nothing", s.store.Delete(ctx, "a", 0), filexfer.ErrConflict)
	s.put(version("a", 1), nth(0))
	s.put(version("a", 2))
	s.put(version("ab", 1), nth(0))
	for _, n := range []int64{0, 1, 3} {
		is(s.t, fmt.Sprint("Delete of version ", n), s.store.Delete(ctx, "a", n), filexfer.ErrConflict)
	}
	s.holds(version("a", 2), nth(0))
	must(s.t, s.store.Delete(ctx, "a", 2))
	is(s.t, "a second Delete", s.store.Delete(ctx, "a", 2), filexfer.ErrConflict)
	is(s.t, "Put after Delete", s.store.Put(ctx, version("a", 3), nth(1)), filexfer.ErrConflict)
	s.lacks("a")
	s.holds(version("ab", 1), nth(0))
	s.put(version("a", 1))
	s.holds(version("a", 1))
}

func (s records) pagesSegments() {
	all := []segment{nth(0), nth(1), nth(2)}
	s.put(version("a", 1), all...)
	s.put(version("b", 1), nth(0))
	all[0].Key = "the caller's to change"
	s.segments("a", 0, 9)[1].Key = "and so is this"
	for _, c := range []struct {
		offset int64
		limit  int
		want   []segment
	}{
		{0, 9, []segment{nth(0), nth(1), nth(2)}},
		{0, 0, nil},
		{nth(0).End - 1, 2, []segment{nth(0), nth(1)}},
		{nth(1).Start, 1, []segment{nth(1)}},
		{nth(1).Start + 1, 9, []segment{nth(1), nth(2)}},
		{nth(2).End, 9, nil},
	} {
		same(s.t, fmt.Sprintf("%d from %d", c.limit, c.offset), s.segments("a", c.offset, c.limit), c.want...)
	}
}

func (s records) hasOneWinner() {
	// Creations race first, then replacements, and last Deletes race with those.
	const rounds = 10
	var kept []segment
	for n := int64(1); n <= rounds; n++ {
		entry := func(racer int) (record, segment) {
			added := nth(n - 1)
			added.Key = strconv.Itoa(racer)
			return record{ID: "a", Version: n, Data: strconv.Itoa(racer)}, added
		}
		deletes := func(racer int) bool { return n == rounds && racer%2 == 0 }
		var winners []int
		for racer, err := range race(func(racer int) error {
			if deletes(racer) {
				return s.store.Delete(s.t.Context(), "a", n-1)
			}
			r, added := entry(racer)
			return s.store.Put(s.t.Context(), r, added)
		}) {
			if err == nil {
				winners = append(winners, racer)
			} else {
				is(s.t, "a loser", err, filexfer.ErrConflict)
			}
		}
		if len(winners) != 1 {
			s.t.Fatalf("version %d was won by %v", n, winners)
		}
		if r, added := entry(winners[0]); deletes(winners[0]) {
			s.lacks("a")
		} else {
			kept = append(kept, added)
			s.holds(r, kept...)
		}
	}
}

// isAtomic has each racer add segments, and check that they are never behind the record nor ahead.
func (s records) isAtomic() {
	const last = 40
	ctx := s.t.Context()
	s.put(version("a", 1), nth(0))
	must(s.t, errors.Join(race(func(int) error {
		for {
			before, err1 := s.store.Get(ctx, "a")
			segments, err2 := s.store.Segments(ctx, "a", 0, 1000)
			after, err3 := s.store.Get(ctx, "a")
			if err := errors.Join(err1, err2, err3); err != nil {
				return err
			}
			if n := int64(len(segments)); n < before.Version || n > after.Version {
				return fmt.Errorf("%d segments between versions %d and %d", n, before.Version, after.Version)
			}
			if after.Version >= last {
				return nil
			}
			if err := s.store.Put(ctx, version("a", after.Version+1), nth(after.Version)); err != nil && !errors.Is(err, filexfer.ErrConflict) {
				return err
			}
		}
	})...))
}
