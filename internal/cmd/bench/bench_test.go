//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATurnWithAnyFailureIsVoid(t *testing.T) {
	rate, requests, err := readResult("Running\nresult 3000 3600000 1500000 0\n", 1024)
	require.NoError(t, err)
	assert.Equal(t, []float64{2000, 3000}, []float64{rate, requests})

	for name, output := range map[string]string{
		"one error":          "Running\nresult 3000 3600000 1500000 1\n",
		"redirects":          "Running\nresult 3000 600000 1500000 0\n",
		"no answer":          "Running\nresult 0 0 1500000 0\n",
		"wrk did not finish": "unable to connect\n",
	} {
		_, _, err := readResult(output, 1024)
		assert.Error(t, err, name)
	}
}

func TestTheTableGivesMeansSpreadsAndRatios(t *testing.T) {
	ours := &subject{name: "ours", figures: []float64{90, 100, 110}, items: 1000, cpu: 50e6, work: work{unit: "MB/s", item: "MB"}}
	theirs := &subject{name: "theirs", figures: []float64{80, 80, 80}, items: 1000, cpu: 70e6}
	assert.Regexp(t, `ours +100 +±10% +50 +\ntheirs +80 +±0% +70 +ours is 1.25× this`, table([]*subject{ours, theirs}))
}

func TestAMissingPeerIsReportedWithHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := run(t.Context(), []string{"get"}, 20)
	require.ErrorContains(t, err, "wrk is missing: apt-get install wrk")
	require.ErrorContains(t, err, "caddy is missing: micromamba")
	assert.NotContains(t, err.Error(), "tusd")
}
