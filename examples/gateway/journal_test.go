package main

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
)

// openStore opens a new database in the test's own process.
func openStore(tb testing.TB, postgres bool) (s *store) {
	var err error
	if postgres {
		s, err = openPostgres(tb.Context(), newDatabase(tb))
	} else {
		s, err = openSQLite(tb.Context(), filepath.Join(tb.TempDir(), "gateway.db"))
	}
	require.NoError(tb, err)
	tb.Cleanup(s.close)
	return s
}

func mustExec(tb testing.TB, s *store, statement string, args ...any) {
	tb.Helper()
	_, err := s.db.ExecContext(tb.Context(), statement, args...)
	require.NoError(tb, err)
}

// finished is a request that received 1 byte and sent 10.
func finished(project, path string) *middleware.Finished {
	return &middleware.Finished{
		Outcome: middleware.Outcome{Status: 200, Received: 1, Sent: 10}, Info: identity.Info{Caller: identity.Caller{Project: project}}, Path: path,
	}
}

func everyEntry(project string) logSearch {
	return logSearch{project: project, before: logPlace{At: math.MaxInt64 / 2}, matches: func(*logEntry) bool { return true }, limit: maxPageSize}
}

// totalOf adds up a project's stored usage around the present.
func totalOf(t *testing.T, s *store, project string) (total usage) {
	days, err := s.usageOf(t.Context(), project, time.Now().Add(-day), time.Now().Add(day))
	require.NoError(t, err)
	for _, d := range days {
		total.add(d.usage)
	}
	return total
}

func TestASheetCountsOnceWhateverBecameOfItsCommit(t *testing.T) {
	t.Parallel()
	s, j, other := openStore(t, onPostgres()), newJournal(), newJournal()
	flush := func(j *journal, due bool) {
		t.Helper()
		was, err := j.flush(t.Context(), s, true)
		require.NoError(t, err)
		require.Equal(t, due, was)
	}

	// The commit took effect, but its answer was lost.
	j.add(finished("p", "/1"))
	j.unsent = j.turnSheet(true)
	require.NoError(t, s.storeSheet(t.Context(), j.writer, j.unsent))
	j.add(finished("p", "/2"))
	flush(j, true)
	assert.Equal(t, usage{Requests: 1, Received: 1, Sent: 10}, totalOf(t, s, "p"))

	// The next fails half-way, after its logs.
	mustExec(t, s, `ALTER TABLE daily_usage RENAME TO away`)
	_, err := j.flush(t.Context(), s, true)
	require.Error(t, err)
	mustExec(t, s, `ALTER TABLE away RENAME TO daily_usage`)
	j.add(finished("p", "/3"))
	flush(j, true)
	flush(j, true)
	flush(j, false)
	other.add(finished("p", "/4")) // Another gateway numbers its own sheets.
	flush(other, true)

	assert.Equal(t, usage{Requests: 4, Received: 4, Sent: 40}, totalOf(t, s, "p"))
	logs, _, err := s.searchLogs(t.Context(), everyEntry("p"))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"/4", "/3", "/2", "/1"}, mapped(logs, func(e logEntry) string { return e.Path }))
}

func mapped[T, U any](items []T, f func(T) U) []U {
	all := []U{}
	for _, item := range items {
		all = append(all, f(item))
	}
	return all
}

func TestMidnightDividesUsageAndAStreamIsOneRequest(t *testing.T) {
	t.Parallel()
	s, j := openStore(t, onPostgres()), newJournal()
	var sheets []*sheet
	var midnight time.Time
	synctest.Test(t, func(t *testing.T) {
		midnight = time.Now().Truncate(day).Add(day)
		time.Sleep(time.Until(midnight) - 1)
		stream := j.follow(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
			sheets = append(sheets, j.turnSheet(true))
			assert.Nil(t, j.turnSheet(true), "a silent stream costs no write")
			j.add(finished("unary", "/"))
			time.Sleep(time.Nanosecond)
			j.add(finished("unary", "/"))
			_, _ = io.WriteString(w, "today")
		}))
		middleware.Observe(middleware.ObserverFunc(func(f middleware.Finished) { j.add(&f) }))(
			middleware.BodyLimit(100)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				stream.ServeHTTP(w, r.WithContext(identity.Set(r.Context(), finished("stream", "").Info)))
			}))).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", "/", strings.NewReader("yesterday")))
		sheets = append(sheets, j.turnSheet(true))
	})
	assert.Empty(t, j.streams)
	for _, sheet := range sheets {
		require.NoError(t, s.storeSheet(t.Context(), j.writer, sheet))
	}
	for project, want := range map[string][2]usage{
		"stream": {{Requests: 1, Received: 9, Sent: 9}, {Sent: 5}},
		"unary":  {{Requests: 1, Received: 1, Sent: 10}, {Requests: 1, Received: 1, Sent: 10}},
	} {
		both := []dailyUsage{{project, "2000-01-01", want[0]}, {project, "2000-01-02", want[1]}}
		for from, days := range map[time.Time][]dailyUsage{midnight.Add(-1): both, midnight: both[1:]} {
			got, err := s.usageOf(t.Context(), project, from, midnight)
			require.NoError(t, err)
			assert.Equal(t, days, got)
		}
	}
}

func TestNoSheetWaitsLongerThanFourSeconds(t *testing.T) {
	t.Parallel()
	for projects, longest := range map[int]time.Duration{1: journalTick, 20_000: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			j := newJournal()
			for range projects {
				j.add(finished(newID("prj"), "/"))
			}
			time.Sleep(longest)
			assert.NotNil(t, j.turnSheet(false), projects)
		})
	}
}

func TestAFullSheetDropsTheNoisiestLogsFirstAndNeverUsage(t *testing.T) {
	t.Parallel()
	const requests = 20_000
	j, path := newJournal(), strings.Repeat("x", 1000)
	sum := func(project string) (total usage, logged int64) {
		for key, a := range j.current.accounts {
			if key.project == project {
				total.add(a.usage)
				for _, batch := range a.batches {
					assert.Less(t, len(batch.entries), maxBatchBytes+2*len(path))
					require.NoError(t, readEntries(batch.entries, 0, func(logEntry) { logged++ }))
				}
			}
		}
		return total, logged
	}
	for range requests {
		j.add(finished("noisy", path))
	}
	j.add(finished("quiet", path))
	noisy, logged := sum("noisy")
	assert.Less(t, logged, int64(requests))
	assert.Equal(t, usage{Requests: requests, Received: requests, Sent: 10 * requests, LogsDropped: requests - logged}, noisy)
	assert.Equal(t, noisy.LogsDropped, j.dropped.Load())
	_, logged = sum("quiet")
	assert.EqualValues(t, 1, logged)

	// Many projects, each within its share, cannot take the sheet past its bound.
	for range 100 {
		project := newID("prj")
		for range 200 {
			j.add(finished(project, path))
		}
	}
	assert.Less(t, j.current.bytes, maxSheetBytes+2*len(path))
	j.add(finished("late", path))

	s, full := openStore(t, onPostgres()), j.turnSheet(false)
	require.NotNil(t, full, "a full sheet does not wait")
	for _, a := range full.accounts {
		a.batches = nil // Storing them would take long, and show nothing more.
	}
	require.NoError(t, s.storeSheet(t.Context(), j.writer, full))
	assert.Equal(t, noisy, totalOf(t, s, "noisy"))
	assert.Equal(t, usage{Requests: 1, Received: 1, Sent: 10, LogsDropped: 1}, totalOf(t, s, "late"))
}

func TestAnEntryComesBackWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	address := netip.MustParseAddr("2001:db8::1")
	batch := appendEntry(nil, 7, &middleware.Finished{
		Outcome: middleware.Outcome{
			Plane: "data", Route: "/r/", Method: "GET", Status: 429, Code: "c", Limiter: "l", Duration: 1500 * time.Microsecond, Received: 1 << 40, Sent: 3,
		},
		Info: identity.Info{RequestID: "id", ClientIP: address, Caller: identity.Caller{ID: "ann", Role: "anon"}}, Path: "/\x00\xff\n",
	})
	var got []logEntry
	keep := func(e logEntry) { got = append(got, e) }
	require.NoError(t, readEntries(batch, 9, keep))
	for size := 1; size < len(batch); size++ {
		require.Error(t, readEntries(batch[:size], 9, keep), size)
	}
	require.Error(t, readEntries([]byte{2, 2, 2, 2, 2, 1}, 9, keep), "a length below 0")
	require.Error(t, readEntries([]byte(strings.Repeat("\xff", 11)), 9, keep), "a number over 64 bits")
	assert.Equal(t, []logEntry{{
		logPlace{7, 9}, time.Unix(0, 7).UTC(), 429, 1.5, 1 << 40, 3, "id", "data", "GET", "/r/", "/\x00\xff\n", "ann", "anon", "c", "l", address,
	}}, got)
}
