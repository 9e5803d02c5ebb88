package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/biplane/biplane/filexfer"
)

const columns = `id, version, project, class, shelf, owner, rank, due, reserved, data`

// Get implements [filexfer.RecordStore].
func (s *Store) Get(ctx context.Context, id string) (filexfer.Record, error) {
	found, err := s.records(ctx, s.db, `id = $1`, id)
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
		condition += ` AND ` + s.indexable("owner") + ` = ` + s.indexable("$6")
	}
	if q.AfterID != "" {
		args = append(args, q.AfterRank, q.AfterID)
		condition += fmt.Sprintf(` AND (rank, id) < ($%d, $%d)`, len(args)-1, len(args))
	}
	return s.page(ctx, condition+` ORDER BY rank DESC, id DESC LIMIT $4 OFFSET $5`, args...)
}

// Due implements [filexfer.RecordStore].
func (s *Store) Due(ctx context.Context, now time.Time, limit int) ([]filexfer.Record, error) {
	return s.records(ctx, s.db, `due <= $1 ORDER BY due LIMIT $2`, now.UnixMicro(), limit)
}

// OfProject implements [filexfer.RecordStore].
func (s *Store) OfProject(ctx context.Context, project, afterID string, limit int) ([]filexfer.Record, error) {
	return s.page(ctx, `project = $1 AND id > $2 ORDER BY id LIMIT $3`, project, afterID, limit)
}

// page is records for a list that may be of any length.
func (s *Store) page(ctx context.Context, condition string, args ...any) (found []filexfer.Record, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err = s.inOrder(ctx, s.db, func(from querier) error {
		found, err = s.records(ctx, from, condition, args...)
		return err
	})
	return found, err
}

// records takes a condition that is constant text: all values go in args.
func (s *Store) records(ctx context.Context, from querier, condition string, args ...any) ([]filexfer.Record, error) {
	return collect(ctx, s, from, `SELECT `+columns+` FROM filexfer_records WHERE `+condition, args,
		func(rows *sql.Rows) (r filexfer.Record, err error) {
			var due sql.NullInt64
			err = rows.Scan(&r.ID, &r.Version, &r.Project, &r.Class, &r.Shelf, &r.Owner, &r.Rank, &due, &r.Reserved, &r.Data)
			if due.Valid {
				r.Due = time.UnixMicro(due.Int64)
			}
			return r, err
		})
}

// Segments implements [filexfer.RecordStore].
func (s *Store) Segments(ctx context.Context, id string, offset int64, limit int) ([]filexfer.Segment, error) {
	return collect(ctx, s, s.db, `
		SELECT start_at, end_at, blob_key FROM filexfer_segments WHERE record_id = $1 AND end_at > $2 ORDER BY end_at LIMIT $3`,
		[]any{id, offset, limit}, func(rows *sql.Rows) (segment filexfer.Segment, err error) {
			err = rows.Scan(&segment.Start, &segment.End, &segment.Key)
			return segment, err
		})
}

// Stored implements [filexfer.RecordStore].
func (s *Store) Stored(ctx context.Context, project string) (int64, error) {
	found, err := collect(ctx, s, s.db, `SELECT reserved FROM filexfer_totals WHERE project = $1`, []any{project},
		func(rows *sql.Rows) (total int64, err error) {
			err = rows.Scan(&total)
			return total, err
		})
	if err != nil || len(found) == 0 {
		return 0, err
	}
	return found[0], nil
}

func collect[T any](ctx context.Context, s *Store, from querier, query string, args []any, scan func(*sql.Rows) (T, error)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	rows, err := from.QueryContext(ctx, query, s.bind(args...)...)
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
