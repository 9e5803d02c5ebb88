package middleware

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/biplane/biplane/internal/httptext"
	"github.com/biplane/biplane/internal/record"
)

const maxRequestID = 128

// RequestID gives each request an id, which goes back to the client and on to
// backends as X-Request-Id. An inbound id is kept if it has at most 128 letters,
// digits and "-_.:". Any other is replaced.
func RequestID(next http.Handler) http.Handler {
	return record.Stage(func(rec *record.Record, w http.ResponseWriter, r *http.Request) {
		if inbound := r.Header["X-Request-Id"]; len(inbound) == 1 && wellFormedID(inbound[0]) {
			rec.RequestID = inbound[0]
		} else {
			rec.RequestID = newID()
		}
		rec.OnHeader(sendRequestID)
		next.ServeHTTP(w, r)
	})
}

func sendRequestID(h http.Header, rec *record.Record) { h["X-Request-Id"] = rec.IDHeader() }

func wellFormedID(id string) bool {
	return id != "" && len(id) <= maxRequestID && !strings.ContainsFunc(id, func(c rune) bool {
		return !httptext.IsAlphanumeric(c) && !strings.ContainsRune("-_.:", c)
	})
}

func newID() string {
	var random [16]byte
	var text [32]byte
	_, _ = rand.Read(random[:]) // It never fails.
	hex.Encode(text[:], random[:])
	return string(text[:])
}
