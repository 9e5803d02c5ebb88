package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// migrations returns the steps to each format version in turn. A released step never
// changes. The SQL here and in the queries is what SQLite and PostgreSQL share.
func migrations() [][]string {
	return [][]string{{
		`CREATE TABLE filexfer_records (
			id      TEXT PRIMARY KEY,
			version BIGINT NOT NULL,
			project TEXT NOT NULL,
			class   TEXT NOT NULL,
			shelf   TEXT NOT NULL,
			owner   TEXT NOT NULL,
			rank    BIGINT NOT NULL,
			due     BIGINT, -- Unix microseconds.
			data    TEXT NOT NULL)`,
		`CREATE INDEX filexfer_by_project ON filexfer_records (project, class, shelf, rank, id) WHERE shelf <> ''`,
		`CREATE INDEX filexfer_by_owner ON filexfer_records (project, class, shelf, owner, rank, id) WHERE shelf <> ''`,
		`CREATE INDEX filexfer_by_due ON filexfer_records (due) WHERE due IS NOT NULL`,
		`CREATE TABLE filexfer_segments (
			record_id TEXT NOT NULL,
			end_at    BIGINT NOT NULL,
			start_at  BIGINT NOT NULL,
			blob_key  TEXT NOT NULL,
			PRIMARY KEY (record_id, end_at))`,
	}}
}

func (s *Store) migrate(ctx context.Context) error {
	// Outside the transaction: one that began by reading could not wait for the lock.
	if _, err := s.db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS filexfer_format (one INTEGER PRIMARY KEY, version BIGINT NOT NULL)`); err != nil {
		return err
	}
	return s.change(ctx, func(tx *sql.Tx) error {
		// Writing first takes the lock, so instances that start together migrate once.
		var stored int
		if err := tx.QueryRowContext(ctx, `
			INSERT INTO filexfer_format (one, version) VALUES (1, 0)
			ON CONFLICT (one) DO UPDATE SET one = 1 RETURNING version`).Scan(&stored); err != nil {
			return err
		}
		steps := migrations()
		if stored < 0 {
			return fmt.Errorf("the table filexfer_format is damaged: it holds %d", stored)
		}
		if stored > len(steps) {
			return fmt.Errorf("the tables have format %d, and this version reads up to %d: use a newer one", stored, len(steps))
		}
		for _, step := range steps[stored:] {
			for _, statement := range step {
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
		}
		_, err := tx.ExecContext(ctx, `UPDATE filexfer_format SET version = $1`, len(steps))
		return err
	})
}

// makeDurable refuses a connection whose commits a power cut could undo. The settings
// belong to the connection, so what one of a pool has says nothing about the next.
func makeDurable(ctx context.Context, conn *sql.Conn) error {
	const full = 2
	var synchronous int
	var journal string
	if err := errors.Join(
		conn.QueryRowContext(ctx, `PRAGMA synchronous`).Scan(&synchronous),
		conn.QueryRowContext(ctx, `PRAGMA journal_mode`).Scan(&journal),
	); err != nil {
		return err
	}
	switch {
	case synchronous < full:
		return errors.New("SQLite must run with synchronous=FULL, or it could lose bytes that a client was told are safe")
	case journal == "off" || journal == "memory":
		return fmt.Errorf("SQLite must keep its journal on disk, as with journal_mode=WAL, but has journal_mode=%s", journal)
	case journal == "delete" && synchronous == full:
		// In this mode a commit is the journal's deletion, which only EXTRA syncs.
		_, err := conn.ExecContext(ctx, `PRAGMA synchronous = EXTRA`)
		return err
	}
	return nil
}

// isFull recognises SQLITE_FULL from drivers whose errors have a code, as modernc's do.
func isFull(err error) bool {
	const sqliteFull = 13
	coded, ok := errors.AsType[interface {
		error
		Code() int
	}](err)
	return ok && coded.Code() == sqliteFull
}
