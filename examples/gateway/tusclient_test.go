package main

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tusOptions and tusResult are those of testdata/node/upload.js.
type tusOptions map[string]any

type tusResult struct {
	Outcome, URL, Error string
	Answers             []string
}

func (r tusResult) is(t *testing.T, outcome, answers string) (id string) {
	t.Helper()
	require.Equal(t, outcome, r.Outcome, "%v %s", r.Answers, r.Error)
	require.Regexp(t, "^"+answers+"$", strings.Join(r.Answers, ", "))
	return path.Base(r.URL)
}

// needNode skips the test unless Node and that package are there, and else runs it in parallel.
func needNode(t *testing.T, npmPackage string) {
	_, noNode := exec.LookPath("node")
	if _, err := os.Stat("testdata/node/node_modules/" + npmPackage); err != nil || noNode != nil {
		t.Skip("install Node, and run: npm ci --prefix examples/gateway/testdata/node --ignore-scripts")
	}
	t.Parallel()
}

// startTus starts the real client. The function waits for its result.
func (c fileClient) startTus(content string, given tusOptions) func() tusResult {
	file, h := filepath.Join(c.t.TempDir(), "file"), map[string]string{}
	require.NoError(c.t, os.WriteFile(file, []byte(content), 0o600))
	for i := 0; i < len(c.h); i += 2 {
		h[c.h[i]] = c.h[i+1]
	}
	delete(h, "Tus-Resumable")
	options := tusOptions{"file": file, "endpoint": c.base + "/uploads", "headers": h, "metadata": tusOptions{"filename": "Zoë.png"}}
	maps.Copy(options, given)
	argument, err := json.Marshal(options)
	require.NoError(c.t, err)

	ctx, cancel := context.WithTimeout(c.t.Context(), 3*patience)
	c.t.Cleanup(cancel)
	var stdout, stderr output
	cmd := exec.CommandContext(ctx, "node", "testdata/node/upload.js", string(argument))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(c.t, cmd.Start())
	return func() tusResult {
		require.NoError(c.t, cmd.Wait(), stderr.String())
		return decode[tusResult](c.t, stdout.String())
	}
}

func (c fileClient) tus(content string, options tusOptions) tusResult {
	return c.startTus(content, options)()
}

func TestTusClientUploads(t *testing.T) {
	needNode(t, "tus-js-client")
	p := start(t)
	n := p.newTenant("postgres")
	content := noise(700_000)
	const chunks = "PATCH 204 300000, PATCH 204 600000, PATCH 204 700000"
	for _, tt := range []struct {
		name, content string
		options       tusOptions
		answers       string
	}{
		{"whole", content, nil, "POST 201 0, PATCH 204 700000"},
		{"chunked", content, tusOptions{"chunkSize": 300_000}, "POST 201 0, " + chunks},
		{"deferred length", content, tusOptions{"stream": true, "uploadLengthDeferred": true, "chunkSize": 300_000}, "POST 201 0, " + chunks + "(, PATCH 204 700000)?"},
		{"empty", "", nil, "POST 201 0"},
		{"with the creation", content, tusOptions{"uploadDataDuringCreation": true}, "POST 201 700000"},
		{"POST for PATCH", content, tusOptions{"overridePatchMethod": true}, "POST 201 0, POST 204 700000"},
		{"with Uppy's metadata", content, tusOptions{"metadata": tusOptions{"name": "a", "type": "", "relativePath": nil}}, "POST 201 0, PATCH 204 700000"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := filesAt(t, p.data, "blobs", n.user("ann"))
			c.holds(c.tus(tt.content, tt.options).is(t, "success", tt.answers), tt.content)
		})
	}
	t.Run("in the console: stopped, resumed, and resumed once more", func(t *testing.T) {
		c := filesAt(t, p.management, "blobs", n.member("owen"))
		first := c.tus(content, tusOptions{"chunkSize": 300_000, "stop": "abort"})
		id := first.is(t, "stopped", "POST 201 0, PATCH 204 300000")
		c.tus(content, tusOptions{"uploadUrl": first.URL}).is(t, "success", "HEAD 200 300000, PATCH 204 700000")
		c.tus(content, tusOptions{"uploadUrl": first.URL}).is(t, "success", "HEAD 200 700000")
		c.holds(id, content)
	})
	t.Run("terminated", func(t *testing.T) {
		c := filesAt(t, p.data, "blobs", n.user("ann"))
		id := c.tus(content, tusOptions{"chunkSize": 300_000, "stop": "terminate"}).is(t, "stopped", "POST 201 0, PATCH 204 300000, DELETE 204 -")
		assert.Equal(t, "aborted", c.status(id).State)
		c.send("GET", "/objects/"+id, "").is(t, 404, "not_found")
	})
}

func Test002c_TusClientReportsARejectedFile(t *testing.T) {
	needNode(t, "tus-js-client")
	p := start(t)
	c := filesAt(t, p.data, "documents", p.newTenant("postgres").user("ann"))
	const page = "<!DOCTYPE html><p>Hello"
	first := c.tus(page, nil)
	id := first.is(t, "failure", "POST 201 0, PATCH 415 -")
	assert.Contains(t, first.Error, "text/html")

	c.tus(page, tusOptions{"uploadUrl": first.URL}).is(t, "failure", "HEAD 410 -, POST 201 0, PATCH 415 -")
	c.tus(page, tusOptions{"uploadUrl": first.URL, "endpoint": nil}).is(t, "failure", "HEAD 410 -")
	c.tus(page, tusOptions{"uploadDataDuringCreation": true}).is(t, "failure", "POST 415 -")
	c.tus("", nil).is(t, "failure", "POST 422 -")
	c.send("GET", "/objects/"+id, "").is(t, 404, "not_found")
}

// relay stands between a client and the gateway, at an address that outlives a restart.
type relay struct {
	origin string
	target atomic.Pointer[process]
	// held is closed when a connection has sent the limit. That one stalls until cut is closed.
	held, cut chan struct{}
}

func startRelay(t *testing.T, p *process, limit int64) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &relay{origin: "http://" + listener.Addr().String(), held: make(chan struct{}), cut: make(chan struct{})}
	r.target.Store(p)
	var running sync.WaitGroup
	var stalled atomic.Bool
	forward := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", strings.TrimPrefix(r.target.Load().data, "http://"))
		if err != nil {
			return
		}
		defer server.Close()
		running.Go(func() {
			_, _ = io.Copy(client, server)
			client.Close()
		})
		if _, err := io.CopyN(server, client, limit); err != nil || stalled.Swap(true) {
			_, _ = io.Copy(server, client)
			return
		}
		close(r.held)
		select {
		case <-r.cut:
		case <-t.Context().Done():
		}
	}
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { forward(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return r
}

func Test003e_TusClientResumesAfterACut(t *testing.T) {
	needNode(t, "tus-js-client")
	p := start(t)
	r, content := startRelay(t, p, 1_500_000), noise(3_000_000)
	close(r.cut)
	c := filesAt(t, r.origin, "blobs", p.newTenant("postgres").user("ann"))
	// How much is kept depends on whether the HEAD overtakes the last bytes of the PATCH.
	c.holds(c.tus(content, nil).is(t, "success", `POST 201 0, (HEAD .*, )?HEAD 200 \d+, PATCH 204 3000000`), content)
}

func Test003e_TusClientResumesAfterARestart(t *testing.T) {
	needNode(t, "tus-js-client")
	p := start(t)
	r, content := startRelay(t, p, 1_500_000), noise(2_000_000)
	c := filesAt(t, r.origin, "blobs", p.newTenant("postgres").user("ann"))
	result := c.startTus(content, tusOptions{"chunkSize": 1_000_000})
	until(t, "the second chunk is under way", func() bool {
		select {
		case <-r.held:
			return true
		default:
			return false
		}
	})
	r.target.Store(&process{data: deadAddress(t)})
	p.kill()
	r.target.Store(serveIn(t, p.stateDir, knownSecrets()...))
	close(r.cut)
	c.holds(result().is(t, "success", "POST 201 0, PATCH 204 1000000, HEAD 200 1000000, PATCH 204 2000000"), content)
}
