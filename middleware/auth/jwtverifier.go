package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/biplane/biplane/middleware/identity"
)

const (
	// clockSkew is allowed on nbf, so that a token works the moment it is issued.
	// There is none on exp.
	clockSkew = 30 * time.Second

	tokenCacheBytes  = 32 << 20
	tokenEntryWeight = 320
)

type jwtVerifier struct {
	parser   *jwt.Parser
	static   []signingKey
	jwks     *jwks // May be nil.
	audience audienceRule
	toCaller func(identity.Claims) (identity.Caller, error)
	verified *otter.Cache[digest, *verifiedToken]
}

type verifiedToken struct {
	caller  identity.Caller
	expires time.Time
	keys    *keySet // The JWKS at the time.
}

func newJWTVerifier(cfg JWTConfig) (*jwtVerifier, error) {
	static, err := staticKeys(cfg.Secrets, cfg.PublicKeys)
	faults := []error{err}
	v := &jwtVerifier{
		static: static, toCaller: cfg.Caller,
		audience: audienceRule{cfg.Audience, slices.Clone(cfg.ExtraAudiences), slices.Clone(cfg.AnyAudienceExcept)},
	}
	if cfg.JWKSURL != "" {
		v.jwks, err = newJWKS(cfg.JWKSURL, cfg.HTTPClient)
		faults = append(faults, err)
	} else if len(cfg.Secrets)+len(cfg.PublicKeys) == 0 {
		faults = append(faults, errors.New("give Secrets, PublicKeys or a JWKSURL"))
	}
	if cfg.Audience == "" && len(cfg.ExtraAudiences) > 0 {
		faults = append(faults, errors.New("ExtraAudiences need an Audience"))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	if v.toCaller == nil {
		v.toCaller = defaultCaller
	}
	v.parser = jwt.NewParser(jwt.WithValidMethods(algorithms()), jwt.WithExpirationRequired(),
		jwt.WithLeeway(clockSkew), jwt.WithIssuer(cfg.Issuer), jwt.WithStrictDecoding())
	v.verified = otter.Must(&otter.Options[digest, *verifiedToken]{
		MaximumWeight: tokenCacheBytes,
		Weigher: func(_ digest, t *verifiedToken) uint32 {
			return uint32(tokenEntryWeight + 2*len(t.caller.Claims)) //nolint:gosec // A token has 8 KiB at most.
		},
		Executor: runNow,
	})
	return v, nil
}

func defaultCaller(claims identity.Claims) (identity.Caller, error) {
	var named struct {
		Subject string `json:"sub"`
		Project string `json:"project_id"`
	}
	err := claims.Decode(&named)
	return identity.Caller{ID: named.Subject, Project: named.Project}, err
}

func (v *jwtVerifier) verify(ctx context.Context, token string) (identity.Caller, error) {
	if len(token) > maxTokenSize {
		return identity.Caller{}, errors.New("the token is over 8 KiB")
	}
	d, keys := digestOf(token), v.jwks.current(ctx)
	t, ok := v.verified.GetIfPresent(d)
	if !ok || t.keys != keys {
		var err error
		if t, err = v.parse(ctx, token, keys); err != nil {
			return identity.Caller{}, err
		}
		v.verified.Set(d, t)
	}
	if !time.Now().Before(t.expires) {
		return identity.Caller{}, jwt.ErrTokenExpired
	}
	return t.caller, nil
}

func (v *jwtVerifier) parse(ctx context.Context, token string, keys *keySet) (*verifiedToken, error) {
	var registered jwt.RegisteredClaims
	_, err := v.parser.ParseWithClaims(token, &registered, func(t *jwt.Token) (any, error) {
		if _, critical := t.Header["crit"]; critical {
			return nil, errors.New("no critical header is understood")
		}
		kid, _ := t.Header["kid"].(string)
		candidates := matching(v.static, t.Method, "")
		if v.jwks != nil && !isHMAC(t.Method) {
			if len(candidates) == 0 && len(keys.matching(t.Method, kid)) == 0 {
				var err error
				if keys, err = v.jwks.refetch(ctx); err != nil {
					return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
				}
			}
			candidates = append(candidates, keys.matching(t.Method, kid)...)
		}
		return jwt.VerificationKeySet{Keys: candidates}, nil
	})
	if err != nil {
		return nil, err
	}
	if !v.audience.admits(registered.Audience) {
		return nil, jwt.ErrTokenInvalidAudience
	}
	payload, err := v.parser.DecodeSegment(strings.Split(token, ".")[1])
	if err != nil {
		return nil, err
	}
	claims := identity.Claims(payload)
	caller, err := v.toCaller(claims)
	if err != nil {
		return nil, err
	}
	caller.Claims = claims
	return &verifiedToken{caller: caller, expires: registered.ExpiresAt.Time, keys: keys}, nil
}
