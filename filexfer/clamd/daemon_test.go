package clamd_test

import (
	"archive/zip"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer/clamd"
)

// These are set by testdata/start-clamd.
const (
	mark            = "a harmless mark that the tests call malware"
	maxFileSize     = 2 << 20
	streamMaxLength = 4 << 20
)

func zipped(t *testing.T, content string) string {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	entry, err := w.Create("word/document.xml")
	require.NoError(t, err)
	_, err = io.WriteString(entry, content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return archive.String()
}

func Test002e_TheRealDaemon(t *testing.T) {
	addr := os.Getenv("BIPLANE_TEST_CLAMD")
	if addr == "" {
		t.Skip("install clamav-daemon, and: export BIPLANE_TEST_CLAMD=$(filexfer/clamd/testdata/start-clamd DIR)")
	}
	scanner := scannerOf(t, clamd.Config{Addr: addr})
	require.NoError(t, scanner.Ping(t.Context()))

	const clean, infected, tooLarge = "^clean", "^rejected.*Biplane.Test", "^rejected.*too large"
	filler := func(size int) string { return strings.Repeat("x", size) }
	nested := mark + filler(1000)
	for range 30 {
		nested = zipped(t, nested)
	}
	for _, tt := range []struct{ name, content, want string }{
		{"clean", "Nothing to see here.", clean},
		{"empty", "", clean},
		{"clean, of MaxFileSize", filler(maxFileSize), clean},
		{"infected", mark, infected},
		{"infected across two frames", filler(64<<10-10) + mark, infected},
		{"infected in the last bytes of MaxFileSize", filler(maxFileSize-len(mark)) + mark, infected},
		{"infected inside a zip", zipped(t, filler(1000)+mark), infected},
		{"over MaxFileSize", filler(maxFileSize + 1), tooLarge},
		{"over MaxFileSize inside a zip", zipped(t, filler(maxFileSize+1<<20)+mark), "^rejected"},
		{"nested too deeply", nested, "^rejected"},
		{"just over StreamMaxLength", filler(streamMaxLength + 1), tooLarge},
		{"far over StreamMaxLength", filler(10 * streamMaxLength), tooLarge},
	} {
		t.Run(tt.name, func(t *testing.T) {
			assert.Regexp(t, tt.want, verdict(scanner.Check(t.Context(), fileOf(tt.content))))
		})
	}
}
