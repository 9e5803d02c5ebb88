package auth_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
)

// roles knows ann only. As a SQL database does, it fails on text that it cannot hold.
var roles = auth.RoleStoreFunc(func(_ context.Context, subject string, scope auth.Scope) (string, error) {
	if name := scope.Org + scope.Project; scope.Project == "down" || !utf8.ValidString(name) || strings.Contains(name, "\x00") {
		return "", errDown
	}
	role, member := map[auth.Scope]string{
		{Org: "o1"}: "owner", {Project: "p1"}: "admin", {Org: "o1", Project: "p1"}: "admin",
		{Project: "p2"}: "viewer", {Project: "blank"}: "",
	}[scope]
	if !member || subject != "ann" {
		return "", auth.ErrNotMember
	}
	return role, nil
})

// management shares its secret with the data plane's verifier.
func management(cfg auth.ManagementConfig) stage {
	if cfg.Console == nil {
		cfg.Console = must(auth.NewConsoleJWT(auth.JWTConfig{Secrets: []string{secret}, Audience: "console"}))
	}
	if cfg.Roles == nil {
		cfg.Roles = roles
	}
	return must(auth.Management(cfg))
}

func consoleToken(subject string) string { return token(claims{"aud": "console", "sub": subject}) }

func person(project, role string) identity.Caller {
	return identity.Caller{Kind: identity.KindConsole, ID: "ann", Project: project, Role: role}
}

func TestManagementTakesOnlyAConsoleToken(t *testing.T) {
	good := consoleToken("ann")
	for name, tc := range map[string]struct {
		header            pairs
		members, signedIn any
	}{
		"a member":                {bearer(good), person("p1", "admin"), person("", "")},
		"nothing":                 {nil, missingToken, missingToken},
		"a service key":           {pairs{"apikey", "service"}, missingToken, missingToken},
		"a service key as bearer": {append(bearer("service"), "apikey", "service"), invalidToken, invalidToken},
		"a cookie":                {pairs{"Cookie", "token=" + good}, missingToken, missingToken},
		"a user's token":          {bearer(token(nil)), invalidToken, invalidToken},
		"no subject":              {bearer(consoleToken("")), invalidToken, invalidToken},
		"another scheme":          {pairs{"Authorization", "Basic " + good}, invalidToken, invalidToken},
		"two tokens":              {append(bearer(good), bearer("x")...), conflict, conflict},
	} {
		t.Run(name, func(t *testing.T) {
			for rule, want := range map[auth.ManagementRule]any{auth.Members: tc.members, auth.SignedIn: tc.signedIn, auth.ManagementPublic: nobody} {
				h := mount(management(auth.ManagementConfig{Rule: rule}))
				expect(t, want, get(t, h, "/projects/p1?access_token="+good, tc.header...))
			}
		})
	}
}

func TestManagementScope(t *testing.T) {
	missing, mismatch := refusal{400, "missing_project"}, refusal{400, "project_mismatch"}
	stage := management(auth.ManagementConfig{})
	for name, tc := range map[string]struct {
		kind           middleware.Kind
		target, header string
		want           any
	}{
		"none":                       {target: "/", want: missing},
		"header":                     {target: "/", header: "p2", want: person("p2", "viewer")},
		"organisation":               {target: "/orgs/o1", want: person("", "owner")},
		"organisation and project":   {target: "/orgs/o1/projects/p1", want: person("p1", "admin")},
		"project of another org":     {target: "/orgs/o1/projects/p2", want: notFound},
		"path and header agree":      {target: "/projects/p1", header: "p1", want: person("p1", "admin")},
		"path and header differ":     {target: "/projects/p9", header: "p1", want: mismatch},
		"header within the org":      {target: "/orgs/o1", header: "p1", want: person("", "owner")},
		"header outside the org":     {target: "/orgs/o1", header: "p2", want: mismatch},
		"header opens no other org":  {target: "/orgs/o2", header: "p1", want: notFound},
		"no such project":            {target: "/projects/p9", want: notFound},
		"an empty role":              {target: "/projects/blank", want: notFound},
		"a control character":        {target: "/projects/p%00", want: notFound},
		"not UTF-8":                  {target: "/orgs/%ff", want: notFound},
		"the store is down":          {target: "/projects/down", want: unavailable},
		"down at the second look-up": {target: "/orgs/o1", header: "down", want: unavailable},
		"query, WebSocket":           {kind: middleware.WebSocket, target: "/?project_id=p1", want: person("p1", "admin")},
		"query differs":              {kind: middleware.WebSocket, target: "/?project_id=p1", header: "p2", want: mismatch},
		"query, unary":               {target: "/?project_id=p1", want: missing},
	} {
		t.Run(name, func(t *testing.T) {
			header := append(bearer(consoleToken("ann")), "X-Project-Id", tc.header)
			expect(t, tc.want, get(t, mount(route(tc.kind), stage), tc.target, header...))
		})
	}
}

func TestNonMemberCannotTellWhetherAProjectExists(t *testing.T) {
	h, bob := mount(management(auth.ManagementConfig{})), bearer(consoleToken("bob"))
	expect(t, notFound, get(t, h, "/projects/p1", bob...))
	assert.Equal(t, get(t, h, "/projects/p9", bob...), get(t, h, "/projects/p1", bob...))
}

func TestTokenGrantsNoRights(t *testing.T) {
	console := auth.ConsoleVerifierFunc(func(context.Context, string) (identity.Caller, error) {
		return identity.Caller{ID: "ann", Project: "p9", Role: "owner"}, nil
	})
	h := mount(management(auth.ManagementConfig{Console: console, Rule: auth.SignedIn}))
	expect(t, person("", ""), get(t, h, "/", bearer("x")...))
}

func TestRolesAreAskedOnEveryRequest(t *testing.T) {
	var role string
	var err error
	h := mount(management(auth.ManagementConfig{
		Roles: auth.RoleStoreFunc(func(context.Context, string, auth.Scope) (string, error) { return role, err }),
	}))
	header := bearer(consoleToken("ann"))
	for _, step := range []struct {
		role string
		err  error
		want any
	}{
		{"admin", nil, person("p1", "admin")},
		{"viewer", nil, person("p1", "viewer")},
		{"admin", errDown, unavailable},
		{"", auth.ErrNotMember, notFound},
		{"admin", nil, person("p1", "admin")},
	} {
		role, err = step.role, step.err
		expect(t, step.want, get(t, h, "/projects/p1", header...))
	}
}

func TestSilentRoleStoreGives503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := auth.RoleStoreFunc(func(ctx context.Context, _ string, _ auth.Scope) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		})
		start := time.Now()
		expect(t, unavailable, get(t, mount(management(auth.ManagementConfig{Roles: silent})), "/projects/p1", bearer(consoleToken("ann"))...))
		assert.Equal(t, 5*time.Second, time.Since(start))
	})
}

func TestManagementRefusesBadConfig(t *testing.T) {
	_, err := auth.Management(auth.ManagementConfig{Rule: -1})
	for _, fault := range []string{"Console", "Roles", "rule"} {
		require.ErrorContains(t, err, fault)
	}
}
