package record

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
)

// hijackedConn counts the traffic of a connection that a handler took over, and
// keeps the idle limit informed.
type hijackedConn struct {
	net.Conn
	rec   *Record
	early []byte // What the server had read beyond the request.
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffered, err := w.rec.control().Hijack()
	if err != nil {
		return nil, nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	conn := &hijackedConn{Conn: raw, rec: w.rec, early: bytes.Clone(early)}
	buffered.Reader.Reset(conn)
	buffered.Writer.Reset(conn)
	w.hijacked.Store(conn)
	w.rec.keepBudget(raw)
	w.progress(0)
	w.status.CompareAndSwap(0, http.StatusSwitchingProtocols)
	return conn, buffered, nil
}

// keepBudget restores the request's limit, whose deadlines net/http clears on a hijack.
func (rec *Record) keepBudget(conn net.Conn) {
	if rec.budget.ended.Load() {
		_ = conn.Close()
	}
	if rec.budget.deadline.IsZero() {
		return
	}
	_ = conn.SetDeadline(rec.budget.deadline)
	context.AfterFunc(&rec.ctx, func() {
		// A handler that merely returned may have handed the connection on.
		if !errors.Is(context.Cause(&rec.ctx), context.Canceled) {
			_ = conn.Close()
		}
	})
}

// Hijacked reports whether the handler took the connection over.
func (rec *Record) Hijacked() bool { return rec.writer.hijacked.Load() != nil }

func (c *hijackedConn) Read(p []byte) (n int, err error) {
	if len(c.early) > 0 {
		n = copy(p, c.early)
		c.early = c.early[n:]
	} else {
		n, err = c.Conn.Read(p)
	}
	c.rec.body.received.Add(int64(n))
	c.rec.touch()
	return n, err
}

func (c *hijackedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.rec.writer.progress(int64(n))
	return n, err
}

func (c *hijackedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Abort ends an answer that cannot be completed, so that the client sees it as
// cut. It does not return.
func (rec *Record) Abort() {
	if conn := rec.writer.hijacked.Load(); conn != nil {
		_ = conn.Close() // The server no longer would.
	} else if !rec.writer.aborted && rec.Status() != 0 {
		rec.writer.aborted = true
		rec.lingerOnBody()
		// A client that has seen no status may send its request again.
		_ = rec.control().Flush()
		if !rec.Request().ProtoAtLeast(1, 1) {
			rec.reset()
		}
	}
	panic(http.ErrAbortHandler)
}

// reset drops the connection with a TCP reset. To an HTTP/1.0 client an orderly
// close is the end of a whole body.
func (rec *Record) reset() {
	conn, _, err := rec.control().Hijack()
	if err != nil {
		return
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
