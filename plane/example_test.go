package plane_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/plane"
)

func ExampleNewData() {
	keys := auth.KeyStoreFunc(func(_ context.Context, presented string) (auth.Key, error) {
		if presented != "demo-key" {
			return auth.Key{}, auth.ErrUnknownKey
		}
		return auth.Key{ID: "k1", Project: "shop"}, nil
	})
	hello := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		caller := identity.From(r.Context()).Caller
		fmt.Println("hello,", caller.Role, "of", caller.Project)
	})
	data, err := plane.NewData(plane.DataConfig{
		Origins: []string{"*"}, Keys: keys, Users: auth.NoUsers{},
		Groups: []plane.Group{{Timeout: 30 * time.Second, Routes: plane.Routes{"GET /hello": hello}}},
	})
	if err != nil {
		panic(err)
	}

	for _, key := range []string{"wrong", "demo-key"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/hello", nil)
		r.Header.Set("apikey", key)
		data.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// 401
	// hello, anon of shop
	// 200
}

// Every fault is reported at once.
func ExampleNewManagement() {
	_, err := plane.NewManagement(plane.ManagementConfig{
		Origins: []string{"*"},
		Groups:  []plane.Group{{Routes: plane.Routes{"/ready": plane.Ready()}}},
	})
	fmt.Println(err)
	// Output:
	// plane: the management plane cannot be built:
	//   - the verifier (Console) is missing
	//   - the role store (Roles) is missing
	//   - origin "*" is not allowed here: list each origin exactly
	//   - group 0 (/ready): it has no time budget: set Timeout
}
