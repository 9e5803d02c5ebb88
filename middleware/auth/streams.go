package auth

import (
	"context"
	"errors"
	"net/http"

	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware/identity"
)

// serveWhile ends a stream when its caller's right does. A budget bounds other requests.
func serveWhile(stands func(context.Context) error, next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, stop := record.While(r.Context(), stands)
	defer stop()
	next.ServeHTTP(w, r.WithContext(ctx))
}

// keyStands leaves doubt to the cache: a stream lasts as long as a new one would be let in,
// with the same role in the same project.
func (cfg *DataConfig) keyStands(presented string, was Key) func(context.Context) error {
	return func(ctx context.Context) error {
		cfg.Keys.(*KeyCache).refreshEarly(ctx, presented)
		if key, err := cfg.lookup(ctx, presented); err != nil || key.Role != was.Role || key.Project != was.Project {
			return errors.Join(record.ErrRevoked, err)
		}
		return nil
	}
}

// roleStands takes any change of role as the end, because guards and backends have
// acted on the old one.
func (cfg *ManagementConfig) roleStands(caller identity.Caller, org string) func(context.Context) error {
	return func(ctx context.Context) error {
		role, err := cfg.role(ctx, caller.ID, Scope{Org: org, Project: caller.Project})
		if errors.Is(err, ErrNotMember) || err == nil && role != caller.Role {
			return record.ErrRevoked
		}
		return err
	}
}
