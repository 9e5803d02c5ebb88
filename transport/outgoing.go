package transport

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/biplane/biplane/internal/httptext"
)

// continueWait is how long a body waits for a 100 that the backend may never send.
const continueWait = time.Second

var errBodyDeclined = errors.New("the backend answered without asking for the body")

// outgoing writes a request that has a body, on a goroutine of its own. Its methods
// take a nil receiver as a request without one.
type outgoing struct {
	io.ReadCloser
	conn     *conn
	verdict  chan bool // Whether to send the body. Nil without Expect.
	released bool

	readAll atomic.Bool
	readErr atomic.Pointer[error]
	done    chan struct{}
	err     error // Set before done is closed.
}

func send(c *conn, req *http.Request) *outgoing {
	o := &outgoing{ReadCloser: req.Body, conn: c, done: make(chan struct{})}
	if httptext.Contains(req.Header["Expect"], "100-continue") {
		o.verdict = make(chan bool, 1)
	}
	own := *req
	own.Body = o
	if own.ContentLength <= 0 {
		// Or net/http would probe the body from yet another goroutine.
		own.TransferEncoding = []string{"chunked"}
	}
	go func() {
		defer close(o.done)
		o.err = writeRequest(c, &own)
		// If a write failed midway, an early answer may be waiting to be read. After
		// any other failure, closing tells the backend that the request is cut.
		declined := errors.Is(o.failure(), errBodyDeclined)
		if o.err != nil && !declined && (c.writeErr == nil || !c.wrote.Load()) {
			c.close()
		}
	}()
	return o
}

func (o *outgoing) Read(p []byte) (n int, err error) {
	// The backend gets what we have before we wait for the client.
	if err := o.conn.writer.Flush(); err != nil {
		return 0, err
	}
	if o.release() {
		n, err = o.ReadCloser.Read(p)
	} else {
		err = errBodyDeclined
	}
	if err == io.EOF {
		o.readAll.Store(true)
	} else if err != nil {
		o.readErr.Store(new(err))
	}
	return n, err
}

func (o *outgoing) release() bool {
	if o.verdict != nil && !o.released {
		select {
		case o.released = <-o.verdict:
		case <-time.After(continueWait):
			o.released = true
		}
		return o.released
	}
	return true
}

// answered ends the wait for a 100. Only the first call counts.
func (o *outgoing) answered(declined bool) {
	if o != nil {
		select {
		case o.verdict <- !declined:
		default:
		}
	}
}

// failure returns the error of reading the body, if there was one.
func (o *outgoing) failure() error {
	if o != nil && o.readErr.Load() != nil {
		return *o.readErr.Load()
	}
	return nil
}

// wait is for a writer that cannot be waiting for its body: one that wrote nothing.
func (o *outgoing) wait() {
	if o != nil {
		<-o.done
	}
}

func (o *outgoing) sentWhole() bool {
	if o == nil {
		return true
	}
	select {
	case <-o.done:
		return o.err == nil
	default:
	}
	if !o.readAll.Load() {
		return false
	}
	select {
	case <-o.done:
		return o.err == nil
	case <-time.After(writeWait):
		return false
	}
}
