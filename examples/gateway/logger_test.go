package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writes keeps each write that does not fail.
type writes struct {
	all  []string
	fail bool
}

func (w *writes) Write(p []byte) (int, error) {
	if w.fail {
		return 0, errors.New("the disk is full")
	}
	w.all = append(w.all, string(p))
	return len(p), nil
}

func TestTheLogIsWrittenInWholeLinesSoonAndAtTheExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out writes
		log, flush := newLogger("json", &out)
		for range 1000 {
			log.Info(strings.Repeat("x", 200))
		}
		log.Info(strings.Repeat("x", 100_000))
		log.Info("the last")
		time.Sleep(logDelay)
		synctest.Wait()
		assert.Less(t, len(out.all), 10)
		assert.Equal(t, 1002, strings.Count(strings.Join(out.all, ""), "\n"))
		for _, written := range out.all {
			assert.True(t, strings.HasSuffix(written, "}\n"))
		}

		out = writes{fail: true}
		log.Info("lost")
		flush()
		out.fail = false
		log.Info("at the exit")
		flush()
		assert.Regexp(t, `^[^\n]*at the exit"}\n$`, strings.Join(out.all, ""))
	})
}

func TestTheLogOfAStartThatFailsIsNotLost(t *testing.T) {
	t.Parallel()
	empty := filepath.Join(t.TempDir(), "empty.pem")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	p := launch(t, "GATEWAY_MISSPELT=1", "--tls-cert", empty, "--tls-key", empty)
	assert.Equal(t, 1, p.wait())
	assert.Regexp(t, `(?s)GATEWAY_MISSPELT.*\ngateway: --tls-cert`, p.stderr.String())
}
