package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublicURLIsTheBaseOfLocationsAndLinks(t *testing.T) {
	t.Parallel()
	const public = "https://api.example.com/gateway"
	p := start(t, "--public-url", public+"/")
	n := p.newTenant("postgres")
	for base, c := range map[string]fileClient{
		public: filesAt(t, p.data, "blobs", n.service()),
		"":     filesAt(t, p.management, "blobs", n.member("owen")), // A console's token opens only its own plane.
	} {
		assert.Regexp(t, "^"+base+"/v1/files/blobs/uploads/", c.tryCreate("a", 1).header.Get("Location"))
		link, isPublic := strings.CutPrefix(c.link(c.store("x")), public)
		require.True(t, isPublic, link)
		assert.Equal(t, "x", get(t, p.data+link, nil).body)
	}
}

func TestMaxFileSizeCapsEveryClass(t *testing.T) {
	t.Parallel()
	p := start(t, "--max-file-size", "10", "--clamd-addr", deadAddress(t))
	n := p.newTenant("postgres")
	for _, class := range []string{"blobs", "documents", "images", "scanned"} {
		c := filesAt(t, p.data, class, n.service())
		assert.Equal(t, "10", c.send("OPTIONS", "/uploads", "").header.Get("Tus-Max-Size"))
		c.create("a", 10)
		c.tryCreate("a", 11).is(t, 413, "file_too_large")
		c.send("POST", "/objects?filename=a", "eleven long").is(t, 413, "file_too_large")
	}
}

func TestUploadTTLEndsAnUploadAndFreesItsBytes(t *testing.T) {
	t.Parallel()
	p := start(t, append(unlimited(), "--upload-ttl", "3s")...)
	c := filesAt(t, p.data, "blobs", p.newTenant("postgres").service())
	const mark = "half of a file"
	holdsMark := func() (found bool) {
		_ = filepath.WalkDir(filepath.Join(p.stateDir, "files"), func(name string, _ os.DirEntry, _ error) error {
			content, _ := os.ReadFile(name)
			found = found || string(content) == mark
			return nil
		})
		return found
	}
	var id string
	until(t, "a chunk is stored in time", func() bool {
		id = c.create("a", 100)
		return c.patch(id, 0, mark).status == 204 && holdsMark()
	})
	until(t, "it is swept", func() bool { return !holdsMark() })
	assert.Equal(t, "expired", c.status(id).State)
	c.send("HEAD", "/uploads/"+id, "").is(t, 410, "")
}

func TestLinkSecretsOutliveARestartAndRotate(t *testing.T) {
	t.Parallel()
	p := start(t)
	service := p.newTenant("postgres").service()
	id := filesAt(t, p.data, "blobs", service).store("x")
	newLink := func() string { return strings.TrimPrefix(filesAt(t, p.data, "blobs", service).link(id), p.data) }
	restart := func(secrets ...string) {
		p.kill()
		settings := knownSecrets()
		if secrets != nil {
			settings = append(settings, "GATEWAY_LINK_SECRET="+strings.Join(secrets, "\n"))
		}
		p = serveIn(t, p.stateDir, settings...)
	}
	generated := newLink()
	restart()
	get(t, p.data+generated, nil).is(t, 200, "")

	first, second := strings.Repeat("1", 32), strings.Repeat("2", 32)
	restart(first)
	get(t, p.data+generated, nil).is(t, 404, "not_found")
	older := newLink()
	restart(second, first)
	get(t, p.data+older, nil).is(t, 200, "")
	newer := newLink()
	restart(second)
	get(t, p.data+older, nil).is(t, 404, "not_found")
	get(t, p.data+newer, nil).is(t, 200, "")
}

func TestBrowsersMaySendAndReadTheTusHeaders(t *testing.T) {
	t.Parallel()
	const origin, sent = "https://studio.example.com", "apikey,authorization,content-type,idempotency-key,tus-resumable," +
		"upload-checksum,upload-defer-length,upload-length,upload-metadata,upload-offset,x-http-method-override,x-project-id"
	p := start(t, "--console-origins", origin)
	n := p.newTenant("postgres")
	for base, h := range map[string]headers{p.data: n.user("ann"), p.management: n.member("owen")} {
		c := filesAt(t, base, "blobs", h.and("Origin", origin))
		id := c.create("a", 1)
		for _, method := range []string{"POST", "HEAD", "PATCH", "DELETE"} {
			a := send(t, "OPTIONS", c.base+"/uploads/"+id, "",
				headers{"Origin", origin, "Access-Control-Request-Method", method, "Access-Control-Request-Headers", sent}).is(t, 204, "")
			assert.Contains(t, a.header.Get("Access-Control-Allow-Methods"), method)
			assert.Equal(t, sent, a.header.Get("Access-Control-Allow-Headers"))
		}
		for _, a := range []answer{c.tryCreate("a", 1), c.send("HEAD", "/uploads/"+id, ""), c.patch(id, 5, "x"), c.send("OPTIONS", "/uploads", "")} {
			require.NotEmpty(t, a.header.Get("Tus-Resumable"))
			for name := range a.header {
				if strings.HasPrefix(name, "Tus-") || strings.HasPrefix(name, "Upload-") || name == "Location" {
					assert.Contains(t, a.header.Get("Access-Control-Expose-Headers"), name)
				}
			}
		}
	}
}

// After any other refusal of a HEAD, tus-js-client would start again from zero.
func Test003e_ARateLimitedHeadIs423(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"--ip", "--actor"} {
		p := start(t, limit+"-burst", "5", limit+"-rate", "0.001")
		n := p.newTenant("postgres")
		ids := map[*fileClient]string{}
		for base, h := range map[string]headers{p.data: n.user("ann"), p.management: n.member("owen")} {
			c := filesAt(t, base, "blobs", h)
			ids[&c] = c.create("a", 1)
		}
		for c, id := range ids {
			until(t, "the quota is spent", func() bool { return c.send("GET", "/uploads/"+id, "").status == 429 })
			assert.NotEmpty(t, c.send("HEAD", "/uploads/"+id, "").is(t, 423, "").header.Get("Retry-After"))
			c.patch(id, 0, "x").is(t, 423, "rate_limited")
		}
	}
}

func Test003e_AHeadIs423WhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	p := start(t)
	n := p.newTenant("postgres")
	db := p.database()
	rename := func(from, to string) {
		_, err := db.ExecContext(t.Context(), "ALTER TABLE "+from+" RENAME TO "+to)
		require.NoError(t, err)
	}
	console := filesAt(t, p.management, "blobs", n.member("owen"))
	id := console.create("a", 1)
	for _, tt := range []struct {
		table string
		c     fileClient
	}{
		{"api_keys", filesAt(t, p.data, "blobs", n.service())}, // First, while the key is in no cache.
		{"members", console},
		{"filexfer_records", filesAt(t, p.data, "blobs", n.service())},
		{"filexfer_records", console},
	} {
		rename(tt.table, "away")
		assert.Equal(t, 423, tt.c.send("HEAD", "/uploads/"+id, "").status, tt.table)
		assert.Equal(t, 503, tt.c.patch(id, 0, "x").status, tt.table)
		rename("away", tt.table)
		until(t, "the store is back", func() bool { return tt.c.send("HEAD", "/uploads/"+id, "").status == 200 })
	}
}
