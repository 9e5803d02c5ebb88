package project

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/biplane/biplane"
	root   = "../.."
)

// sources returns the text of the module's files that have the suffix. Reading
// them is also what tells go test's cache that a test depends on them.
func sources(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err != nil || d.IsDir() || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(filepath.Join(root, path))
		files[path] = string(text)
		return err
	}))
	return files
}

func goTool(t *testing.T, args ...string) string {
	sources(t, ".go")
	cmd := exec.CommandContext(t.Context(), "go", args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

func TestImportsRunOneWay(t *testing.T) {
	const leaves = "middleware/identity middleware/problem"
	// What each package may import, besides the standard library and our internal packages.
	allowed := map[string]string{
		"":                    "",
		"middleware/identity": "",
		"middleware/problem":  "middleware/identity",
		"middleware":          leaves + " github.com/rs/cors",
		"middleware/auth":     leaves + " github.com/golang-jwt/jwt/v5 github.com/MicahParks/jwkset github.com/maypok86/otter/v2",
		"middleware/prom":     leaves + " middleware github.com/prometheus/client_golang/",
		"middleware/tracing":  leaves + " middleware go.opentelemetry.io/otel/",
		"ratelimit":           leaves + " golang.org/x/time/rate",
		"breaker":             leaves + " github.com/sony/gobreaker/v2",
		"transport":           leaves + " breaker",
		"transport/natsrpc":   leaves + " transport github.com/nats-io/nats.go",
		"plane":               leaves + " middleware middleware/auth ratelimit",
		"filexfer":            leaves + " github.com/gabriel-vasile/mimetype",
		"filexfer/sqlstore":   "filexfer",
		"filexfer/clamd":      "filexfer",
		"filexfer/s3store":    "filexfer github.com/aws/aws-sdk-go-v2/ github.com/aws/smithy-go github.com/aws/smithy-go/",
		"filexfer/storetest":  "filexfer",
		"internal/api":        "",
		"internal/ctxkey":     "",
		"internal/httptext":   "",
		"internal/urlpath":    "",
		"internal/record":     "middleware/identity",

		"ratelimit/redislimit": "ratelimit github.com/redis/go-redis/v9 github.com/redis/go-redis/v9/maintnotifications",
	}
	for line := range strings.Lines(goTool(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(strings.ReplaceAll(line, module+"/", ""))
		name, imports := strings.TrimPrefix(fields[0], module), fields[1:]
		rule, ruled := allowed[name]
		if !ruled {
			assert.Regexp(t, `^(examples|internal)/`, name, "a public package needs a rule")
			continue
		}
		for _, imported := range imports {
			_, ours := allowed[imported]
			standard := !ours && !strings.Contains(imported, ".") && !strings.HasPrefix(imported, "internal/")
			listed := slices.ContainsFunc(strings.Fields(rule), func(entry string) bool {
				return imported == entry || strings.HasSuffix(entry, "/") && strings.HasPrefix(imported, entry)
			})
			assert.True(t, standard || listed || ours && strings.HasPrefix(imported, "internal/"), "%s imports %s", name, imported)
		}
	}
}

func TestPlaneLinksNoAdapter(t *testing.T) {
	linked := goTool(t, "list", "-deps", "./plane")
	require.Contains(t, linked, "github.com/rs/cors")
	assert.NotRegexp(t, `nats|redis|sqlite|pgx|aws|prometheus|opentelemetry`, linked)
}

func TestACopyOfTheGatewayNeedsOnlyPublicPackages(t *testing.T) {
	imports := goTool(t, "list", "-f", `{{.Name}} {{.Imports}} {{.TestImports}}`, "./examples/gateway/...")
	assert.Regexp(t, `^main [^\n]*\n$`, imports, "it is one flat package")
	assert.NotContains(t, imports, module+"/internal")
}
