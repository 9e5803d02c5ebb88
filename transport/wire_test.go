package transport_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/transport"
)

// wire is one end of a connection, for what net/http would not say or would hide.
type wire struct {
	net.Conn
	socket *net.TCPConn
	in     *bufio.Reader
}

func newWire(socket, stream net.Conn) *wire {
	_ = socket.SetDeadline(time.Now().Add(patience))
	return &wire{stream, socket.(*net.TCPConn), bufio.NewReader(stream)}
}

func dial(t testing.TB, url string) *wire {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return newWire(conn, conn)
}

// say sends text, with each newline as CRLF.
func (w *wire) say(text string) *wire {
	_, _ = io.WriteString(w, strings.ReplaceAll(text, "\n", "\r\n"))
	return w
}

// request reads a request's header, or returns nil if none comes.
func (w *wire) request() *http.Request {
	req, _ := http.ReadRequest(w.in)
	return req
}

func (w *wire) response(t testing.TB) *http.Response {
	t.Helper()
	resp, err := http.ReadResponse(w.in, nil)
	require.NoError(t, err)
	return resp
}

// drain reads until the other end closes.
func (w *wire) drain() string {
	rest, _ := io.ReadAll(w.in)
	return string(rest)
}

func (w *wire) reset() {
	_ = w.socket.SetLinger(0)
	_ = w.socket.Close()
}

// upstream runs a script on each connection, and then closes it.
type upstream struct {
	url         string
	tls         *tls.Config // For its clients.
	connections atomic.Int32
}

func startUpstream(t testing.TB, secure bool, script func(*wire)) *upstream {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	u := &upstream{url: "http://" + listener.Addr().String()}
	var config *tls.Config
	if secure {
		u.url = "https://" + listener.Addr().String()
		config, u.tls = certificates()
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			u.connections.Add(1)
			running.Go(func() {
				stream := socket
				if secure {
					stream = tls.Server(socket, config)
				}
				defer stream.Close()
				script(newWire(socket, stream))
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return u
}

func (u *upstream) target(t testing.TB) *transport.Target {
	return newTarget(t, transport.PoolConfig{TLS: u.tls}, u.url)
}

// says is the script that answers one request with text.
func says(text string) func(*wire) {
	return func(w *wire) {
		w.request()
		w.say(text)
	}
}

// certificates borrows those of httptest.
var certificates = sync.OnceValues(func() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return &tls.Config{Certificates: s.TLS.Certificates}, &tls.Config{RootCAs: roots}
})
