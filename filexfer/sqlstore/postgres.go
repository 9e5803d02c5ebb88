package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"
)

// formatLock is the key of an advisory lock: "filexfer" in ASCII.
const formatLock int64 = 0x66696c6578666572

// postgres is the [engine] for PostgreSQL.
type postgres struct {
	// maxIdle is how long the server waits for the next statement of a transaction.
	// An instance that froze in one would otherwise hold its project's total for ever.
	maxIdle time.Duration
}

// textType is not TEXT, which refuses NUL and whatever is outside the database's
// encoding, and sorts by its collation.
func (postgres) textType() string { return "BYTEA" }

// text gives bytes, since in a string the server would read backslashes as escapes.
func (postgres) text(s string) any { return []byte(s) }

// indexable is a digest, because an index entry has at most 2,704 bytes.
func (postgres) indexable(text string) string { return "sha256(" + text + ")" }

// lockFormat locks first: of two CREATE TABLE IF NOT EXISTS at once, one can fail.
func (e postgres) lockFormat(ctx context.Context, db *sql.DB, migrate func(*sql.Tx) error) error {
	return e.transact(ctx, db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, formatLock); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, createFormat); err != nil {
			return err
		}
		return migrate(tx)
	})
}

func (e postgres) transact(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	// At a stricter level, the loser of a race would get an error in place of the winner's row.
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	return commit(tx, func(tx *sql.Tx) error {
		// Both last for this transaction only. Every other synchronous_commit waits for the disk.
		if _, err := tx.ExecContext(ctx, `
			SELECT set_config('idle_in_transaction_session_timeout', $1, true),
				CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`,
			strconv.FormatInt(max(e.maxIdle.Milliseconds(), 1), 10)); err != nil {
			return err
		}
		return f(tx)
	})
}

// inOrder forbids a sort. The planner takes each project and owner to be of the
// average size, and so would fetch and sort all the rows of a large one.
func (postgres) inOrder(ctx context.Context, db *sql.DB, read func(querier) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	return commit(tx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SET LOCAL enable_sort = off`); err != nil {
			return err
		}
		return read(tx)
	})
}

// isFull recognises disk_full from drivers whose errors have an SQLSTATE, as pgx's do.
func (postgres) isFull(err error) bool {
	coded, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	return ok && coded.SQLState() == "53100"
}
