package storetest

import (
	"fmt"
	"math"
	"strings"
	"time"
)

func shelved(id, owner string, rank int64) record {
	return record{ID: id, Version: 1, Project: "p", Class: "c", Shelf: "s", Owner: owner, Rank: rank, Data: "{}"}
}

// gives checks a query's answer against ids that are separated by spaces.
func (s records) gives(what string, found []record, err error, want string) {
	s.t.Helper()
	must(s.t, err)
	var ids []string
	for _, r := range found {
		ids = append(ids, r.ID)
	}
	same(s.t, what, ids, strings.Fields(want)...)
}

func (s records) listed(q query, want string) {
	s.t.Helper()
	found, err := s.store.List(s.t.Context(), q)
	s.gives(fmt.Sprintf("List %+v", q), found, err, want)
}

func (s records) lists() {
	for _, r := range []record{
		shelved("a-z", "ann", 5), shelved("top", "ann", math.MaxInt64), shelved("aa", "bob", 5),
		shelved("low", "bob", -1), shelved("a2", "ann", 5), shelved("ten", "", 10),
		{ID: "project", Version: 1, Project: "P", Class: "c", Shelf: "s", Owner: "ann", Data: "{}"},
		{ID: "class", Version: 1, Project: "p", Class: "d", Shelf: "s", Owner: "ann", Data: "{}"},
		{ID: "shelf", Version: 1, Project: "p", Class: "c", Shelf: "t", Owner: "ann", Data: "{}"},
		{ID: "none", Version: 1, Project: "p", Class: "c", Owner: "ann", Data: "{}"},
		{ID: "bare", Version: 1, Class: "c", Shelf: "s", Data: "{}"},
	} {
		s.put(r)
	}
	for _, c := range []struct {
		query
		want string
	}{
		{query{Limit: 9}, "top ten aa a2 a-z low"},
		{query{Limit: 2}, "top ten"},
		{query{}, ""},
		{query{Limit: 9, Owner: "ann"}, "top a2 a-z"},
		{query{Limit: 9, Owner: "an%"}, ""},
		{query{Limit: 9, AfterRank: 5, AfterID: "aa"}, "a2 a-z low"},
		{query{Limit: 9, AfterRank: 7, AfterID: "gone"}, "aa a2 a-z low"},
		{query{Limit: 9, AfterRank: -1, AfterID: "low"}, ""},
		{query{Limit: 1, AfterRank: 5}, "top"},
		{query{Limit: 9, Owner: "ann", AfterRank: 5, AfterID: "a2"}, "a-z"},
		{query{Limit: 2, Skip: 1}, "ten aa"},
		{query{Limit: 9, Skip: 6}, ""},
		{query{Limit: 1, Skip: 1, Owner: "ann", AfterRank: 10, AfterID: "ten"}, "a-z"},
	} {
		c.Project, c.Class, c.Shelf = "p", "c", "s"
		s.listed(c.query, c.want)
	}
	s.listed(query{Project: "p", Class: "c", Limit: 9}, "")
	s.listed(query{Class: "c", Shelf: "s", Limit: 9}, "bare")
}

func (s records) reshelves() {
	on := func(shelf, owner, want string) {
		s.t.Helper()
		s.listed(query{Project: "p", Class: "c", Shelf: shelf, Owner: owner, Limit: 9}, want)
	}
	r := shelved("a", "ann", 1)
	s.put(r)
	s.put(shelved("b", "ann", 2))
	r.Version, r.Rank, r.Owner = 2, 3, "bob"
	s.put(r)
	on("s", "", "a b")
	on("s", "ann", "b")
	on("s", "bob", "a")
	r.Version, r.Shelf = 3, "t"
	s.put(r)
	must(s.t, s.store.Delete(s.t.Context(), "b", 1))
	on("s", "", "")
	on("s", "ann", "")
	on("t", "", "a")
	r.Version, r.Shelf = 4, ""
	s.put(r)
	on("t", "bob", "")
}

func (s records) findsDue() {
	due := func(after time.Duration, limit int, want string) {
		s.t.Helper()
		found, err := s.store.Due(s.t.Context(), moment().Add(after).UTC(), limit)
		s.gives(fmt.Sprintf("%d due after %v", limit, after), found, err, want)
	}
	s.put(version("never", 1))
	for id, after := range map[string]time.Duration{"a": time.Hour, "b": 0, "c": time.Microsecond} {
		s.put(record{ID: id, Version: 1, Due: moment().Add(after), Data: "{}"})
	}
	due(-time.Microsecond, 9, "")
	due(0, 9, "b")
	due(time.Hour, 9, "b c a")
	due(time.Hour, 2, "b c")
	due(time.Hour, 0, "")
	s.put(record{ID: "b", Version: 2, Due: moment().Add(2 * time.Hour), Data: "{}"})
	due(2*time.Hour, 9, "c a b")
	s.put(version("c", 2))
	must(s.t, s.store.Delete(s.t.Context(), "a", 1))
	due(2*time.Hour, 9, "b")
}

func (s records) pagesProject() {
	for _, r := range []record{
		shelved("aa", "ann", 1), shelved("a-z", "bob", 2), shelved("B", "", 3),
		{ID: "a2", Version: 1, Project: "p", Data: "{}"},
		{ID: "b", Version: 1, Project: "p", Class: "d", Shelf: "t", Data: "{}"},
		{ID: "a3", Version: 1, Project: "P", Data: "{}"},
		{ID: "a4", Version: 1, Project: "pp", Data: "{}"},
		version("a5", 1),
	} {
		s.put(r)
	}
	gives := func(project, after string, limit int, want string) {
		s.t.Helper()
		found, err := s.store.OfProject(s.t.Context(), project, after, limit)
		s.gives(fmt.Sprintf("%d of %q after %q", limit, project, after), found, err, want)
	}
	gives("p", "", 9, "B a-z a2 aa b")
	gives("p", "", 0, "")
	gives("p", "a-z", 2, "a2 aa")
	gives("p", "a9", 9, "aa b")
	gives("p", "b", 9, "")
	gives("", "", 9, "a5")
	s.put(version("aa", 2))
	must(s.t, s.store.Delete(s.t.Context(), "b", 1))
	gives("p", "", 9, "B a-z a2")
}
