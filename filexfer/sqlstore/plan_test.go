package sqlstore_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/sqlstore"
)

// A search is an index, and the columns by which it is narrowed.
const (
	byID      = "records: id"
	byProject = "totals: project"
	byShelf   = "by_shelf: project class shelf"
	byOwner   = "by_owner: project class shelf owner"
)

var (
	indexName  = regexp.MustCompile(`filexfer_(by_[a-z]+|[a-z]+)`)
	columnName = regexp.MustCompile(`\b(id|project|class|shelf|owner|rank|due|record_id|end_at)\b`)
)

func search(index, condition string) string {
	return indexName.FindStringSubmatch(index)[1] + ": " + strings.Join(columnName.FindAllString(condition, -1), " ")
}

// lines returns the last column of each row.
func lines(t *testing.T, db *sql.DB, query string, args ...any) (all []string) {
	rows, err := db.QueryContext(t.Context(), query, args...)
	require.NoError(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		var line string
		require.NoError(t, rows.Scan([]any{new(int), new(int), new(int), &line}[4-len(names):]...))
		all = append(all, line)
	}
	require.NoError(t, rows.Err())
	return all
}

// explainSQLite gives each search, and any scan or sort in the engine's own words.
func explainSQLite(t *testing.T, db *sql.DB, statement string, named []driver.NamedValue) (plan []string) {
	var args []any
	for _, arg := range named {
		args = append(args, arg.Value)
	}
	for _, step := range lines(t, db, "EXPLAIN QUERY PLAN "+statement, args...) {
		if _, index, found := strings.Cut(step, " INDEX "); found && strings.HasPrefix(step, "SEARCH") {
			name, condition, _ := strings.Cut(index, " ")
			step = search(name, condition)
		}
		plan = append(plan, step)
	}
	return plan
}

// explainPostgreSQL does the same. A driver that prepares may get either kind of plan.
func explainPostgreSQL(t *testing.T, db *sql.DB, statement string, named []driver.NamedValue) []string {
	var args []string
	for _, arg := range named {
		switch value := arg.Value.(type) {
		case []byte:
			args = append(args, "'"+string(value)+"'")
		case int64:
			args = append(args, fmt.Sprint(value))
		default:
			args = append(args, "NULL")
		}
	}
	exec(t, db, "PREPARE seen AS "+statement)
	defer exec(t, db, "DEALLOCATE seen")
	var plans [2][]string
	for i, mode := range []string{"force_custom_plan", "force_generic_plan"} {
		exec(t, db, "SET plan_cache_mode = "+mode)
		var index string
		for _, step := range lines(t, db, "EXPLAIN EXECUTE seen("+strings.Join(args, ",")+")") {
			switch {
			case strings.Contains(step, "Index Scan"):
				index = step
			case strings.Contains(step, "Index Cond"):
				plans[i] = append(plans[i], search(index, step))
			case strings.Contains(step, "Seq Scan"), strings.Contains(step, "Sort "):
				plans[i] = append(plans[i], step)
			}
		}
	}
	assert.Equal(t, plans[0], plans[1], statement)
	return plans[0]
}

// fill gives PostgreSQL's planner a reason to care: one large project among many small ones.
func fill(t *testing.T, db *sql.DB) {
	exec(t, db, `
		INSERT INTO filexfer_records
		SELECT md5(n::text)::bytea, 1, (CASE WHEN n % 2 = 0 THEN 'p' ELSE 'p' || n % 20 END)::bytea, 'c', 's',
			(CASE WHEN n % 4 = 0 THEN 'ann' ELSE 'o' || n % 7 END)::bytea, n, nullif(n % 3, 0) * n, 0, repeat('x', 200)::bytea
		FROM generate_series(1, 10000) n;
		INSERT INTO filexfer_segments SELECT (CASE WHEN n % 5 = 0 THEN 'b' ELSE 'r' || n % 10 END)::bytea, n, n, 'k' FROM generate_series(1, 100) n;
		INSERT INTO filexfer_segments SELECT md5(n::text)::bytea, 1, 0, 'k' FROM generate_series(1, 10000) n;
		INSERT INTO filexfer_totals SELECT ('p' || n)::bytea, 1 FROM generate_series(1, 2000) n;
		ANALYSE filexfer_records, filexfer_segments, filexfer_totals`)
}

func TestEveryQuerySearchesAnIndexAndSortsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, empty func(*testing.T) database) {
		ctx, d := t.Context(), empty(t)
		watcher, db := spyOn(t, d)
		store, plain, explain := open(t, db), d.connect(t), explainSQLite
		plain.SetMaxOpenConns(1)
		if dialectOf(db) == sqlstore.PostgreSQL {
			explain = explainPostgreSQL
			fill(t, plain)
		}
		require.NoError(t, store.Put(ctx, first()))

		list := func(owner, after string) func() error {
			return func() error {
				return errorOf(store.List(ctx, filexfer.Query{Project: "p", Class: "c", Shelf: "s", Owner: owner, AfterRank: 9000, AfterID: after, Limit: 9}))
			}
		}
		for _, c := range []struct {
			call func() error
			want []string
		}{
			{func() error { return errorOf(store.Get(ctx, "a")) }, []string{byID}},
			{func() error { return store.Put(ctx, filexfer.Record{ID: "a", Version: 2}) }, []string{byID}},
			{func() error { return store.Put(ctx, filexfer.Record{ID: "a", Version: 3, Reserved: 1}) }, []string{byID, byID}},
			{func() error { return errorOf(store.Segments(ctx, "b", 5, 9)) }, []string{"segments: record_id end_at"}},
			{func() error { return errorOf(store.Due(ctx, time.Now(), 9)) }, []string{"by_due: due"}},
			{func() error { return errorOf(store.Stored(ctx, "p")) }, []string{byProject}},
			{func() error { return errorOf(store.OfProject(ctx, "p1", "a", 9)) }, []string{"by_project: project id"}},
			{list("", ""), []string{byShelf}},
			{list("", "a"), []string{byShelf + " rank id"}},
			{list("ann", ""), []string{byOwner}},
			{list("ann", "a"), []string{byOwner + " rank id"}},
			{func() error { return store.Delete(ctx, "a", 3) }, []string{byID, "segments: record_id", byProject}},
		} {
			var plan []string
			watcher.see = func(statement string, args []driver.NamedValue) {
				if setting, found := strings.CutPrefix(statement, "SET LOCAL "); found {
					exec(t, plain, "SET "+setting)
					watcher.beforeCommit = func() { exec(t, plain, "RESET enable_sort") }
				}
				if strings.Contains(statement, "filexfer_") {
					plan = append(plan, explain(t, plain, statement, args)...)
				}
			}
			require.NoError(t, c.call())
			watcher.beforeCommit = func() {}
			assert.Equal(t, c.want, plan)
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }
