package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/biplane/biplane/middleware/identity"
)

// event is one management change. The audit trail is also how each replica learns
// of the others' changes.
type event struct {
	Seq       int64   `json:"-"`
	Time      moment  `json:"time"`
	Org       string  `json:"org"`
	Project   string  `json:"project,omitempty"`
	Actor     string  `json:"actor"`
	RequestID string  `json:"request_id"`
	Action    string  `json:"action"`
	Details   details `json:"details"`
}

// details holds what applies to an action. Admins read it, so it has no key and no
// address of the operator's.
type details struct {
	Name         string   `json:"name,omitempty"`
	Engine       string   `json:"engine,omitempty"`
	Member       string   `json:"member,omitempty"`
	Role         string   `json:"role,omitempty"`
	GraceSeconds *int64   `json:"grace_seconds,omitempty"`
	Changed      []string `json:"changed,omitempty"`
	Plan         *plan    `json:"plan,omitempty"`
}

// errNoChange ends a change that has found nothing to do, and leaves no event.
var errNoChange = errors.New("nothing to change")

// change commits what f does together with its event, or neither. Changes run one at
// a time across all replicas, so what f has read stays true. An event that names
// only a project needs that project to exist. f may fill in the details.
func (s *store) change(ctx context.Context, e *event, f func(*sql.Tx) error) error {
	err := s.transact(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, `UPDATE last_change SET seq = seq + 1 RETURNING seq`).Scan(&e.Seq); err != nil {
			return err
		}
		if e.Org == "" {
			err := tx.QueryRowContext(ctx, `SELECT org_id FROM projects WHERE id = $1 AND deleted_at IS NULL`, e.Project).Scan(&e.Org)
			if err != nil {
				return orNoProject(err)
			}
		}
		if err := f(tx); err != nil {
			return err
		}
		info := identity.From(ctx)
		text, _ := json.Marshal(e.Details) // It holds only text and finite numbers.
		_, err := tx.ExecContext(ctx, `
			INSERT INTO audit (seq, at, org_id, project_id, actor, request_id, action, details) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			e.Seq, time.Now().UnixMilli(), e.Org, e.Project, info.Caller.ID, info.RequestID, e.Action, string(text))
		return err
	})
	if errors.Is(err, errNoChange) {
		return nil
	}
	return err
}

const selectEvents = `SELECT seq, at, org_id, project_id, actor, request_id, action, details FROM audit `

func scanEvent(scan row) (e event, err error) {
	var text []byte
	if err := scan(&e.Seq, &e.Time, &e.Org, &e.Project, &e.Actor, &e.RequestID, &e.Action, &text); err != nil {
		return e, err
	}
	err = json.Unmarshal(text, &e.Details)
	return e, err
}

// eventsOf lists an organisation's events, newest first.
func (s *store) eventsOf(ctx context.Context, org string, before int64, limit int) ([]event, error) {
	return collect(ctx, s, scanEvent, selectEvents+`WHERE org_id = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3`, org, before, limit)
}

// eventsAfter lists everyone's events, oldest first. None can later appear among them.
func (s *store) eventsAfter(ctx context.Context, seq int64) ([]event, error) {
	return collect(ctx, s, scanEvent, selectEvents+`WHERE seq > $1 ORDER BY seq LIMIT 5000`, seq)
}

func (s *store) lastEvent(ctx context.Context) (seq int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT seq FROM last_change`).Scan(&seq)
	return seq, err
}
