package auth

import (
	"context"
	"errors"
)

// ErrNotMember is how a [RoleStore] says that the person has no role there, or that
// there is no such place. Any other error means that the store is down.
var ErrNotMember = errors.New("auth: not a member")

// Scope is what a management request is about: an organisation, a project, or a
// project that must be in that organisation.
type Scope struct{ Org, Project string }

// A RoleStore says what a person may do. It is asked on every request, and its
// answers are never kept, so a removed member is shut out at their next request.
// It must return when ctx ends, which is after 5 s at most.
type RoleStore interface {
	LookupRole(ctx context.Context, subject string, scope Scope) (string, error)
}

// RoleStoreFunc is a function that is a [RoleStore].
type RoleStoreFunc func(ctx context.Context, subject string, scope Scope) (string, error)

// LookupRole calls f.
func (f RoleStoreFunc) LookupRole(ctx context.Context, subject string, scope Scope) (string, error) {
	return f(ctx, subject, scope)
}
