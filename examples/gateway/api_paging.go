package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// query is a request's parameters. One that is empty counts as not given.
type query map[string]string

// readQuery refuses a parameter that is not known: a misspelt filter would pass for none.
func readQuery(r *http.Request, known ...string) (query, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, problem.New(http.StatusBadRequest, "invalid_field", "The query must be percent-encoded, and separated by &.")
	}
	q := query{}
	for given, texts := range values {
		name := strings.ToLower(given)
		if !slices.Contains(known, name) {
			return nil, badField(given, errors.New("is unknown: use "+strings.Join(known, ", ")))
		}
		if _, again := q[name]; again || len(texts) > 1 {
			return nil, badField(name, errors.New("is given twice"))
		}
		q[name] = strings.TrimSpace(texts[0])
	}
	return q, nil
}

// time takes RFC 3339, or a date for its start in UTC.
func (q query) time(name string, fallback time.Time) (time.Time, error) {
	text := strings.ToUpper(q[name])
	if text == "" {
		return fallback, nil
	}
	if len(text) == len(time.DateOnly) {
		text += "T00:00:00Z"
	}
	// A "+" that was not escaped has become a space. One after the date stands for the "T".
	text = strings.ReplaceAll(text, " ", "+")
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == '+' {
		text = strings.Replace(text, "+", "T", 1)
	}
	t, err := time.Parse(time.RFC3339, text)
	return t, badField(name, unless(err == nil && t.Unix() >= 0 && t.Year() < 2200,
		"must be like 2030-01-31 or 2030-01-31T09:00:00Z, from 1970 to 2199"))
}

// A lister returns up to limit items after a place, and the place to go on from if
// there may be more. The first page comes after the zero place.
type lister[T, Place any] func(after Place, limit int) ([]T, *Place, error)

// byKey makes a lister of a query that is ordered by each item's own place.
func byKey[T, Place any](placeOf func(T) Place, list func(after Place, limit int) ([]T, error)) lister[T, Place] {
	return func(after Place, limit int) ([]T, *Place, error) {
		items, err := list(after, limit+1)
		if len(items) <= limit {
			return items, nil, err
		}
		return items[:limit], new(placeOf(items[limit-1])), err
	}
}

// servePage answers with {name: [...], "next_cursor": ...}, by ?limit= and ?cursor=.
func servePage[T, Place any](g *gateway, w http.ResponseWriter, r *http.Request, q query, name string, list lister[T, Place]) error {
	limit, err := defaultPageSize, error(nil)
	if q["limit"] != "" {
		limit, err = strconv.Atoi(q["limit"])
	}
	if err != nil || limit < 1 || limit > maxPageSize {
		return badField("limit", fmt.Errorf("must be from 1 to %d", maxPageSize))
	}
	var after Place
	if q["cursor"] != "" && json.Unmarshal(openCursor(g.cfg.LinkSecret, r.URL.Path, q["cursor"]), &after) != nil {
		return badField("cursor", errors.New("must be the next_cursor of a page of this list"))
	}
	items, next, err := list(after, limit)
	if err != nil {
		return err
	}
	cursor := "null"
	if next != nil {
		place, _ := json.Marshal(next) // It holds only text and integers.
		cursor = `"` + sealCursor(g.cfg.LinkSecret[0], r.URL.Path, place) + `"`
	}
	page, err := json.Marshal(items)
	if err == nil {
		writeJSON(w, http.StatusOK, json.RawMessage(fmt.Appendf(nil, `{%q: %s, "next_cursor": %s}`, name, page, cursor)))
	}
	return err
}

// sealCursor signs a place in the list at a path, so that clients cannot make cursors up.
func sealCursor(secret, path string, place []byte) string {
	text := base64.RawURLEncoding.EncodeToString(place)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("biplane cursor " + text + " " + path))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:15])
}

// openCursor returns nil unless the cursor is exactly one that a secret has sealed.
func openCursor(keys secrets, path, cursor string) []byte {
	text, _, _ := strings.Cut(cursor, ".")
	place, _ := base64.RawURLEncoding.DecodeString(text) // What is malformed will not seal to the same.
	if slices.ContainsFunc(keys, func(key string) bool { return hmac.Equal([]byte(cursor), []byte(sealCursor(key, path, place))) }) {
		return place
	}
	return nil
}
