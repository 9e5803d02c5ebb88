package record

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// An unread body up to smallBody is skipped, within skipWait, to keep the
	// connection. net/http does that before it sends the answer, so the wait
	// must leave some of writeGrace.
	smallBody = 16 << 10
	skipWait  = writeGrace / 2
	// After the answer to any other, the client has lingerWait and lingerBytes to
	// notice it, before its unread bytes make the close a reset.
	lingerWait  = 5 * time.Second
	lingerBytes = 8 << 20
)

type body struct {
	rec      *Record
	inner    io.ReadCloser
	received atomic.Int64
	fault    atomic.Int32 // An Interruption.

	reading, done, interrupted atomic.Bool
	duplex, closing            bool
}

// Received returns the size of the request body read so far.
func (rec *Record) Received() int64 { return rec.body.received.Load() }

// bodyArrived does not wait for the EOF, which HTTP/2 gives only to a further read.
func (rec *Record) bodyArrived() bool {
	return rec.body.done.Load() || rec.Received() == rec.Request().ContentLength
}

func (b *body) Read(p []byte) (int, error) {
	if b.done.Load() {
		return 0, io.EOF
	}
	if b.rec.Expired() {
		// The handler came late, which is not the client's fault.
		return 0, context.DeadlineExceeded
	}
	b.reading.Store(true)
	defer b.reading.Store(false)

	n, err := b.inner.Read(p)
	b.received.Add(int64(n))
	b.rec.touch()
	switch {
	case err == nil:
	case err == io.EOF:
		b.done.Store(true)
	case b.interrupted.Load():
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.blame(ClientStalled)
	case b.rec.ctx.Err() != nil:
		b.blame(ClientLeft)
	default:
		b.blame(BadBody)
	}
	return n, err
}

// Close leaves the body to the server. Its own Close waits for the client.
func (b *body) Close() error { return nil }

func (b *body) blame(i Interruption) { b.fault.CompareAndSwap(int32(Uninterrupted), int32(i)) }

// FullDuplex lets the handler read the request while it writes the answer.
func (rec *Record) FullDuplex() {
	if !rec.body.done.Load() {
		rec.body.duplex = true
		_ = rec.control().EnableFullDuplex()
	}
}

// InterruptRead makes a read of the request body fail now, and reports whether it
// could. It is safe on any goroutine until the handler returns.
func (rec *Record) InterruptRead() bool {
	if rec.body.done.Load() {
		return true
	}
	rec.body.interrupted.Store(true)
	return rec.control().SetReadDeadline(longAgo) == nil
}

// mustCloseAfterAnswer reports whether the connection cannot be trusted with
// another request. In full duplex net/http would take the rest of an unread body
// for one, and after a failed read every later request starts out cancelled.
func (rec *Record) mustCloseAfterAnswer() bool {
	b, r := &rec.body, rec.Request()
	if r.ProtoMajor != 1 {
		return false
	}
	broken := b.interrupted.Load() || b.fault.Load() != int32(Uninterrupted)
	skippable := !b.duplex && !rec.Expired() && r.ContentLength >= 0 && r.ContentLength <= smallBody
	b.closing = broken || !b.done.Load() && !skippable
	return b.closing
}

// lingerOnBody bounds the wait for a body that the handler left unread, and
// reports whether there is one.
func (rec *Record) lingerOnBody() bool {
	if rec.body.done.Load() || rec.Hijacked() || rec.Request().ProtoMajor != 1 {
		return false
	}
	wait := skipWait
	if rec.body.closing {
		wait = lingerWait
	}
	return rec.control().SetReadDeadline(time.Now().Add(wait)) == nil
}

// absorbBody sends the answer, and then reads on for a while. Many clients send a
// whole body before they look for an answer. net/http would close on them, at once
// if they said "Connection: close", and they would see a reset and not the refusal.
func (rec *Record) absorbBody() {
	if !rec.body.closing {
		return
	}
	// Any other answer gets its end only when the handler has returned.
	if rec.writer.inner.Header()["Content-Length"] != nil && rec.control().Flush() == nil {
		if _, err := io.CopyN(io.Discard, rec.body.inner, lingerBytes); errors.Is(err, io.EOF) {
			return
		}
	}
	// Passing a limit is the only way to have net/http half-close and pause first.
	_, _ = io.ReadAll(http.MaxBytesReader(rec.writer.inner, io.NopCloser(strings.NewReader(".")), 0))
}
