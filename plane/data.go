package plane

import (
	"errors"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/biplane/biplane/internal/api"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/ratelimit"
)

// DataConfig describes a data plane. Its slots are in the order in which they run.
// Keys and Users are required.
type DataConfig struct {
	_ api.Growable

	// TrustedProxies are the peers whose X-Forwarded-* headers count.
	TrustedProxies []netip.Prefix
	// Origins may hold "*" and "https://*.example.com". None listed means none allowed.
	Origins []string
	Tracer  middleware.Tracer
	Meter   middleware.Meter
	// Logger receives the access log and panics.
	Logger *slog.Logger
	// Observer is told of each request that has finished, as for billing.
	Observer middleware.Observer
	// IPLimit defaults to 100 requests a second, burst 1000.
	IPLimit    *ratelimit.IPLimiter
	BeforeAuth []Middleware
	// Keys is put behind an [auth.KeyCache]. Pass one yourself to be able to invalidate it.
	Keys auth.KeyStore
	// ExtraKey, if set, returns a key from a header other than apikey and X-API-Key.
	ExtraKey func(http.Header) string
	Users    auth.UserVerifier
	// ActorLimit defaults to 100 requests a second, burst 1000.
	ActorLimit *ratelimit.ActorLimiter
	AfterAuth  []Middleware
	Groups     []Group
}

// NewData builds a data plane, or returns all that is wrong with cfg.
func NewData(cfg DataConfig) (*Plane, error) {
	cfg.Keys, cfg.Users = orNil(cfg.Keys), orNil(cfg.Users)
	if _, cached := cfg.Keys.(*auth.KeyCache); !cached && cfg.Keys != nil {
		cfg.Keys = auth.NewKeyCache(cfg.Keys, auth.KeyCacheConfig{}) // One for all groups.
	}
	p, err := build(&slots{
		name: dataName, trustedProxies: cfg.TrustedProxies, origins: cfg.Origins,
		tracer: cfg.Tracer, meter: cfg.Meter, logger: cfg.Logger, observer: cfg.Observer,
		ipLimit: cfg.IPLimit, beforeAuth: cfg.BeforeAuth, access: cfg.access,
		actorLimit: cfg.ActorLimit, afterAuth: cfg.AfterAuth,
	}, cfg.Groups)
	if err != nil {
		return nil, err
	}
	p.users = cfg.Users
	return p, nil
}

func (cfg *DataConfig) access(g *Group) access {
	a, rule := g.Data, auth.KeyRequired
	if a.Public {
		rule = auth.DataPublic
	} else if a.KeyOptional {
		rule = auth.KeyOptional
	}
	authenticate, err := auth.Data(auth.DataConfig{
		Keys: cfg.Keys, Users: cfg.Users, ExtraKey: cfg.ExtraKey, Rule: rule, Project: a.Project,
	})
	return access{rule.String(), authenticate, a.Guards, errors.Join(err,
		refuseIf(a.Public && a.KeyOptional, "it is both Public and KeyOptional"),
		refuseIf(a.Public && a.hasRoles(), "it is Public, so its callers have no roles to guard by"),
		refuseIf(!a.Public && a.Tokens != nil, "it has static Tokens, which only a Public group can take"),
	)}
}
