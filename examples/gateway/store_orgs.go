package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/problem"
)

const (
	roleOwner  = "owner"
	roleAdmin  = "admin"
	roleViewer = "viewer"

	maxOrgsPerCreator = 1000
	maxMembersPerOrg  = 10_000
)

func (s *store) lookupRole(ctx context.Context, subject string, scope auth.Scope) (role string, err error) {
	if scope.Project == "" {
		err = s.db.QueryRowContext(ctx, `SELECT role FROM members WHERE org_id = $1 AND subject = $2`,
			scope.Org, subject).Scan(&role)
	} else {
		err = s.db.QueryRowContext(ctx, `
			SELECT m.role FROM projects p JOIN members m ON m.org_id = p.org_id
			WHERE p.id = $1 AND m.subject = $2 AND $3 IN ('', p.org_id)`,
			scope.Project, subject, scope.Org).Scan(&role)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return "", auth.ErrNotMember
	}
	return role, err
}

func (s *store) createOrg(ctx context.Context, id, name, owner string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO orgs (id, name, created_by, created_at) VALUES ($1, $2, $3, $4)`,
			id, name, owner, time.Now().UnixMilli()); err != nil {
			return err
		}
		if err := upsertMember(ctx, tx, id, owner, roleOwner); err != nil {
			return err
		}
		return checkRoom(ctx, tx, maxOrgsPerCreator, "organisations made by one person",
			`SELECT COUNT(*) FROM orgs WHERE created_by = $1`, owner)
	})
}

func (s *store) setMember(ctx context.Context, org, subject, role string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		if err := upsertMember(ctx, tx, org, subject, role); err != nil {
			return err
		}
		if err := checkOwned(ctx, tx, org); err != nil {
			return err
		}
		return checkRoom(ctx, tx, maxMembersPerOrg, "members in an organisation",
			`SELECT COUNT(*) FROM members WHERE org_id = $1`, org)
	})
}

func (s *store) removeMember(ctx context.Context, org, subject string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM members WHERE org_id = $1 AND subject = $2`, org, subject); err != nil {
			return err
		}
		return checkOwned(ctx, tx, org)
	})
}

func upsertMember(ctx context.Context, tx *sql.Tx, org, subject, role string) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO members (org_id, subject, role) VALUES ($1, $2, $3)
		ON CONFLICT (org_id, subject) DO UPDATE SET role = excluded.role`, org, subject, role)
	return err
}

// checkOwned refuses a change that has left an organisation without an owner.
func checkOwned(ctx context.Context, tx *sql.Tx, org string) error {
	var owned bool
	err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM members WHERE org_id = $1 AND role = $2)`,
		org, roleOwner).Scan(&owned)
	if err != nil || owned {
		return err
	}
	return problem.New(http.StatusConflict, "last_owner", "An organisation needs an owner. Make someone else one first.")
}
