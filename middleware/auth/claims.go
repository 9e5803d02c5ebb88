package auth

import (
	"encoding/json"
	"fmt"

	"github.com/golang-jwt/jwt/v5"

	"github.com/biplane/biplane/middleware/identity"
)

// tokenClaims are the claims that a verifier checks, and the payload that held them.
type tokenClaims struct {
	jwt.RegisteredClaims
	payload identity.Claims
}

func (c *tokenClaims) UnmarshalJSON(payload []byte) error {
	c.payload = identity.Claims(payload)
	return decodeExactly(c.payload, map[string]any{"iss": &c.Issuer, "aud": &c.Audience, "exp": &c.ExpiresAt, "nbf": &c.NotBefore})
}

func defaultCaller(claims identity.Claims) (caller identity.Caller, err error) {
	err = decodeExactly(claims, map[string]any{"sub": &caller.ID, "project_id": &caller.Project})
	return caller, err
}

// decodeExactly stores the claims of exactly these names. A struct would take "AUD"
// for "aud", and an issuer that lets people add claims reserves only the latter.
func decodeExactly(claims identity.Claims, into map[string]any) error {
	var members map[string]json.RawMessage
	if err := claims.Decode(&members); err != nil {
		return err
	}
	for name, target := range into {
		if value, present := members[name]; present {
			if err := json.Unmarshal(value, target); err != nil {
				return fmt.Errorf("claim %s: %w", name, err)
			}
		}
	}
	return nil
}
