package breaker_test

import (
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/biplane/biplane/breaker"
)

func TestMain(m *testing.M) {
	// A plain run is repeatable and leaves no file. The command line, parsed later, wins.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

// rig is a registry on the fake clock.
type rig struct {
	*breaker.Registry
	t *testing.T
}

func withRegistry(t *testing.T, cfg breaker.Config, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := breaker.NewRegistry(cfg)
		defer r.Close()
		test(t, rig{r, t})
	})
}

// wait also lets a sweep that is due finish.
func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r rig) take(target string) *breaker.Probe {
	r.t.Helper()
	p, err := r.Probe(target)
	require.NoError(r.t, err)
	return p
}

func (r rig) fail(target string, times int) {
	r.t.Helper()
	for range times {
		r.take(target).Fail()
	}
}

// refusal returns how long the breaker of "db" says that it will refuse.
func (r rig) refusal() time.Duration {
	const target = "db"
	r.t.Helper()
	_, err := r.Probe(target)
	var open *breaker.OpenError
	require.ErrorAs(r.t, err, &open)
	require.Equal(r.t, target, open.Target)
	return open.RetryAfter
}

// state is empty for a target that has no breaker.
func (r rig) state(target string) breaker.State {
	for _, status := range r.Statuses() {
		if status.Target == target {
			return status.State
		}
	}
	return ""
}
