// Ownkeys is a gateway with a key store of its own, users from a JWKS provider, and a
// limit on logins. It starts a stand-in for the provider, so it needs nothing else:
//
//	go run ./examples/ownkeys
//
// The key alone is an anonymous caller, and a login makes that a user. The sixth login
// in a row gets 429.
//
//	KEY='apikey: shop-public-key'
//	curl localhost:8080/v1/me -H "$KEY"
//	TOKEN=$(curl -s localhost:8080/v1/login -H "$KEY" -d user=demo -d password=demo)
//	curl localhost:8080/v1/me -H "$KEY" -H "Authorization: Bearer $TOKEN"
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/plane"
	"github.com/biplane/biplane/ratelimit"
	"github.com/biplane/biplane/transport"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()

	provider, err := startProvider()
	if err != nil {
		log.Fatal(err)
	}
	data, err := newGateway(provider.URL, slog.Default())
	if err != nil {
		log.Fatal(err)
	}
	server := plane.Server{Data: data, DataAddr: *addr} // With no console, there is no management plane.
	log.Fatal(server.Serve(context.Background()))
}

func newGateway(providerURL string, logger *slog.Logger) (*plane.Plane, error) {
	keys := keyTable{
		sha256.Sum256([]byte("shop-public-key")): {ID: "k1", Project: "shop", Role: identity.RoleAnon},
	}
	users, err := auth.NewUserJWT(auth.JWTConfig{JWKSURL: providerURL + "/jwks.json", Audience: "shop-app", Caller: shopUser})
	if err != nil {
		return nil, err
	}
	logins, err := ratelimit.NewIPLimiter(ratelimit.IPConfig{Name: "login", Quota: ratelimit.Quota{Rate: 5.0 / 60, Burst: 5}})
	if err != nil {
		return nil, err
	}
	provider, err := transport.NewPool(transport.PoolConfig{}).Target(providerURL)
	if err != nil {
		return nil, err
	}
	provider.StripPrefix = "/v1"

	return plane.NewData(plane.DataConfig{
		Logger: logger,
		Keys:   keys,
		Users:  users,
		Groups: []plane.Group{{
			Routes:   plane.Routes{"POST /v1/login": transport.NewProxy(transport.ProxyConfig{}).To(provider)},
			Timeout:  10 * time.Second,
			IPLimits: []*ratelimit.IPLimiter{logins},
		}, {
			Routes:  plane.Routes{"GET /v1/me": http.HandlerFunc(me)},
			Timeout: 10 * time.Second,
		}},
	})
}

// keyTable stands for a table in your database, which holds digests and never keys.
type keyTable map[[sha256.Size]byte]auth.Key

func (t keyTable) LookupKey(_ context.Context, presented string) (auth.Key, error) {
	key, ok := t[sha256.Sum256([]byte(presented))]
	if !ok {
		return auth.Key{}, auth.ErrUnknownKey // Any other error means an outage, and gives 503.
	}
	return key, nil
}

// shopUser puts all of the provider's users in one project. Without it, each token would
// need a project_id claim.
func shopUser(claims identity.Claims) (identity.Caller, error) {
	var token struct {
		Subject string `json:"sub"`
	}
	err := claims.Decode(&token)
	return identity.Caller{ID: token.Subject, Project: "shop"}, err
}

func me(w http.ResponseWriter, r *http.Request) {
	caller := identity.From(r.Context()).Caller
	fmt.Fprintf(w, "%s is %s in %s\n", caller.ID, caller.Role, caller.Project)
}
