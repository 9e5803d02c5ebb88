package s3store_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

// raw writes an answer as it stands, and hangs up.
func raw(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 %d Status\r\n%s\r\n\r\n%s", status, strings.Join(append(headers, "Connection: close"), "\r\n"), body)
	}
}

func TestAReadGivesTheRightBytesOrAnError(t *testing.T) {
	type answers map[string]http.HandlerFunc // By the Range asked for.
	const first, second = "bytes=4-", "bytes=6-"
	cut := raw(206, "45", "Content-Range: bytes 4-9/10", "Content-Length: 6")
	for _, c := range []struct {
		name    string
		answers answers
		fault   string
	}{
		{"the range", answers{first: raw(206, "456789", "Content-Range: bytes 4-9/10", "Content-Length: 6")}, ""},
		{"Range ignored", answers{first: raw(200, "0123456789", "Content-Length: 10")}, ""},
		{"Range ignored, and a cut before it", answers{first: raw(200, "01", "Content-Length: 10")}, "broke off"},
		{"no length", answers{first: raw(200, "012345")}, "no length"},
		{"another range", answers{first: raw(206, "23456789", "Content-Range: bytes 2-9/10")}, "got the range"},
		{"part of the range", answers{first: raw(206, "45", "Content-Range: bytes 4-5/10")}, "got the range"},
		{"an unnamed range", answers{first: raw(206, "456789", "Content-Length: 6")}, "got the range"},
		{"no bytes", answers{first: raw(206, "", "Content-Range: bytes 4-9/10")}, "broke off"},
		{"a cut, then the rest", answers{first: cut, second: raw(206, "6789", "Content-Range: bytes 6-9/10")}, ""},
		{"a cut, then no bytes", answers{first: cut, second: raw(206, "", "Content-Range: bytes 6-9/10", "Content-Length: 4")}, "broke off"},
		{"a cut, then no blob", answers{first: cut, second: refuse(404, "NoSuchKey")}, "broke off"},
		{"a cut, then a shorter blob", answers{first: cut, second: raw(206, "6", "Content-Range: bytes 6-6/7")}, "changed"},
		{"a proxy's 404", answers{first: http.NotFound}, "404"},
		{"a bare 404", answers{first: refuse(404, "")}, "404"},
		{"a bare 416", answers{first: refuse(416, "")}, "416"},
		{"no bucket", answers{first: refuse(404, "NoSuchBucket")}, "NoSuchBucket"},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := open(t, serve(t, script(func(w http.ResponseWriter, r *http.Request) { c.answers[r.Header.Get("Range")](w, r) })))
			got, err := read(t, store, "key", 4)
			if c.fault == "" {
				require.NoError(t, err)
				assert.Equal(t, "456789", string(got))
				return
			}
			require.ErrorContains(t, err, c.fault)
			for _, lie := range []error{filexfer.ErrNotFound, io.EOF, io.ErrUnexpectedEOF} {
				require.NotErrorIs(t, err, lie)
			}
		})
	}
}

func TestReadingOnAfterCloseFails(t *testing.T) {
	store := open(t, serve(t, script(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("0123456789"))
	})))
	blob, err := store.Open(t.Context(), "key", 0)
	require.NoError(t, err)
	_, err = blob.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, blob.Close())
	_, err = io.ReadAll(blob)
	require.Error(t, err)
}
