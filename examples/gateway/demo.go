package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"text/template"
	"time"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/transport/natsrpc"
)

const (
	demoOrg     = "org_demo"
	demoProject = "prj_demo"
	demoOwner   = "demo-owner"
	demoUser    = "demo-user"
	demoTTL     = 24 * time.Hour
)

// demoGuide is what --demo prints. A test runs its curl lines.
const demoGuide = `Biplane demo

Data plane        {{.Data}}
Management plane  {{.Management}}
Project           {{.Project}}
Anon key          {{.AnonKey}}
Service role key  {{.ServiceKey}}
User token        {{or .User "(from your provider)"}}
Console token     {{or .Console "(from your provider)"}}

# An anonymous call, over NATS
curl -sS {{.Data}}/v1/functions/hello -H 'apikey: {{.AnonKey}}'
{{if .User}}
# A signed-in call, over NATS
curl -sS {{.Data}}/v1/auth/user -H 'apikey: {{.AnonKey}}' -H 'Authorization: Bearer {{.User}}'
{{end}}
# A PostgREST-style call, over HTTP
curl -sS '{{.Data}}/v1/db/todos?select=id,title&done=eq.false' -H 'apikey: {{.AnonKey}}'

# A streamed upload, and its download
curl -sS -X PUT {{.Data}}/v1/storage/hello.txt -H 'apikey: {{.AnonKey}}' -H 'Transfer-Encoding: chunked' --data-binary 'Hello from Biplane'
curl -sS -w '\n' {{.Data}}/v1/storage/hello.txt -H 'apikey: {{.AnonKey}}'

# A file that is hashed, checked and stored durably, and its download
curl -sS '{{.Data}}/v1/files/documents/objects?filename=notes.txt' -H 'apikey: {{.ServiceKey}}' --data-binary 'Notes from Biplane'
curl -sS -w '\n' {{.Data}}/v1/files/documents/objects/$(curl -sS '{{.Data}}/v1/files/documents/objects?limit=1' -H 'apikey: {{.ServiceKey}}' | cut -d '"' -f 6) -H 'apikey: {{.ServiceKey}}'

# An SSE stream
curl -sSN '{{.Data}}/v1/realtime/sse?apikey={{.AnonKey}}'
{{if .Console}}
# A management call
curl -sS {{.Management}}/v1/projects -H 'Authorization: Bearer {{.Console}}'

# Refused: a console token on the data plane
curl -sS {{.Data}}/v1/functions/hello -H 'apikey: {{.AnonKey}}' -H 'Authorization: Bearer {{.Console}}'
{{end}}
# Refused: an API key on the management plane
curl -sS {{.Management}}/v1/projects -H 'apikey: {{.ServiceKey}}' -H 'Authorization: Bearer {{.ServiceKey}}'

Paste these into another terminal, or watch the gateway work in a browser:

    ==>  {{.Page}}

Ctrl-C stops the gateway.
`

// startDemo starts the sample backends, readies the demo project, serves the page and
// prints the guide. It adds a console origin, so it comes before the planes are built.
func (g *gateway) startDemo(ctx context.Context, state stateDir, stdout io.Writer) error {
	services := map[string]*sampleResponder{}
	for _, name := range natsServices() {
		service := &sampleResponder{cfg: natsrpc.ResponderConfig{Conn: g.nats, Subject: "svc." + name, Handler: sampleService(name), Logger: g.log}}
		if err := service.start(); err != nil {
			return err
		}
		g.onClose(service.stop)
		services[name] = service
	}
	storage, err := newSampleStorage(state.path("demo-storage"))
	if err != nil {
		return blame("--state-dir", err)
	}
	for name, h := range map[string]http.Handler{"storage": storage, "realtime": sampleRealtime()} {
		if g.backends[name] != nil {
			continue // A flag names a real one.
		}
		address, err := g.serveOnLoopback(h)
		if err != nil {
			return err
		}
		if err := g.addUpstreams(name, address, ""); err != nil {
			return err
		}
	}
	postgREST, err := g.serveOnLoopback(samplePostgREST())
	if err != nil {
		return err
	}
	keys, err := g.seedDemo(ctx, postgREST)
	if err != nil {
		return fmt.Errorf("create the demo project: %w", err)
	}
	g.cfg.Operators = append(g.cfg.Operators, demoOwner)

	session := demoSession{
		Data: g.cfg.urlOf(g.cfg.DataAddr), Management: g.cfg.urlOf(g.cfg.ManagementAddr),
		Org: demoOrg, Project: demoProject, AnonKey: keys.Anon,
	}
	// With a JWKS there is no key to sign with, and the demo goes without.
	session.User, _ = g.cfg.sign(demoUser, demoProject, demoTTL)
	session.Console, _ = g.cfg.sign(demoOwner, "", demoTTL)
	page, err := g.startDemoPage(session, services["notifications"])
	if err != nil {
		return err
	}
	guide := struct {
		demoSession
		ServiceKey, Page string
	}{session, keys.ServiceRole, page}
	return template.Must(template.New("").Parse(demoGuide)).Execute(stdout, guide)
}

// seedDemo keeps the project of an earlier run, and its keys. Only digests are
// stored, so each run has to issue another pair to have one to print.
func (g *gateway) seedDemo(ctx context.Context, postgREST string) (keys projectKeys, err error) {
	owner := identity.Set(ctx, identity.Info{Caller: identity.Caller{ID: demoOwner}})
	err = g.store.change(owner, &event{Org: demoOrg, Project: demoProject, Action: "demo.started"}, func(tx *sql.Tx) error {
		now := time.Now().UnixMilli()
		if _, err := tx.ExecContext(ctx, `
			INSERT INTO orgs (id, name, created_by, created_at) VALUES ($1, 'Demo', $2, $3) ON CONFLICT DO NOTHING`,
			demoOrg, demoOwner, now); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `
			INSERT INTO projects (id, org_id, name, engine, postgrest_url, created_at) VALUES ($1, $2, 'Demo', $3, $4, $5)
			ON CONFLICT (id) DO UPDATE SET postgrest_url = excluded.postgrest_url, deleted_at = NULL, purge_at = NULL`,
			demoProject, demoOrg, enginePostgres, postgREST, now); err != nil {
			return err
		}
		if err := upsertMember(ctx, tx, demoOrg, demoOwner, roleOwner); err != nil {
			return err
		}
		keys, err = issueKeys(ctx, tx, demoProject)
		return err
	})
	// The sample's port will be someone else's after this run.
	g.onClose(func() {
		if _, err := g.store.db.ExecContext(ctx, `UPDATE projects SET postgrest_url = '' WHERE postgrest_url = $1`, postgREST); err != nil {
			g.log.Warn("could not unset the sample PostgREST", "error", err)
		}
	})
	return keys, err
}

// serveOnLoopback serves h on a free loopback port, and returns its URL.
func (g *gateway) serveOnLoopback(h http.Handler) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	g.onClose(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
