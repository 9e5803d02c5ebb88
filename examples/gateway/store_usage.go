package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// usage counts a project's traffic. The bytes are those of bodies.
type usage struct {
	Requests int64 `json:"requests"`
	// RateLimited are those of the Requests that the actor's limit or the plan refused.
	RateLimited int64 `json:"rate_limited"`
	Received    int64 `json:"bytes_received"`
	Sent        int64 `json:"bytes_sent"`
	LogsDropped int64 `json:"logs_dropped"`
}

func (u *usage) add(o usage) {
	*u = usage{u.Requests + o.Requests, u.RateLimited + o.RateLimited, u.Received + o.Received, u.Sent + o.Sent, u.LogsDropped + o.LogsDropped}
}

type dailyUsage struct {
	Project string `json:"project"`
	Day     string `json:"day"`
	usage
}

// storeSheet takes effect once, however often it is called for the same sheet. So it
// can be repeated when the answer to its commit is lost.
func (s *store) storeSheet(ctx context.Context, writer int64, sheet *sheet) error {
	var counts, logs [][]any
	// In one order, so that two replicas cannot wait for each other's rows.
	for _, key := range slices.SortedFunc(maps.Keys(sheet.accounts), func(a, b accountKey) int {
		return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.project, b.project))
	}) {
		a := sheet.accounts[key]
		counts = append(counts, []any{key.project, key.day, a.Requests, a.RateLimited, a.Received, a.Sent, a.LogsDropped})
		for _, batch := range a.batches {
			logs = append(logs, []any{key.project, batch.newest, writer, batch.oldest, batch.entries})
		}
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		if isNew, err := changedRows(tx.ExecContext(ctx, `
			INSERT INTO journal_writers (writer, sheet, stored_at) VALUES ($1, $2, $3)
			ON CONFLICT (writer) DO UPDATE SET sheet = $2, stored_at = $3 WHERE journal_writers.sheet < $2`,
			writer, sheet.number, time.Now().UnixMilli())); isNew == 0 {
			return err
		}
		if err := insertRows(ctx, tx, `INSERT INTO log_batches (project_id, newest, writer, oldest, entries) VALUES %s`, logs); err != nil {
			return err
		}
		return insertRows(ctx, tx, `
			INSERT INTO daily_usage AS u (`+usageColumns+`) VALUES %s
			ON CONFLICT (day, project_id) DO UPDATE SET
				requests = u.requests + excluded.requests, rate_limited = u.rate_limited + excluded.rate_limited,
				bytes_received = u.bytes_received + excluded.bytes_received, bytes_sent = u.bytes_sent + excluded.bytes_sent,
				logs_dropped = u.logs_dropped + excluded.logs_dropped`, counts)
	})
}

// insertRows runs a statement for several rows at a time. Its %s stands for their placeholders.
func insertRows(ctx context.Context, tx *sql.Tx, statement string, rows [][]any) error {
	var prepared *sql.Stmt // The transaction's end closes it.
	preparedFor := 0
	for some := range slices.Chunk(rows, 16) {
		if len(some) != preparedFor {
			var err error
			if prepared, err = tx.PrepareContext(ctx, fmt.Sprintf(statement, placeholders(len(some), len(some[0])))); err != nil { //nolint:sqlclosecheck // See above.
				return err
			}
			preparedFor = len(some)
		}
		if _, err := prepared.ExecContext(ctx, slices.Concat(some...)...); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns a list such as "($1, $2), ($3, $4)".
func placeholders(rows, columns int) string {
	var all []string
	for r := range rows {
		var one []string
		for c := range columns {
			one = append(one, fmt.Sprint("$", r*columns+c+1))
		}
		all = append(all, "("+strings.Join(one, ", ")+")")
	}
	return strings.Join(all, ", ")
}

const usageColumns = `project_id, day, requests, rate_limited, bytes_received, bytes_sent, logs_dropped`

func scanUsage(scan row) (u dailyUsage, err error) {
	var number int64
	err = scan(&u.Project, &number, &u.Requests, &u.RateLimited, &u.Received, &u.Sent, &u.LogsDropped)
	u.Day = time.Unix(0, number*int64(day)).UTC().Format(time.DateOnly)
	return u, err
}

func dayNumber(t time.Time) int64 { return t.UnixNano() / int64(day) }

// usageOf lists the days on which a project had traffic, in order. Both ends count.
// The table is ordered by day, so that a sheet changes few of its pages.
func (s *store) usageOf(ctx context.Context, project string, from, to time.Time) ([]dailyUsage, error) {
	return collect(ctx, s, scanUsage, `
		WITH RECURSIVE days (n) AS (SELECT CAST($2 AS BIGINT) UNION ALL SELECT n + 1 FROM days WHERE n < $3)
		SELECT `+usageColumns+` FROM daily_usage WHERE day IN (SELECT n FROM days) AND project_id = $1 ORDER BY day`,
		project, dayNumber(from), dayNumber(to))
}

// usageOn lists the projects that had traffic on a day, deleted ones too.
func (s *store) usageOn(ctx context.Context, on time.Time, after string, limit int) ([]dailyUsage, error) {
	return collect(ctx, s, scanUsage, `
		SELECT `+usageColumns+` FROM daily_usage WHERE day = $1 AND project_id > $2 ORDER BY project_id LIMIT $3`, dayNumber(on), after, limit)
}
