package ratelimit

import (
	"cmp"
	"net/http"

	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/middleware/identity"
)

// ActorConfig configures an [ActorLimiter].
type ActorConfig struct {
	// Name shows in store keys, metrics and refusals. The default is "actor".
	Name string
	// Quota is that of each actor. The default is 100 a second, burst 1000.
	Quota Quota
	// Ceiling, if set, limits each project as a whole, under the name Name +
	// "-project". The anon key, which all visitors share, is then split by client
	// address, so that one of them cannot use it up.
	Ceiling Quota
	// Store defaults to a [LocalStore] of the limiter's own.
	Store Store
}

// ActorLimiter limits each caller within their project: the user if there is one,
// else the API key, else the visitor's address. A request with no caller passes.
type ActorLimiter struct {
	actor   limit
	ceiling *limit
}

// NewActorLimiter returns a limiter, which several planes and groups may share.
func NewActorLimiter(cfg ActorConfig) (*ActorLimiter, error) {
	actor, err := newLimit(cmp.Or(cfg.Name, "actor"), cfg.Quota, cfg.Store)
	if err != nil {
		return nil, err
	}
	if cfg.Ceiling == (Quota{}) {
		return &ActorLimiter{actor: actor}, nil
	}
	ceiling, err := newLimit(actor.name+"-project", cfg.Ceiling, actor.store)
	if err != nil {
		return nil, err
	}
	return &ActorLimiter{actor: actor, ceiling: &ceiling}, nil
}

// Name returns the limiter's name.
func (l *ActorLimiter) Name() string { return l.actor.name }

// Wrap is the middleware. A refusal is 429 with Retry-After and RateLimit headers.
func (l *ActorLimiter) Wrap(next http.Handler) http.Handler {
	return record.Stage(func(rec *record.Record, w http.ResponseWriter, r *http.Request) {
		if rec.Caller.Kind == "" || l.admit(rec, w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// admit charges the actor first, so that a refused one costs the project nothing.
func (l *ActorLimiter) admit(rec *record.Record, w http.ResponseWriter, r *http.Request) bool {
	caller := &rec.Caller
	key := Key{Project: caller.Project, Kind: caller.Kind, Actor: caller.ID}
	sharedKey := caller.Kind == identity.Key && caller.Role == identity.RoleAnon
	if caller.Kind == identity.Visitor || sharedKey && l.ceiling != nil {
		key.Addr = subscriber(rec.ClientIP)
	}
	if !l.actor.admit(key, rec, w, r) {
		return false
	}
	return l.ceiling == nil || caller.Project == "" || l.ceiling.admit(Key{Project: caller.Project}, rec, w, r)
}
