package auth

import (
	"context"
	"errors"

	"github.com/biplane/biplane/middleware/identity"
)

// ErrUnavailable in the chain of a verifier's error means that it could not check
// the token. The client gets 503. Any other error means that the token is bad.
var ErrUnavailable = errors.New("auth: the token could not be checked")

// A UserVerifier checks the tokens of a project's end users. It must refuse
// console tokens.
type UserVerifier interface {
	// VerifyUser receives the project of the API key. It returns the user's ID and
	// Project, which must be that one, and may set Role and Claims.
	VerifyUser(ctx context.Context, token, project string) (identity.Caller, error)
}

// UserVerifierFunc is a function that is a [UserVerifier].
type UserVerifierFunc func(ctx context.Context, token, project string) (identity.Caller, error)

// VerifyUser calls f.
func (f UserVerifierFunc) VerifyUser(ctx context.Context, token, project string) (identity.Caller, error) {
	return f(ctx, token, project)
}

// NoUsers is the [UserVerifier] of a data plane that has only API keys. It refuses
// every token.
type NoUsers struct{}

// VerifyUser implements [UserVerifier].
func (NoUsers) VerifyUser(context.Context, string, string) (identity.Caller, error) {
	return identity.Caller{}, errors.New("auth: this gateway takes no user tokens")
}

// A ConsoleVerifier checks the tokens of the admin console. It must refuse the
// tokens of end users.
type ConsoleVerifier interface {
	// VerifyConsole returns the person's ID, and may set Claims. A token grants no
	// project and no role: those come from the [RoleStore].
	VerifyConsole(ctx context.Context, token string) (identity.Caller, error)
}

// ConsoleVerifierFunc is a function that is a [ConsoleVerifier].
type ConsoleVerifierFunc func(ctx context.Context, token string) (identity.Caller, error)

// VerifyConsole calls f.
func (f ConsoleVerifierFunc) VerifyConsole(ctx context.Context, token string) (identity.Caller, error) {
	return f(ctx, token)
}
