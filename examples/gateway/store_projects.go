package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	enginePostgres = "postgres"
	engineMongoDB  = "mongodb"

	maxProjectsPerOrg = 20_000
)

type project struct {
	ID        string    `json:"id"`
	Org       string    `json:"org"`
	Name      string    `json:"name"`
	Engine    string    `json:"engine"`
	CreatedAt time.Time `json:"created_at"`
	// Role is that of the member who asks.
	Role string `json:"role"`
	// PostgRESTURL is an address inside the operator's network, so no tenant sees it.
	PostgRESTURL string `json:"-"`
}

const projectColumns = `p.id, p.org_id, p.name, p.engine, p.postgrest_url, p.created_at`

func scanProject(scan func(...any) error) (project, error) {
	var p project
	var created int64
	err := scan(&p.ID, &p.Org, &p.Name, &p.Engine, &p.PostgRESTURL, &created, &p.Role)
	p.CreatedAt = time.UnixMilli(created).UTC()
	return p, err
}

func (s *store) project(ctx context.Context, id string) (project, error) {
	p, err := scanProject(s.db.QueryRowContext(ctx, `SELECT `+projectColumns+`, '' FROM projects p WHERE p.id = $1`, id).Scan)
	if errors.Is(err, sql.ErrNoRows) {
		return project{}, problem.New(http.StatusNotFound, "not_found", "There is no such project.")
	}
	return p, err
}

// projectsOf lists a person's projects after the given one, by organisation and id.
func (s *store) projectsOf(ctx context.Context, subject, afterOrg, afterID string, limit int) ([]project, error) {
	rows, err := s.db.QueryContext(ctx, `
		SELECT `+projectColumns+`, m.role FROM members m JOIN projects p ON p.org_id = m.org_id
		WHERE m.subject = $1 AND m.org_id >= $2 AND p.id > CASE WHEN m.org_id = $2 THEN $3 ELSE '' END
		ORDER BY m.org_id, p.id LIMIT $4`, subject, afterOrg, afterID, limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	projects := []project{}
	for rows.Next() {
		p, err := scanProject(rows.Scan)
		if err != nil {
			return nil, err
		}
		projects = append(projects, p)
	}
	return projects, rows.Err()
}

func (s *store) createProject(ctx context.Context, p project) (keys projectKeys, err error) {
	err = s.change(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO projects (id, org_id, name, engine, created_at) VALUES ($1, $2, $3, $4, $5)`,
			p.ID, p.Org, p.Name, p.Engine, time.Now().UnixMilli()); err != nil {
			return err
		}
		if keys, err = issueKeys(ctx, tx, p.ID); err != nil {
			return err
		}
		return checkRoom(ctx, tx, maxProjectsPerOrg, "projects in an organisation",
			`SELECT COUNT(*) FROM projects WHERE org_id = $1`, p.Org)
	})
	return keys, err
}

func (s *store) setPostgREST(ctx context.Context, id, address string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE projects SET postgrest_url = $1 WHERE id = $2`, address, id)
		return err
	})
}
