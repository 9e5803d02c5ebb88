package record

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A Hook sets headers on the final response, after the handler has set its own.
type Hook func(h http.Header, rec *Record)

const (
	// progressStep is the most that is sent between two signs of life to the idle limit.
	progressStep = 64 << 10
	// A file's steps double up to maxFileStep while each takes less than quickStep. That
	// outgrows only what the kernel has just taken at once, and so hides no more than it does.
	maxFileStep = 2 << 20
	quickStep   = 2 * time.Millisecond
)

type writer struct {
	rec        *Record
	inner      http.ResponseWriter
	hooks      []Hook
	firstHooks [3]Hook
	aborted    bool
	fileStep   int64
	status     atomic.Int32
	sent       atomic.Int64
	hijacked   atomic.Pointer[hijackedConn]
}

// Writer returns the response writer that reports to the record.
func (rec *Record) Writer() http.ResponseWriter { return &rec.writer }

// OnHeader adds a hook.
func (rec *Record) OnHeader(hook Hook) { rec.writer.hooks = append(rec.writer.hooks, hook) }

// Status returns the final status, or 0 if the answer has not begun.
func (rec *Record) Status() int { return int(rec.writer.status.Load()) }

// Sent returns the size of the response body so far.
func (rec *Record) Sent() int64 { return rec.writer.sent.Load() }

// Finish completes the answer of a handler that has returned.
func (rec *Record) Finish() {
	rec.ctx.lift()
	rec.writer.begin()
	if rec.lingerOnBody() {
		rec.absorbBody()
	}
}

func (rec *Record) control() *http.ResponseController {
	return http.NewResponseController(rec.writer.inner)
}

func (w *writer) Header() http.Header { return w.inner.Header() }

func (w *writer) Unwrap() http.ResponseWriter { return w.inner }

func (w *writer) WriteHeader(status int) {
	if w.status.Load() != 0 {
		return
	}
	rec := w.rec
	if status >= 100 && status < 200 && status != http.StatusSwitchingProtocols {
		if rec.Request().ProtoAtLeast(1, 1) {
			w.inner.WriteHeader(status)
		}
		return
	}
	h := w.inner.Header()
	respellOwn(h)
	for _, hook := range w.hooks {
		hook(h, rec)
	}
	if rec.mustCloseAfterAnswer() {
		h.Set("Connection", "close")
	}
	rec.answerBegins(time.Now())
	w.inner.WriteHeader(status)
	w.status.Store(int32(status)) //nolint:gosec // net/http has just checked that it has three digits.
}

// respellOwn gives the fields that hooks set their canonical names. A handler that
// writes to the map under another spelling would otherwise have them sent twice.
func respellOwn(h http.Header) {
	for name, values := range h {
		if canonical := http.CanonicalHeaderKey(name); canonical != name && isOwn(canonical) {
			delete(h, name)
			h[canonical] = slices.Concat(h[canonical], values)
		}
	}
}

func isOwn(name string) bool {
	switch name {
	case "Content-Security-Policy", "Referrer-Policy", "Strict-Transport-Security", "Vary",
		"X-Content-Type-Options", "X-Frame-Options", "X-Request-Id":
		return true
	}
	return strings.HasPrefix(name, "Access-Control-")
}

func (w *writer) begin() {
	if w.status.Load() == 0 {
		w.WriteHeader(http.StatusOK)
	}
}

func (w *writer) progress(n int64) {
	w.sent.Add(n)
	w.rec.touch()
}

func (w *writer) Write(p []byte) (written int, err error) {
	w.begin()
	for {
		n, err := w.inner.Write(p[written:min(len(p), written+progressStep)])
		w.progress(int64(n))
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}

// ReadFrom keeps sendfile for a file, or a limited part of one. The kernel gets
// it in steps, because a single call would look idle however well it went.
func (w *writer) ReadFrom(src io.Reader) (total int64, err error) {
	part, limited := src.(*io.LimitedReader)
	if !limited {
		part = &io.LimitedReader{R: src, N: 1<<63 - 1}
	}
	direct, ok := w.inner.(io.ReaderFrom)
	if !ok || !isFile(part.R) {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	w.begin()
	step := &io.LimitedReader{R: part.R}
	for part.N > 0 {
		w.fileStep = max(w.fileStep, progressStep)
		want, begun := min(part.N, w.fileStep), time.Now()
		step.N = want
		n, err := direct.ReadFrom(step)
		if w.fileStep = min(2*w.fileStep, maxFileStep); time.Since(begun) >= quickStep {
			w.fileStep = progressStep
		}
		w.progress(n)
		part.N -= n
		if total += n; err != nil || n < want {
			return total, err
		}
	}
	return total, nil
}

// isFile also recognises the wrapper in which [os.File.WriteTo] hands a file on.
func isFile(r io.Reader) bool {
	file, ok := r.(interface{ Stat() (os.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.begin()
	return w.rec.control().Flush()
}
