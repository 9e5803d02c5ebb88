package auth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/biplane/biplane/internal/api"
	"github.com/biplane/biplane/internal/record"
	"github.com/biplane/biplane/internal/urlpath"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
)

// DataRule is what a data-plane route asks for.
type DataRule int

// The rules.
const (
	// KeyRequired needs an API key. A user's token is optional.
	KeyRequired DataRule = iota
	// KeyOptional is KeyRequired for a request with a key, and DataPublic for one without.
	KeyOptional
	// DataPublic makes the route public. Authorization goes to the backend unchecked.
	DataPublic
)

func (d DataRule) String() string {
	if d < KeyRequired || d > DataPublic {
		return "invalid"
	}
	return [...]string{"key", "key optional", "public"}[d]
}

// DataConfig configures [Data].
type DataConfig struct {
	_ api.Growable

	// Keys is put behind a [KeyCache], unless it is one.
	Keys  KeyStore
	Users UserVerifier
	// ExtraKey, if set, returns a key from a header other than apikey and X-API-Key.
	ExtraKey func(http.Header) string
	Rule     DataRule
	// Project, if set, names the project of a request that has no key. The caller
	// then counts as one of its anon visitors. An empty name gives 404, and an error
	// 503, unless it is a [*problem.Problem].
	Project func(*http.Request) (string, error)
}

// Data authenticates the data plane.
//
// The key comes in the apikey or X-API-Key header, or on a route declared as SSE
// or WebSocket in ?apikey=. A service_role key in a URL is refused on every route.
// A user's token must belong to the key's project, and raises the role "anon" to
// "authenticated". A key of any other role keeps it.
//
// On a streaming route the key is looked up again each second, and the request ends
// when that fails, or gives another role or project. So [KeyCache.Invalidate] also
// ends a revoked key's open streams. A stream without a key is not checked again.
func Data(cfg DataConfig) (func(http.Handler) http.Handler, error) {
	var faults []error
	if cfg.Keys == nil {
		faults = append(faults, errors.New("the key store (Keys) is missing"))
	}
	if cfg.Users == nil {
		faults = append(faults, errors.New("the verifier (Users) is missing: auth.NoUsers{} takes API keys only"))
	}
	if cfg.Rule < KeyRequired || cfg.Rule > DataPublic {
		faults = append(faults, errors.New("the key rule is not one of auth's"))
	}
	if cfg.Project != nil && cfg.Rule == KeyRequired {
		faults = append(faults, errors.New("a Project function is of no use where a key is required"))
	}
	if faults != nil {
		return nil, errors.Join(faults...)
	}
	if _, cached := cfg.Keys.(*KeyCache); !cached {
		cfg.Keys = NewKeyCache(cfg.Keys, KeyCacheConfig{})
	}
	return func(next http.Handler) http.Handler {
		return record.Stage(func(rec *record.Record, w http.ResponseWriter, r *http.Request) {
			r = takeProtocolToken(rec, r)
			var key Key
			presented, err := cfg.presentedKey(rec, r)
			if err == nil && presented != "" {
				key, err = cfg.lookup(r.Context(), presented)
			}
			if err == nil {
				rec.Caller, err = cfg.caller(rec, r, presented, key)
			}
			switch {
			case err != nil:
				refuse(w, r, err)
			case presented != "" && rec.Route.Streams:
				serveWhile(cfg.keyStands(presented, key), next, w, r)
			default:
				next.ServeHTTP(w, r)
			}
		})
	}, nil
}

// caller also returns the key's holder with a refusal of their token, for the log.
func (cfg *DataConfig) caller(rec *record.Record, r *http.Request, presented string, key Key) (identity.Caller, error) {
	switch {
	case presented == "" && cfg.Rule == KeyRequired:
		return identity.Caller{}, unauthorized("missing_key", "Send the project's API key in the apikey header.")
	case presented == "":
		return cfg.visitor(r)
	}
	holder := identity.Caller{Kind: identity.KindKey, ID: key.ID, Project: key.Project, Role: key.Role, KeyID: key.ID}
	token, err := bearer(r)
	if err != nil || token == "" || token == presented {
		return holder, err
	}
	user, err := cfg.user(r.Context(), token, key)
	if err != nil {
		rec.AddSecret(token) // The error may quote it. A good token is for the backend too.
		return holder, err
	}
	return user, nil
}

// presentedKey returns the key that counts, if there is one. It notes every key
// that the request carries, so that transports strip those that do not count too.
func (cfg *DataConfig) presentedKey(rec *record.Record, r *http.Request) (string, error) {
	var extra [1]string
	if cfg.ExtraKey != nil {
		extra[0] = cfg.ExtraKey(r.Header)
	}
	inURL, _ := urlpath.CutParam(r.URL.RawQuery, urlpath.KeyParam)
	places := [][]string{r.Header["Apikey"], r.Header["X-Api-Key"], extra[:], inURL}
	inHeaders := places[:len(places)-1]
	for i, keys := range places {
		key, agree := single(keys)
		if !agree {
			return "", conflicting("API keys")
		}
		if i < len(inHeaders) {
			rec.AddSecret(key)
		} else if err := cfg.checkURLKey(r.Context(), rec, key); err != nil {
			return "", err
		}
	}
	if cfg.Rule == DataPublic {
		return "", nil
	}
	if !rec.Route.WebSocket && !rec.Route.SSE {
		places = inHeaders
	}
	key, agree := single(places...)
	if !agree {
		return "", conflicting("API keys")
	}
	return key, nil
}

// checkURLKey refuses a secret key in a URL, where logs and histories keep it.
// Text that is no key is no secret, or a client could have its own path redacted
// from the log.
func (cfg *DataConfig) checkURLKey(ctx context.Context, rec *record.Record, presented string) error {
	if presented == "" {
		return nil
	}
	key, err := cfg.lookup(ctx, presented)
	if errors.Is(err, ErrUnknownKey) {
		return nil
	}
	rec.AddSecret(presented)
	if key.Role == identity.RoleService {
		return unauthorized("key_in_url", "A service_role key must not be sent in a URL. Send it in the apikey header.")
	}
	return err
}

func (cfg *DataConfig) lookup(ctx context.Context, presented string) (Key, error) {
	if len(presented) > maxKeySize {
		return Key{}, unauthorized("invalid_key", "The API key is over the limit of 4 KiB.").Because(ErrUnknownKey)
	}
	key, err := cfg.Keys.LookupKey(ctx, presented)
	if errors.Is(err, ErrUnknownKey) || err == nil && !key.Expires.IsZero() && !time.Now().Before(key.Expires) {
		return Key{}, unauthorized("invalid_key", "The API key is unknown or has expired.").Because(ErrUnknownKey)
	}
	if err != nil {
		return Key{}, problem.Unavailable(err)
	}
	key.Role = cmp.Or(key.Role, identity.RoleAnon)
	return key, nil
}

func (cfg *DataConfig) user(ctx context.Context, token string, key Key) (identity.Caller, error) {
	user, err := cfg.Users.VerifyUser(ctx, token, key.Project)
	switch {
	case err != nil:
		return identity.Caller{}, tokenProblem(err)
	case user.Project != key.Project:
		return identity.Caller{}, badToken(errors.New("the token belongs to another project than the key"))
	case !isName(user.ID):
		return identity.Caller{}, badSubject()
	}
	user.Kind, user.KeyID, user.Role = identity.KindUser, key.ID, cmp.Or(user.Role, identity.RoleAuthenticated)
	if key.Role != identity.RoleAnon {
		user.Role = key.Role
	}
	return user, nil
}

func (cfg *DataConfig) visitor(r *http.Request) (identity.Caller, error) {
	if cfg.Project == nil {
		return identity.Caller{}, nil
	}
	project, err := cfg.Project(r)
	if _, described := errors.AsType[*problem.Problem](err); described {
		return identity.Caller{}, err
	}
	if err != nil {
		return identity.Caller{}, problem.Unavailable(err)
	}
	if !isName(project) {
		return identity.Caller{}, problem.New(http.StatusNotFound, "not_found", "There is no such project.")
	}
	return identity.Caller{Kind: identity.KindVisitor, Project: project, Role: identity.RoleAnon}, nil
}
