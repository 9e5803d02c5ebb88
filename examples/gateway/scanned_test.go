package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func realClamd(t *testing.T) string {
	addr := os.Getenv("BIPLANE_TEST_CLAMD")
	if addr == "" {
		t.Skip("install clamav-daemon, and: export BIPLANE_TEST_CLAMD=$(filexfer/clamd/testdata/start-clamd DIR)")
	}
	return addr
}

func (c fileClient) verdict(id string) (status uploadStatus) {
	until(c.t, "the file is scanned", func() bool {
		status = c.status(id)
		return status.Availability != "pending"
	})
	return status
}

// The mark and the limits are those of start-clamd.
func Test002e_OnlyWhatClamdHasPassedCanBeRead(t *testing.T) {
	t.Parallel()
	p := start(t, append(unlimited(), "--clamd-addr", realClamd(t))...)
	user := p.newTenant("postgres").user("ann")
	for _, tt := range []struct{ name, content, reason string }{
		{"clean", document(t, "letter.docx"), ""},
		{"infected", "This is a harmless mark that the tests call malware.", "Biplane.Test"},
		{"over MaxFileSize", strings.Repeat("x", 3<<20), "too large"},
		{"over StreamMaxLength", strings.Repeat("x", 9<<20), "too large"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := filesAt(t, p.data, "scanned", user)
			resumable, last := c.upload("a", tt.content, 20)
			last.is(t, 204, "")
			oneShot := decode[struct{ ID string }](t, c.send("POST", "/objects?filename=a", tt.content).is(t, 202, "").body).ID
			for _, id := range []string{resumable, oneShot} {
				status := c.verdict(id)
				if tt.reason == "" {
					c.holds(id, tt.content)
					continue
				}
				assert.Regexp(t, "^aborted rejected .*"+tt.reason, status.State+" "+status.Availability+" "+status.Reason)
				c.send("HEAD", "/uploads/"+id, "").is(t, 410, "")
				c.send("GET", "/objects/"+id, "").is(t, 404, "not_found")
			}
		})
	}
}

func Test002e_AFileWaitsUnreadWhileClamdIsDown(t *testing.T) {
	t.Parallel()
	addr := realClamd(t)
	p := start(t, "--clamd-addr", deadAddress(t))
	user := p.newTenant("postgres").user("ann")
	c := filesAt(t, p.data, "scanned", user)
	id, last := c.upload("a", "Hello.")
	last.is(t, 204, "")
	until(t, "the scan has failed", func() bool { return strings.Contains(p.stderr.String(), "clamd:") })
	assert.Equal(t, "pending", c.status(id).Availability)
	c.send("HEAD", "/uploads/"+id, "").is(t, 423, "")
	c.send("GET", "/objects/"+id, "").is(t, 404, "not_found")
	c.send("POST", "/objects/"+id+"/links", "").is(t, 404, "not_found")

	p.kill()
	c = filesAt(t, serveIn(t, p.stateDir, append(knownSecrets(), "--clamd-addr", addr)...).data, "scanned", user)
	c.verdict(id)
	c.holds(id, "Hello.")
}

func Test002e_ScannedIsMountedOnlyWithAScanner(t *testing.T) {
	t.Parallel()
	for addr, want := range map[string]int{"": 404, deadAddress(t): 200} {
		p := start(t, "GATEWAY_CLAMD_ADDR="+addr)
		n := p.newTenant("postgres")
		assert.Equal(t, want, get(t, p.data+"/v1/files/scanned/contract", n.service()).status)
		assert.Equal(t, want, get(t, p.management+"/v1/files/scanned/contract", n.member("owen")).status)
	}
}
