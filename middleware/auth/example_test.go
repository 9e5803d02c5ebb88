package auth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
)

func ExampleData() {
	store := auth.KeyStoreFunc(func(_ context.Context, presented string) (auth.Key, error) {
		if presented != "public-key" { // A real store looks up the key's hash.
			return auth.Key{}, auth.ErrUnknownKey
		}
		return auth.Key{ID: "key-1", Project: "shop"}, nil
	})
	authenticate, err := auth.Data(auth.DataConfig{Keys: store, Users: auth.NoUsers{}})
	if err != nil {
		log.Fatal(err)
	}
	handler := authenticate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		caller := identity.From(r.Context()).Caller
		fmt.Println(caller.Role, "in", caller.Project)
	}))

	for _, key := range []string{"public-key", "a-guess"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("apikey", key)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// anon in shop
	// 200
	// 401
}

func ExampleKeyCache_Invalidate() {
	revoked := false
	cache := auth.NewKeyCache(auth.KeyStoreFunc(func(context.Context, string) (auth.Key, error) {
		if revoked {
			return auth.Key{}, auth.ErrUnknownKey
		}
		return auth.Key{ID: "key-1", Project: "shop"}, nil
	}), auth.KeyCacheConfig{})

	_, err := cache.LookupKey(context.Background(), "public-key")
	fmt.Println(err)

	revoked = true
	cache.Invalidate("shop")
	_, err = cache.LookupKey(context.Background(), "public-key")
	fmt.Println(err)
	// Output:
	// <nil>
	// auth: unknown API key
}
