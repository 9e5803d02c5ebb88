package filexfer_test

import (
	"io"
	"io/fs"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
)

func (c client) open(id string) (*filexfer.Object, error) {
	return c.service.Open(identity.Set(c.t.Context(), identity.Info{Caller: callers[c.caller]}), c.class, id)
}

func TestAProgramReadsAnObject(t *testing.T) {
	c := onLoopback(t).in("documents")
	id := c.create(len(pdf), "filename", "report.pdf")
	c.patch(id, 0, pdf[:7]).is(204)
	c.patch(id, 7, pdf[7:]).is(204)

	for _, caller := range []string{"ann", "service"} {
		object, err := c.as(caller).open(id)
		require.NoError(t, err)
		content, err := io.ReadAll(object.Content)
		require.NoError(t, err)
		assert.Equal(t, []string{pdf, "report.pdf", "application/pdf", digest(pdf)},
			[]string{string(content), object.Filename, object.MediaType, object.SHA256})
		require.NoError(t, object.Close())
		_, err = object.Content.ReadAt(make([]byte, 1), 0)
		require.ErrorIs(t, err, fs.ErrClosed)
	}
}

func TestAProgramReadsOnlyWhatADownloadWould(t *testing.T) {
	c := onLoopback(t)
	stored, deleted, unfinished := c.store("kept"), c.store("gone"), c.create(4)
	c.do("DELETE", "/objects/"+deleted, "").is(204)
	c.patch(unfinished, 0, "ha").is(204)

	for name, tc := range map[string]struct {
		by client
		id string
	}{
		"another user":    {c.as("bob"), stored},
		"another project": {c.as("service-q"), stored},
		"nobody":          {c.as(""), stored},
		"another class":   {c.in("documents"), stored},
		"no such class":   {c.in("none"), stored},
		"deleted":         {c, deleted},
		"unfinished":      {c, unfinished},
		"no id":           {c, "../format"},
	} {
		_, err := tc.by.open(tc.id)
		var refusal *problem.Problem
		require.ErrorAs(t, err, &refusal, name)
		assert.Equal(t, http.StatusNotFound, refusal.Status, name)
	}
}
