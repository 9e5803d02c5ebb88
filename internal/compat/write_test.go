//go:build unix

package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/internal/testkit"
)

var newFixture = flag.String("fixture", "", "the name of a folder of fixtures to write, such as v2")

// Without -fixture, this only checks that the writer still finds the constants that it raises.
func TestWriteFixtures(t *testing.T) {
	t.Parallel()
	if *newFixture == "" {
		longLivedOverlay(t)
		return
	}
	folder := fixtures + "/" + *newFixture
	require.Regexp(t, `^v\d+$`, *newFixture)
	require.NoDirExists(t, folder, "a fixture is never written again")
	program, draft := build(t, t.TempDir(), "-overlay", longLivedOverlay(t)), t.TempDir()
	for deployment, newStores := range deployments {
		writeFixture(t, program, newStores(t), filepath.Join(draft, deployment))
	}
	require.NoError(t, os.CopyFS(folder, os.DirFS(draft)))
	writeFile(t, folder+"/SHA256SUMS", strings.Join(append(sumsOf(t, migrations), sumsOf(t, "internal/compat/"+folder)...), ""))
}

// longLivedOverlay raises to a century the three lifetimes that no flag sets. The gateway
// that writes a fixture differs from the real one in nothing else.
func longLivedOverlay(t *testing.T) string {
	t.Helper()
	dir, sources, replace := t.TempDir(), readTree(t, root), map[string]string{}
	for name, value := range map[string]string{
		"maxLinkTTL":      fmt.Sprintf("time.Duration(%d)", century),
		"endedFor":        fmt.Sprintf("time.Duration(%d)", century),
		"maxGraceSeconds": fmt.Sprintf("%d", century/time.Second),
	} {
		constant, found := regexp.MustCompile(`(?m)^((?:const |\t)`+name+` += ).*$`), 0
		for file, text := range sources {
			if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") && constant.MatchString(text) {
				original, err := filepath.Abs(filepath.Join(root, file))
				require.NoError(t, err)
				found, sources[file], replace[original] = found+1, constant.ReplaceAllString(text, "${1}"+value), filepath.Join(dir, file)
				writeFile(t, replace[original], sources[file])
			}
		}
		require.Equal(t, 1, found, "the writer of fixtures needs the one constant %s", name)
	}
	writeFile(t, dir+"/overlay.json", encode(t, struct{ Replace map[string]string }{replace}))
	return dir + "/overlay.json"
}

func writeFixture(t *testing.T, program string, s stores, dir string) {
	t.Helper()
	f := &facts{Names: map[string]string{}, Written: period{From: time.Now().UTC().Truncate(time.Millisecond)}}
	g := s.start(program, f)
	g.storeTenants()
	g.storeFiles()
	g.stop()
	f.Written.To, f.Names["day"] = time.Now().UTC(), f.Written.From.Format(time.DateOnly)
	require.Equal(t, f.Names["day"], f.Written.To.Format(time.DateOnly), "midnight has split the usage: run it again")
	f.Formats, f.Traffic = formatsOf(t, s, f.Names["userLink"]), g.loggedTraffic()
	for _, table := range s.tables() {
		require.NotEmpty(t, s.query(`SELECT 1 FROM `+table), "the fixture needs a row in %s", table)
	}
	s.save(dir)
	writeFile(t, filepath.Join(dir, "facts.json"), encode(t, f))
}

func (g *gateway) loggedTraffic() (traffic []request) {
	var log testkit.Log
	_, _ = log.Write([]byte(readFile(g.t, g.process.Log)))
	for _, e := range slices.Backward(log.Entries("request")) {
		if e.Project == g.Names["main"] && strings.HasPrefix(e.Path, "/v1/files/") {
			traffic = append(traffic, request{
				e.RequestID, e.Plane, e.Method, e.Route, e.Path, e.Status, float64(e.Duration.Microseconds()) / 1000,
				e.Received, e.Sent, e.Actor, e.Role, e.Code, e.ClientIP,
			})
		}
	}
	return traffic
}
