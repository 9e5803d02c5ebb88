package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// maxReplyHeader bounds a reply's header, together with its interim answers.
const maxReplyHeader = 256 << 10

var errReplyHeader = errors.New("the reply's header is over 256 KiB")

// conn is one connection to an upstream. It serves one exchange at a time.
type conn struct {
	to     upstream
	socket net.Conn
	stream net.Conn // The socket, or TLS over it.
	reader *bufio.Reader
	writer *bufio.Writer
	peek   func() (quiet bool) // Nil where the socket cannot be peeked at.

	tether    tether
	allowance int64 // How much more may be read.
	idleSince time.Time

	writing  sync.Mutex
	wrote    atomic.Bool
	writeErr error
}

// underTLS notes whether TLS read its socket to the end. It does not if the peer
// sent a closure alert, and crypto/tls reports both as a plain EOF.
type underTLS struct {
	net.Conn
	exhausted bool
}

func (u *underTLS) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	u.exhausted = n == 0 && errors.Is(err, io.EOF)
	return n, err
}

func newConn(to upstream, socket, stream net.Conn) *conn {
	c := &conn{to: to, socket: socket, stream: stream, peek: peeker(socket)}
	c.reader, c.writer = bufio.NewReader(c), bufio.NewWriter(c)
	c.tether.close = c.close
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if c.allowance <= 0 {
		return 0, errReplyHeader
	}
	n, err := c.stream.Read(p)
	c.allowance -= int64(n)
	return n, err
}

func (c *conn) limitReads(limited bool) {
	c.allowance = math.MaxInt64
	if limited {
		c.allowance = maxReplyHeader
	}
}

// Write notes whether any byte of the exchange may have left. It assumes so while
// a write is under way. TLS counts only whole records, and so does its peer.
func (c *conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	before := c.wrote.Swap(true)
	n, err := c.stream.Write(p)
	if err != nil {
		c.writeErr = err
		c.wrote.Store(before || n > 0)
	}
	return n, err
}

// close skips TLS's farewell, which can block.
func (c *conn) close() { _ = c.socket.Close() }

// endedInOrder closes a connection that has given EOF, and reports whether the
// upstream meant that as the end: RFC 9112 sections 8 and 9.8.
func (c *conn) endedInOrder() bool {
	c.close()
	if secure, ok := c.stream.(*tls.Conn); ok {
		return !secure.NetConn().(*underTLS).exhausted
	}
	// The kernel reports a reset once. If a write got it, the read saw only EOF.
	c.writing.Lock()
	defer c.writing.Unlock()
	return !errors.Is(c.writeErr, syscall.ECONNRESET)
}

// usable reports whether an idle connection is open and silent. Bytes that nobody
// asked for would be taken for the next request's reply.
func (c *conn) usable() bool {
	if c.peek == nil {
		return c.silentFor(time.Millisecond)
	}
	// A read that is already overdue still gets what TLS has buffered.
	return c.peek() && (c.stream == c.socket || c.silentFor(-time.Second))
}

func (c *conn) silentFor(wait time.Duration) bool {
	if c.stream.SetReadDeadline(time.Now().Add(wait)) != nil {
		return false
	}
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.stream.SetReadDeadline(time.Time{}) == nil
}
