package storetest

import (
	"errors"
	"fmt"

	"github.com/biplane/biplane/filexfer"
)

func reserving(id string, n int64, project string, bytes int64) record {
	return record{ID: id, Version: n, Project: project, Reserved: bytes, Data: "{}"}
}

func within(limit int64, r record) record {
	r.Limit = &limit
	return r
}

func (s records) totals(project string, want int64) {
	s.t.Helper()
	got, err := s.store.Stored(s.t.Context(), project)
	must(s.t, err)
	same(s.t, fmt.Sprintf("Stored of %q", project), []int64{got}, want)
}

func (s records) keepsTotals() {
	ctx := s.t.Context()
	s.totals("p", 0)
	s.put(reserving("a", 1, "p", 1<<40))
	s.put(reserving("b", 1, "p", 5))
	s.put(reserving("c", 1, "P", 7))
	s.put(reserving("d", 1, "", 9))
	s.totals("p", 1<<40+5)
	s.put(reserving("a", 2, "p", 10))
	s.put(reserving("a", 3, "p", 10), nth(0))
	s.totals("p", 15)

	is(s.t, "a second creation", s.store.Put(ctx, reserving("a", 1, "p", 99)), filexfer.ErrConflict)
	is(s.t, "a stale Put", s.store.Put(ctx, reserving("a", 3, "p", 0)), filexfer.ErrConflict)
	is(s.t, "a stale Delete", s.store.Delete(ctx, "a", 2), filexfer.ErrConflict)
	s.totals("p", 15)

	s.put(reserving("b", 2, "P", 6))
	s.holds(reserving("b", 2, "P", 6))
	s.totals("p", 10)
	s.totals("P", 13)
	must(s.t, s.store.Delete(ctx, "a", 3))
	s.totals("p", 0)
	s.put(reserving("a", 1, "p", 2))
	s.totals("p", 2)
	s.totals("", 9)
}

func (s records) holdsLimit() {
	refuses := func(r record, stored int64) {
		s.t.Helper()
		err := s.store.Put(s.t.Context(), r, nth(0))
		got, ok := errors.AsType[*filexfer.LimitError](err)
		if !ok {
			s.t.Fatalf("Put of %d bytes as %s: got the error %v, want a LimitError", r.Reserved, r.ID, err)
		}
		same(s.t, "the LimitError", []filexfer.LimitError{*got}, filexfer.LimitError{Stored: stored, Limit: *r.Limit})
		s.totals(r.Project, stored)
	}
	refuses(within(0, reserving("a", 1, "p", 1)), 0)
	s.lacks("a")
	s.put(reserving("other", 1, "q", 100))
	s.put(within(10, reserving("a", 1, "p", 4)))
	refuses(within(10, reserving("b", 1, "p", 7)), 4)
	s.put(within(10, reserving("b", 1, "p", 5)))
	refuses(within(10, reserving("a", 2, "p", 6)), 9)
	refuses(within(10, reserving("other", 2, "p", 100)), 9)
	s.totals("q", 100)
	s.holds(reserving("a", 1, "p", 4))
	s.put(within(10, reserving("a", 2, "p", 5)))
	s.holds(reserving("a", 2, "p", 5))

	is(s.t, "a conflict that is over the limit too", s.store.Put(s.t.Context(), within(0, reserving("a", 1, "p", 99))), filexfer.ErrConflict)
	s.put(within(0, reserving("a", 3, "p", 5)))
	s.put(within(0, reserving("a", 4, "p", 1)))
	s.put(within(0, reserving("c", 1, "p", 0)))
	s.put(reserving("c", 2, "p", 50))
	s.totals("p", 56)
}

// holdsLimitInRace has room for three in each round, so no more may win, and no fewer.
func (s records) holdsLimitInRace() {
	ctx := s.t.Context()
	for round := range 6 {
		id := func(racer int) string { return fmt.Sprint(round, "-", racer) }
		n := int64(1 + round%2) // Creations race, and then changes do.
		for racer := range racers * (round % 2) {
			s.put(reserving(id(racer), 1, "p", 0))
		}
		errs := race(func(racer int) error { return s.store.Put(ctx, within(35, reserving(id(racer), n, "p", 10))) })
		s.totals("p", 30)
		must(s.t, errors.Join(race(func(racer int) error {
			if _, refused := errors.AsType[*filexfer.LimitError](errs[racer]); refused {
				return nil
			}
			return errors.Join(errs[racer], s.store.Delete(ctx, id(racer), n))
		})...))
		s.totals("p", 0)
	}
}
