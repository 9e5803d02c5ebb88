package identity

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/biplane/biplane/internal/ctxkey"
)

// Info is what the gateway has established about one request.
type Info struct {
	// RequestID names the request in logs, problem bodies and backends.
	RequestID string
	// ClientIP is the peer's address, or the one that a trusted proxy reported.
	ClientIP netip.Addr
	// Caller is the zero value until the request is authenticated.
	Caller Caller
}

// From returns what is known so far about the request that ctx belongs to.
func From(ctx context.Context) Info {
	if info, ok := ctx.Value(ctxkey.Identity{}).(*Info); ok {
		return *info
	}
	return Info{}
}

// Set replaces the caller, and the request's id and address unless info leaves them
// out. It returns the context to go on with. A request has one Info, so outer stages
// such as the access log see the change too. Call it on the request's own goroutine,
// before the next handler.
func Set(ctx context.Context, info Info) context.Context {
	current, ok := ctx.Value(ctxkey.Identity{}).(*Info)
	if !ok {
		current = new(Info)
		ctx = context.WithValue(ctx, ctxkey.Identity{}, current)
	}
	info.RequestID, info.ClientIP = cmp.Or(info.RequestID, current.RequestID), cmp.Or(info.ClientIP, current.ClientIP)
	*current = info
	return ctx
}
