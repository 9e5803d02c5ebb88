package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listeningPorts returns every TCP port on which the process listens.
func (p *process) listeningPorts() (ports []string) {
	proc := fmt.Sprintf("/proc/%d/", p.cmd.Process.Pid)
	descriptors, err := filepath.Glob(proc + "fd/*")
	require.NoError(p.t, err)
	own := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have been closed since.
		own[target] = true
	}
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		table, _ := os.ReadFile(proc + name) // A kernel may lack IPv6.
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if row := strings.Fields(line); row[state] == listening && own["socket:["+row[inode]+"]"] {
				port, err := strconv.ParseUint(row[local][len(row[local])-4:], 16, 16)
				require.NoError(p.t, err)
				ports = append(ports, strconv.FormatUint(port, 10))
			}
		}
	}
	return ports
}

func TestWithoutTheDemoThereIsNoPage(t *testing.T) {
	t.Parallel()
	demo := serveIn(t, t.TempDir(), "--demo")
	require.Contains(t, demo.listeningPorts(), demo.demoPage().Port())
	assert.Contains(t, get(t, demo.demoPage().String(), nil).is(t, 200, "").body, "<title>Biplane demo</title>")

	p := start(t)
	portOf := func(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
	assert.ElementsMatch(t, []string{portOf(p.data), portOf(p.management), portOf(p.nats)}, p.listeningPorts())
	for _, path := range []string{"/", "/index.html", "/session"} {
		get(t, p.data+path, nil).is(t, 404, "not_found")
		get(t, p.management+path, nil).is(t, 404, "not_found")
	}
}
