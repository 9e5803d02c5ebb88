package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/internal/testkit"
)

func TestAFileIsItsOwnersUntilItIsShared(t *testing.T) {
	disk, err := filexfer.OpenDisk(t.TempDir())
	require.NoError(t, err)
	defer func() { assert.NoError(t, disk.Close()) }()
	files, err := newFiles(t.Context(), disk)
	require.NoError(t, err)
	defer files.Close()
	app := httptest.NewServer(newApp(files, nil))
	defer app.Close()

	call := func(session, method, url, body string, header ...string) testkit.Answer {
		header = append(header, "Cookie", "session="+session)
		return testkit.Do(t, app.Client(), testkit.Request(t, method, url, strings.NewReader(body), header...))
	}
	const note = "Buy milk.\n"
	notes := app.URL + "/files/notes/objects"

	assert.Contains(t, call("", http.MethodGet, app.URL, "").Body, "your application")
	assert.Equal(t, http.StatusForbidden, call("unknown", http.MethodPost, notes, note).Status)
	assert.Equal(t, http.StatusForbidden, call("first", http.MethodPost, notes, note, "Sec-Fetch-Site", "cross-site").Status)
	assert.Equal(t, "type_not_allowed", call("first", http.MethodPost, notes, "<html>").Problem.Code)

	uploaded := call("first", http.MethodPost, notes, note)
	require.Equal(t, http.StatusCreated, uploaded.Status, uploaded.Body)
	assert.NotEmpty(t, uploaded.Header.Get("X-Request-Id"))
	object := app.URL + uploaded.Header.Get("Location")
	assert.Equal(t, note, call("first", http.MethodGet, object, "").Body)
	assert.Equal(t, http.StatusNotFound, call("second", http.MethodGet, object, "").Status)
	assert.Equal(t, http.StatusNotFound, call("", http.MethodGet, object, "").Status)

	var link struct{ URL string }
	require.NoError(t, json.Unmarshal([]byte(call("first", http.MethodPost, object+"/links", "").Body), &link))
	assert.Equal(t, note, call("", http.MethodGet, link.URL, "").Body)
}
