package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

// spy is a connector that shows each statement to a function.
type spy struct {
	driver driver.Driver
	file   string
	see    func(statement string)
}

func (s *spy) Driver() driver.Driver { return s.driver }

func (s *spy) Connect(context.Context) (driver.Conn, error) {
	conn, err := s.driver.Open(s.file)
	return spyConn{conn, s}, err
}

// spyConn hides the driver's short cuts, so every statement is prepared.
type spyConn struct {
	driver.Conn
	spy *spy
}

func (c spyConn) Prepare(statement string) (driver.Stmt, error) {
	c.spy.see(statement)
	return c.Conn.Prepare(statement)
}

func explain(t *testing.T, db *sql.DB, statement string) (plan []string) {
	rows, err := db.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+statement, 1, 1, "s", 1, 1, 1, 1, 1, 1)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var step string
		require.NoError(t, rows.Scan(new(int), new(int), new(int), &step))
		_, index, _ := strings.Cut(step, " INDEX ")
		if !strings.HasPrefix(step, "SEARCH") {
			index = step // A scan, or a sort.
		}
		plan = append(plan, index)
	}
	require.NoError(t, rows.Err())
	return plan
}

func TestEveryQuerySearchesAnIndexAndSortsNothing(t *testing.T) {
	ctx, file := t.Context(), newFile(t)
	plain, watcher := connect(t, file, wal), &spy{file: file, see: func(string) {}}
	watcher.driver = plain.Driver()
	db := sql.OpenDB(watcher)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	store := open(t, db)
	require.NoError(t, store.Put(ctx, first()))

	list := func(owner, after string) func() error {
		return func() error {
			return errorOf(store.List(ctx, filexfer.Query{Project: "p", Class: "c", Shelf: "s", Owner: owner, AfterID: after, Limit: 9}))
		}
	}
	const byID, shelf = "sqlite_autoindex_filexfer_records_1 (id=?)", "project=? AND class=? AND shelf=?"
	for _, c := range []struct {
		call func() error
		want []string
	}{
		{func() error { return errorOf(store.Get(ctx, "a")) }, []string{byID}},
		{func() error { return store.Put(ctx, filexfer.Record{ID: "a", Version: 2}) }, []string{byID}},
		{func() error { return errorOf(store.Segments(ctx, "a", 5, 9)) }, []string{"sqlite_autoindex_filexfer_segments_1 (record_id=? AND end_at>?)"}},
		{func() error { return errorOf(store.Due(ctx, time.Now(), 9)) }, []string{"filexfer_by_due (due<?)"}},
		{list("", ""), []string{"filexfer_by_project (" + shelf + ")"}},
		{list("", "a"), []string{"filexfer_by_project (" + shelf + " AND (rank,id)<(?,?))"}},
		{list("ann", ""), []string{"filexfer_by_owner (" + shelf + " AND owner=?)"}},
		{list("ann", "a"), []string{"filexfer_by_owner (" + shelf + " AND owner=? AND (rank,id)<(?,?))"}},
		{func() error { return store.Delete(ctx, "a", 2) }, []string{byID, "sqlite_autoindex_filexfer_segments_1 (record_id=?)"}},
	} {
		var plan []string
		watcher.see = func(statement string) {
			if !strings.HasPrefix(statement, "PRAGMA") {
				plan = append(plan, explain(t, plain, statement)...)
			}
		}
		require.NoError(t, c.call())
		assert.Equal(t, c.want, plan)
	}
}

func errorOf[T any](_ T, err error) error { return err }
