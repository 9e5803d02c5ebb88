package sqlstore_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/sqlstore"
	"github.com/biplane/biplane/filexfer/storetest"
)

const (
	wal  = "journal_mode(WAL)"
	full = "synchronous(FULL)"
)

func newFile(t *testing.T) string { return filepath.Join(t.TempDir(), "files.db") }

func connect(t *testing.T, file string, pragmas ...string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma="+strings.Join(append(pragmas, "busy_timeout(60000)"), "&_pragma="))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func tryOpen(t *testing.T, db *sql.DB) (*sqlstore.Store, error) {
	return sqlstore.Open(t.Context(), sqlstore.Config{DB: db, Dialect: sqlstore.SQLite})
}

func open(t *testing.T, db *sql.DB) *sqlstore.Store {
	store, err := tryOpen(t, db)
	require.NoError(t, err)
	return store
}

func exec(t *testing.T, db *sql.DB, statement string) {
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func first() filexfer.Record { return filexfer.Record{ID: "a", Version: 1, Data: "{}"} }

func TestConformance(t *testing.T) {
	storetest.Records(t, func(t *testing.T) filexfer.RecordStore { return open(t, connect(t, newFile(t), wal, full)) })
}

func TestConformanceOfTwoInstancesOnOneFile(t *testing.T) {
	storetest.Records(t, func(t *testing.T) filexfer.RecordStore {
		file := newFile(t)
		return &twoWriters{Store: open(t, connect(t, file, wal, full)), other: open(t, connect(t, file, wal, full))}
	})
}

// twoWriters gives every second Put to another store, so that only the database can settle a race.
type twoWriters struct {
	*sqlstore.Store
	other *sqlstore.Store
	puts  atomic.Int64
}

func (w *twoWriters) Put(ctx context.Context, r filexfer.Record, added ...filexfer.Segment) error {
	return []*sqlstore.Store{w.Store, w.other}[w.puts.Add(1)%2].Put(ctx, r, added...)
}

func TestInstancesStartTogether(t *testing.T) {
	file := newFile(t)
	exec(t, connect(t, file, wal), `CREATE TABLE of_the_program (a TEXT)`)
	var all sync.WaitGroup
	for range 4 {
		db := connect(t, file, wal, full)
		all.Go(func() {
			_, err := tryOpen(t, db)
			assert.NoError(t, err)
		})
	}
	all.Wait()
}

func TestRecordsOutliveTheConnection(t *testing.T) {
	file, segment := newFile(t), filexfer.Segment{End: 3, Key: "k"}
	db := connect(t, file, wal, full)
	require.NoError(t, open(t, db).Put(t.Context(), first(), segment))
	require.NoError(t, db.Close())

	store := open(t, connect(t, file, wal, full))
	r, err := store.Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, first(), r)
	segments, err := store.Segments(t.Context(), "a", 0, 9)
	require.NoError(t, err)
	assert.Equal(t, []filexfer.Segment{segment}, segments)
}

func TestAnUnknownFormatIsRefusedAndUntouched(t *testing.T) {
	for version, want := range map[string]string{
		"2":  "the tables have format 2, and this version reads up to 1: use a newer one",
		"-1": "filexfer_format is damaged",
	} {
		file := newFile(t)
		db := connect(t, file, wal, full)
		require.NoError(t, open(t, db).Put(t.Context(), first()))
		exec(t, db, `UPDATE filexfer_format SET version = `+version)
		require.NoError(t, db.Close())
		before, err := os.ReadFile(file)
		require.NoError(t, err)

		db = connect(t, file, wal, full)
		_, err = tryOpen(t, db)
		require.ErrorContains(t, err, want)
		require.NoError(t, db.Close())
		after, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, before, after)
	}
}

func TestOpenRefusesWhatCouldLoseACommit(t *testing.T) {
	for pragmas, want := range map[string]string{
		"journal_mode(WAL) synchronous(NORMAL)":  "synchronous=FULL",
		"journal_mode(WAL) synchronous(OFF)":     "synchronous=FULL",
		"journal_mode(OFF) synchronous(FULL)":    "journal_mode=off",
		"journal_mode(MEMORY) synchronous(FULL)": "journal_mode=memory",
	} {
		_, err := tryOpen(t, connect(t, newFile(t), strings.Fields(pragmas)...))
		assert.ErrorContains(t, err, want, pragmas)
	}
}

func TestOpenNeedsADatabaseAndItsDialect(t *testing.T) {
	for _, cfg := range []sqlstore.Config{{Dialect: sqlstore.SQLite}, {DB: connect(t, newFile(t))}} {
		_, err := sqlstore.Open(t.Context(), cfg)
		assert.ErrorContains(t, err, "give a DB, and its Dialect")
	}
}

func TestEveryConnectionMustBeDurable(t *testing.T) {
	db := connect(t, newFile(t), wal, "synchronous(NORMAL)")
	exec(t, db, `PRAGMA synchronous = FULL`)
	store := open(t, db)
	db.SetMaxIdleConns(0) // The one connection that had the setting goes.
	require.ErrorContains(t, store.Put(t.Context(), first()), "synchronous=FULL")
	_, err := store.Get(t.Context(), "a")
	assert.ErrorIs(t, err, filexfer.ErrNotFound)
}

func TestTheDeletionOfAJournalIsSynced(t *testing.T) {
	const extra = 3
	db := connect(t, newFile(t), "journal_mode(DELETE)", full)
	db.SetMaxOpenConns(1)
	open(t, db)
	var synchronous int
	require.NoError(t, db.QueryRowContext(t.Context(), `PRAGMA synchronous`).Scan(&synchronous))
	assert.Equal(t, extra, synchronous)
}

func TestAFullDatabaseGivesErrFullAndChangesNothing(t *testing.T) {
	huge := strings.Repeat("1", 1<<20)
	store := open(t, connect(t, newFile(t), wal, full, "max_page_count(32)"))
	require.NoError(t, store.Put(t.Context(), first()))
	require.ErrorIs(t, store.Put(t.Context(), filexfer.Record{ID: "a", Version: 2, Data: huge}), filexfer.ErrFull)
	require.ErrorIs(t, store.Put(t.Context(), filexfer.Record{ID: "a", Version: 2}, filexfer.Segment{End: 1, Key: huge}), filexfer.ErrFull)
	r, err := store.Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, first(), r)
	assert.NoError(t, store.Delete(t.Context(), "a", 1))
}
