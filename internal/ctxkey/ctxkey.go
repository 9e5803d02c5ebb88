// Package ctxkey holds the context key that package identity reads and the
// request record answers. Sharing it lets one allocation serve as both.
package ctxkey

// Identity is the key of a request's *identity.Info.
type Identity struct{}
