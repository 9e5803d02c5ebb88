package filexfer

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/middleware/problem"
)

func TestADamagedHashStateGivesNoDigestAndNoVerdict(t *testing.T) {
	c := class{Contract: &Contract{Opaque: true}}
	found, err := c.inspect(t.Context(), &upload{HashState: []byte("damaged")}, true)
	var p *problem.Problem
	require.ErrorAs(t, err, &p)
	assert.Equal(t, http.StatusServiceUnavailable, p.Status)
	assert.Empty(t, found.sha256)
}

func TestContentThatEndsTooSoonHasNoType(t *testing.T) {
	types, err := detect(io.NewSectionReader(strings.NewReader("%PDF-"), 0, 100))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, types)
}
