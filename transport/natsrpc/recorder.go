package natsrpc

import (
	"net/http"

	"github.com/nats-io/nats.go"
)

// recorder is the [http.ResponseWriter] of a service's handler. It holds no more
// than could be sent.
type recorder struct {
	header, final http.Header
	status        int
	body          []byte
	limit         int64
	overflowed    bool
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if w.status == 0 && status/100 != 1 {
		w.status, w.final = status, headersToSend(w.header)
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.overflowed = w.overflowed || int64(len(w.body)+len(p)) > w.limit; w.overflowed {
		return 0, errReplyTooLarge
	}
	w.body = append(w.body, p...)
	return len(p), nil
}

// message has the envelope as its only header. One named Status would make nats.go
// take an empty reply for the server's "no responders".
func (w *recorder) message(subject string) *nats.Msg {
	w.WriteHeader(http.StatusOK)
	if _, set := w.header["Content-Type"]; !set && len(w.body) > 0 && w.final["Content-Encoding"] == nil {
		w.final.Set("Content-Type", http.DetectContentType(w.body)) // As net/http would.
	}
	return seal(subject, responseHeader, &responseEnvelope{envelopeVersion, w.status, w.final}, w.body)
}
