package main

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// guide returns all that the demo prints.
func (p *process) guide() string {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return strings.Contains(p.stdout.String(), "Ctrl-C") }, patience, time.Millisecond)
	return p.stdout.String()
}

// printed returns the value after a label of the guide.
func (p *process) printed(label string) string {
	_, rest, _ := strings.Cut(p.guide(), "\n"+label)
	return strings.Fields(rest)[0]
}

func (p *process) demoPage() *url.URL {
	page, err := url.Parse(p.printed("    ==>"))
	require.NoError(p.t, err)
	return page
}

func TestTheDemosCurlLinesWorkAsPasted(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"sh", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("install %s to run the demo's lines", program)
		}
	}
	p := serveIn(t, t.TempDir(), "--demo")
	var answers []string
	for line := range strings.Lines(p.guide()) {
		if strings.HasPrefix(line, "curl ") {
			curl := exec.CommandContext(t.Context(), "sh", "-c", line)
			curl.Env = append(curl.Environ(), "no_proxy=*")
			out, err := curl.CombinedOutput()
			require.NoError(t, err, "%s%s", line, out)
			answers = append(answers, string(out))
		}
	}
	want := []string{
		`^\{"service":"functions",.*"project":"prj_demo",.*"role":"anon"`,
		`^\{"service":"auth",.*"id":"demo-user","role":"authenticated"`,
		`^\[\{"id":2,"title":"Try the curl lines"\},\{"id":3,"title":"Fork examples/gateway"\}\]`,
		`^\{"size":18,"sha256":"d36f207ef88da050c5870ffedcb297d74909399f1d5d93c7973bc16dd94ab695"\}`,
		`^Hello from Biplane\n$`,
		`^\{"id":"[a-z2-7]{26}","size":18,"sha256":"[0-9a-f]{64}","media_type":"text/plain","filename":"notes.txt"`,
		`^Notes from Biplane\n$`,
		`^(event: tick\ndata: \{"tick":\d\}\n\n){3}$`,
		`^\{"projects":\[\{"id":"prj_demo",.*"role":"owner"`,
		`"status":401,"code":"invalid_token"`,
		`"status":401,"code":"invalid_token"`,
	}
	require.Len(t, answers, len(want))
	for i := range want {
		assert.Regexp(t, want[i], answers[i])
	}
}

func TestTheDemoStartsAgainAndItsEarlierKeysStillWork(t *testing.T) {
	t.Parallel()
	first := serveIn(t, t.TempDir(), "--demo")
	key := first.printed("Anon key")
	first.kill()

	second := serveIn(t, first.stateDir, "--demo")
	for _, key := range []string{key, second.printed("Anon key")} {
		get(t, second.data+"/v1/db/todos", headers{"apikey", key}).is(t, 200, "")
	}
	get(t, second.management+"/v1/operator/health", bearer(second.printed("Console token"))).is(t, 200, "")
}

func TestWithoutTheDemoThereAreNoSamples(t *testing.T) {
	t.Parallel()
	p := start(t)
	assert.Empty(t, p.projectsOf(demoOwner, "").Projects)
	get(t, p.management+"/v1/operator/health", as(demoOwner)).is(t, 403, "forbidden")
	get(t, p.data+"/v1/auth/.well-known/jwks.json", nil).is(t, 503, "not_delivered")
	assert.Empty(t, p.stdout.String())
}
