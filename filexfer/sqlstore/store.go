package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/biplane/biplane/filexfer"
)

// Dialect names a kind of database.
type Dialect string

// SQLite is version 3.35 or later.
const SQLite Dialect = "sqlite"

// Config configures a [Store]. Both fields are required.
type Config struct {
	DB      *sql.DB
	Dialect Dialect
}

// Store is a [filexfer.RecordStore].
type Store struct {
	db *sql.DB
	// writing queues this process's writers fairly. SQLite would have them poll.
	writing chan struct{}
}

// Open creates or migrates the tables. It refuses a newer format than it knows, and
// leaves that untouched. The database stays the caller's to close.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	if cfg.DB == nil || cfg.Dialect != SQLite {
		return nil, errors.New("sqlstore: give a DB, and its Dialect")
	}
	s := &Store{db: cfg.DB, writing: make(chan struct{}, 1)}
	if err := s.migrate(ctx); err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	return s, nil
}

// change commits all that f does, or none of it.
func (s *Store) change(ctx context.Context, f func(*sql.Tx) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := s.transact(ctx, f)
	if isFull(err) {
		return fmt.Errorf("%w: %w", filexfer.ErrFull, err)
	}
	return err
}

func (s *Store) transact(ctx context.Context, f func(*sql.Tx) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // It only goes back to the pool.
	if err := makeDurable(ctx, conn); err != nil {
		return err
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails after a commit, as it should.
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// swapped turns a statement that changed no row into a conflict.
func swapped(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 1 {
		return err
	}
	return filexfer.ErrConflict
}

// Put implements [filexfer.RecordStore].
func (s *Store) Put(ctx context.Context, r filexfer.Record, added ...filexfer.Segment) error {
	statement := `
		UPDATE filexfer_records SET version = $2, project = $3, class = $4, shelf = $5, owner = $6, rank = $7, due = $8, data = $9
		WHERE id = $1 AND version = CAST($2 AS BIGINT) - 1`
	if r.Version == 1 {
		statement = `INSERT INTO filexfer_records (` + columns + `) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING`
	}
	due := sql.NullInt64{Int64: r.Due.UnixMicro(), Valid: !r.Due.IsZero()}
	return s.change(ctx, func(tx *sql.Tx) error {
		err := swapped(tx.ExecContext(ctx, statement, r.ID, r.Version, r.Project, r.Class, r.Shelf, r.Owner, r.Rank, due, r.Data))
		for _, segment := range added {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO filexfer_segments (record_id, start_at, end_at, blob_key) VALUES ($1, $2, $3, $4)`,
					r.ID, segment.Start, segment.End, segment.Key)
			}
		}
		return err
	})
}

// Delete implements [filexfer.RecordStore].
func (s *Store) Delete(ctx context.Context, id string, version int64) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		err := swapped(tx.ExecContext(ctx, `DELETE FROM filexfer_records WHERE id = $1 AND version = $2`, id, version))
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM filexfer_segments WHERE record_id = $1`, id)
		}
		return err
	})
}

// Get implements [filexfer.RecordStore].
func (s *Store) Get(ctx context.Context, id string) (filexfer.Record, error) {
	found, err := s.records(ctx, `id = $1`, id)
	if err != nil {
		return filexfer.Record{}, err
	}
	if len(found) == 0 {
		return filexfer.Record{}, filexfer.ErrNotFound
	}
	return found[0], nil
}

// List implements [filexfer.RecordStore].
func (s *Store) List(ctx context.Context, q filexfer.Query) ([]filexfer.Record, error) {
	// Each form has its own index. "shelf <> ''" tells the planner that it may use it.
	condition := `project = $1 AND class = $2 AND shelf = $3 AND shelf <> ''`
	args := []any{q.Project, q.Class, q.Shelf, q.Limit, q.Skip}
	if q.Owner != "" {
		args = append(args, q.Owner)
		condition += ` AND owner = $6`
	}
	if q.AfterID != "" {
		args = append(args, q.AfterRank, q.AfterID)
		condition += fmt.Sprintf(` AND (rank, id) < ($%d, $%d)`, len(args)-1, len(args))
	}
	return s.records(ctx, condition+` ORDER BY rank DESC, id DESC LIMIT $4 OFFSET $5`, args...)
}

// Due implements [filexfer.RecordStore].
func (s *Store) Due(ctx context.Context, now time.Time, limit int) ([]filexfer.Record, error) {
	return s.records(ctx, `due <= $1 ORDER BY due LIMIT $2`, now.UnixMicro(), limit)
}

const columns = `id, version, project, class, shelf, owner, rank, due, data`

// records takes a condition that is constant text: all values go in args.
func (s *Store) records(ctx context.Context, condition string, args ...any) ([]filexfer.Record, error) {
	return collect(ctx, s.db, `SELECT `+columns+` FROM filexfer_records WHERE `+condition, args,
		func(rows *sql.Rows) (r filexfer.Record, err error) {
			var due sql.NullInt64
			err = rows.Scan(&r.ID, &r.Version, &r.Project, &r.Class, &r.Shelf, &r.Owner, &r.Rank, &due, &r.Data)
			if due.Valid {
				r.Due = time.UnixMicro(due.Int64)
			}
			return r, err
		})
}

// Segments implements [filexfer.RecordStore].
func (s *Store) Segments(ctx context.Context, id string, offset int64, limit int) ([]filexfer.Segment, error) {
	return collect(ctx, s.db, `
		SELECT start_at, end_at, blob_key FROM filexfer_segments WHERE record_id = $1 AND end_at > $2 ORDER BY end_at LIMIT $3`,
		[]any{id, offset, limit}, func(rows *sql.Rows) (segment filexfer.Segment, err error) {
			err = rows.Scan(&segment.Start, &segment.End, &segment.Key)
			return segment, err
		})
}

func collect[T any](ctx context.Context, db *sql.DB, query string, args []any, scan func(*sql.Rows) (T, error)) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}
