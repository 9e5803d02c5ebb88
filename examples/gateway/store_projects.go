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

var errNoProject = problem.New(http.StatusNotFound, "not_found", "There is no such project.")

func orNoProject(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return errNoProject
	}
	return err
}

type project struct {
	ID        string `json:"id"`
	Org       string `json:"org"`
	Name      string `json:"name"`
	Engine    string `json:"engine"`
	CreatedAt moment `json:"created_at"`
	// Role is that of the member who asks.
	Role string `json:"role"`
	// Plan is for the API to fill in, from the settings and the flags.
	Plan     plan `json:"plan"`
	settings settings
}

// settings are what an operator has chosen for a project. Nil takes the flag's value.
type settings struct {
	// postgRESTURL is inside the operator's network, so no tenant sees it.
	postgRESTURL    string
	rate            *float64
	burst, inFlight *int
	storageBytes    *int64
}

const projectColumns = `p.id, p.org_id, p.name, p.engine, p.created_at, p.postgrest_url, p.rate, p.burst, p.in_flight, p.storage_bytes`

const selectProject = `SELECT ` + projectColumns + `, '' FROM projects p WHERE p.id = $1 AND p.deleted_at IS NULL`

func scanProject(scan row) (p project, err error) {
	s := &p.settings
	err = scan(&p.ID, &p.Org, &p.Name, &p.Engine, &p.CreatedAt, &s.postgRESTURL, &s.rate, &s.burst, &s.inFlight, &s.storageBytes, &p.Role)
	return p, orNoProject(err)
}

func (s *store) project(ctx context.Context, id string) (project, error) {
	if checkText(id, maxSubject) != nil { // PostgreSQL would fail on some such text, as if it were down.
		return project{}, errNoProject
	}
	return scanProject(s.db.QueryRowContext(ctx, selectProject, id).Scan)
}

// projectsOf lists a person's projects after the given one, by organisation and id.
func (s *store) projectsOf(ctx context.Context, subject, afterOrg, afterID string, limit int) ([]project, error) {
	return collect(ctx, s, scanProject, `
		SELECT `+projectColumns+`, m.role FROM members m JOIN projects p ON p.org_id = m.org_id
		WHERE m.subject = $1 AND m.org_id >= $2 AND p.id > CASE WHEN m.org_id = $2 THEN $3 ELSE '' END AND p.deleted_at IS NULL
		ORDER BY m.org_id, p.id LIMIT $4`, subject, afterOrg, afterID, limit)
}

func (s *store) createProject(ctx context.Context, p project) (keys projectKeys, err error) {
	e := &event{Org: p.Org, Project: p.ID, Action: "project.created", Details: details{Name: p.Name, Engine: p.Engine}}
	err = s.change(ctx, e, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO projects (id, org_id, name, engine, created_at) VALUES ($1, $2, $3, $4, $5)`,
			p.ID, p.Org, p.Name, p.Engine, time.Now().UnixMilli()); err != nil {
			return err
		}
		if keys, err = issueKeys(ctx, tx, p.ID); err != nil {
			return err
		}
		return checkRoom(ctx, tx, maxProjectsPerOrg, "projects in an organisation",
			`SELECT COUNT(*) FROM projects WHERE org_id = $1 AND deleted_at IS NULL`, p.Org)
	})
	return keys, err
}

// configureProject stores the settings as edit leaves them.
func (s *store) configureProject(ctx context.Context, id string, edit func(*settings) (details, error)) error {
	e := &event{Project: id, Action: "project.configured"}
	return s.change(ctx, e, func(tx *sql.Tx) error {
		p, err := scanProject(tx.QueryRowContext(ctx, selectProject, id).Scan)
		if err != nil {
			return err
		}
		set := &p.settings
		if e.Details, err = edit(set); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `
			UPDATE projects SET postgrest_url = $2, rate = $3, burst = $4, in_flight = $5, storage_bytes = $6 WHERE id = $1`,
			id, set.postgRESTURL, set.rate, set.burst, set.inFlight, set.storageBytes)
		return err
	})
}

// deleteProject ends the project and its keys, and leaves the rest to [gateway.purgeProjects].
func (s *store) deleteProject(ctx context.Context, id string) error {
	e := &event{Project: id, Action: "project.deleted"}
	return s.change(ctx, e, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM api_keys WHERE project_id = $1`, id); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, `UPDATE projects SET deleted_at = $2, purge_at = $2 WHERE id = $1 RETURNING name`,
			id, time.Now().UnixMilli()).Scan(&e.Details.Name)
	})
}
