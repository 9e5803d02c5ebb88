package main

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/biplane/biplane/middleware/problem"
)

// startProvider stands in for your identity provider, on a free loopback port. It
// publishes one key, and signs a token for its one user.
func startProvider() (*httptest.Server, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kid": "1", "kty": "OKP", "crv": "Ed25519", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	})
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("user") != "demo" || r.PostFormValue("password") != "demo" {
			http.Error(w, "Wrong user or password.", http.StatusUnauthorized)
			return
		}
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
			"sub": "demo", "aud": "shop-app", "exp": time.Now().Add(time.Hour).Unix(),
		})
		token.Header["kid"] = "1"
		signed, err := token.SignedString(private)
		if err != nil {
			problem.Write(w, r, err)
			return
		}
		fmt.Fprint(w, signed)
	})
	return httptest.NewServer(mux), nil
}
