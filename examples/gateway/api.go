package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	maxJSONBody = 64 << 10
	maxName     = 200
	maxSubject  = 256
)

//go:embed openapi.json
var openAPI string

// serveOpenAPI describes the management API. A test holds the document to the routes.
func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openAPI)
}

// api is a handler of the management API. Its error is a problem, or comes from
// the request's body or the store.
type api func(w http.ResponseWriter, r *http.Request) error

func (h api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		_, described := errors.AsType[*problem.Problem](err)
		_, unread := errors.AsType[readError](err)
		if !described && !unread && r.Context().Err() == nil {
			err = problem.Unavailable(err)
		}
		problem.Write(w, r, err)
	}
}

// readError is the failure to read a body, which [problem.Write] can describe.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has left.
}

// readJSON reads a body that is one JSON object with no unknown field.
func readJSON[T any](r *http.Request) (T, error) {
	var body T
	text, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxJSONBody))
	if err != nil {
		return body, readError{err}
	}
	malformed := func(message string) error { return problem.New(http.StatusBadRequest, "invalid_json", message) }
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))) // PowerShell writes a byte order mark.
	if !utf8.Valid(text) {
		return body, malformed("The body must be UTF-8.")
	}
	if !json.Valid(text) || text[0] != '{' {
		return body, malformed("The body must be one JSON object.")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&body); err == nil {
		return body, nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, badField(wrong.Field, fmt.Errorf("cannot be this %s", strings.Fields(wrong.Value)[0]))
	}
	// encoding/json has no type for this error.
	name := strings.Trim(strings.TrimPrefix(err.Error(), "json: unknown field "), `"`)
	return body, badField(name, errors.New("is unknown"))
}

// badField returns nil for a nil fault.
func badField(name string, fault error) error {
	if fault == nil {
		return nil
	}
	return problem.New(http.StatusBadRequest, "invalid_field", fmt.Sprintf("The field %.100q %s.", name, fault))
}

// checkText is for names and subjects, which go into logs and headers.
func checkText(text string, maxBytes int) error {
	switch {
	case text == "":
		return errors.New("must not be empty")
	case len(text) > maxBytes:
		return fmt.Errorf("must have at most %d bytes", maxBytes)
	case text != strings.TrimSpace(text):
		return errors.New("must not start or end with a space")
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("must be UTF-8 without control characters")
	}
	return nil
}

// tidyName trims the field "name", and checks it.
func tidyName(name *string) error {
	*name = strings.TrimSpace(*name)
	if utf8.RuneCountInString(*name) > maxName {
		return badField("name", fmt.Errorf("must have at most %d characters", maxName))
	}
	return badField("name", checkText(*name, maxName*utf8.UTFMax))
}

// tidyChoice makes a field one of the choices, in whatever letter case it came.
func tidyChoice(field string, value *string, choices ...string) error {
	*value = strings.ToLower(strings.TrimSpace(*value))
	return badField(field, unless(slices.Contains(choices, *value), "must be one of "+strings.Join(choices, ", ")))
}
