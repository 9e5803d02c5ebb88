package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/biplane/biplane/internal/api"
)

// PoolConfig configures a [Pool]. A number that is not positive takes its default.
type PoolConfig struct {
	_ api.Growable

	// MaxIdle is how many idle connections are kept to each upstream. The default is 256.
	MaxIdle int
	// IdleTimeout retires them. The default, 4 s, is under the 5 s after which Node
	// and Apache close theirs: a close that races a request leaves its outcome unknown.
	IdleTimeout time.Duration
	// DialTimeout covers connecting and the TLS handshake. The default is 5 s.
	DialTimeout time.Duration
	// TLS is for https upstreams. The default trusts the system's roots.
	TLS *tls.Config
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Pool is the HTTP transport: an [http.RoundTripper] over pooled HTTP/1.1
// connections, plain or TLS. It never sends a request twice, and says through
// [ErrNotDelivered] when it sent no byte. It follows no redirect, uses no proxy
// from the environment, and does not compress.
type Pool struct {
	cfg PoolConfig

	mu      sync.Mutex
	idle    map[upstream][]*conn // Oldest first.
	sweeper *time.Timer          // Set while any connection is idle.
	closed  bool

	dials, failedDials, reuses atomic.Int64
}

// PoolStats is the state of a [Pool], and its counts since it was made.
type PoolStats struct {
	// Idle is the number of connections that wait for a request.
	Idle int
	// Each request dials a connection or reuses one. FailedDials are among the Dials.
	Dials, FailedDials, Reuses int64
}

type upstream struct{ scheme, host string }

// NewPool returns an empty pool.
func NewPool(cfg PoolConfig) *Pool {
	cfg.MaxIdle = cmp.Or(max(cfg.MaxIdle, 0), 256)
	cfg.IdleTimeout = cmp.Or(max(cfg.IdleTimeout, 0), 4*time.Second)
	cfg.DialTimeout = cmp.Or(max(cfg.DialTimeout, 0), 5*time.Second)
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	if cfg.TLS = cfg.TLS.Clone(); cfg.TLS == nil {
		cfg.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	cfg.TLS.NextProtos = []string{"http/1.1"}
	return &Pool{cfg: cfg, idle: map[upstream][]*conn{}}
}

// Target returns the target for an upstream such as "http://127.0.0.1:3000/api".
// Its name is the URL in a standard form, so each upstream has one breaker. Errors
// do not quote the URL, which may hold a password.
func (p *Pool) Target(rawURL string) (*Target, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("an upstream must be an http or https URL, such as http://127.0.0.1:3000")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("an upstream's URL must have no user, password, query or fragment")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("an upstream's port must be from 1 to 65535")
	}
	u.Host = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(u.Host), ":"), ":"+defaultPort(u.Scheme))
	u.RawPath, u.ForceQuery = strings.TrimRight(u.EscapedPath(), "/"), false
	u.Path, _ = url.PathUnescape(u.RawPath) // EscapedPath gives only valid escapes.
	return &Target{Name: u.String(), URL: u, Transport: p}, nil
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// RoundTrip implements [http.RoundTripper]. The caller must close the reply's
// body. After a 101 that body is the connection, and can be written to.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := p.get(req.Context(), req.URL)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("%w: %w", ErrNotDelivered, err)
	}
	return (&exchange{pool: p, conn: c, req: req}).run()
}

// Close closes the idle connections, and each other one when its exchange ends.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}

// Stats covers all upstreams together.
func (p *Pool) Stats() PoolStats {
	stats := PoolStats{Dials: p.dials.Load(), FailedDials: p.failedDials.Load(), Reuses: p.reuses.Load()}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		stats.Idle += len(idle)
	}
	return stats
}

func (p *Pool) get(ctx context.Context, u *url.URL) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	to := upstream{u.Scheme, u.Host}
	for c := p.takeIdle(to); c != nil; c = p.takeIdle(to) {
		if time.Since(c.idleSince) < p.cfg.IdleTimeout && c.usable() {
			p.reuses.Add(1)
			return c, nil
		}
		c.close()
	}
	p.dials.Add(1)
	c, err := p.dial(ctx, u)
	if err != nil {
		p.failedDials.Add(1)
	}
	return c, err
}

func (p *Pool) dial(ctx context.Context, u *url.URL) (*conn, error) {
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the scheme %q is not HTTP", u.Scheme)
	}
	ctx, cancel := context.WithTimeout(ctx, p.cfg.DialTimeout)
	defer cancel()
	socket, err := p.cfg.Dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort(u.Scheme))))
	if err != nil {
		return nil, err
	}
	stream := socket
	if u.Scheme == "https" {
		config := p.cfg.TLS.Clone()
		config.ServerName = cmp.Or(config.ServerName, u.Hostname())
		secure := tls.Client(&underTLS{Conn: socket}, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		stream = secure
	}
	return newConn(upstream{u.Scheme, u.Host}, socket, stream), nil
}

// takeIdle takes the newest, so that spare connections grow old and are retired.
func (p *Pool) takeIdle(to upstream) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[to]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	p.idle[to] = slices.Delete(idle, len(idle)-1, len(idle))
	return c
}

func (p *Pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle[c.to]) >= p.cfg.MaxIdle {
		c.close()
		return
	}
	c.idleSince = time.Now()
	p.idle[c.to] = append(p.idle[c.to], c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.cfg.IdleTimeout, p.sweep)
	}
}

// sweep retires what has been idle too long, or everything if the pool is closed.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to, idle := range p.idle {
		old := 0
		for ; old < len(idle) && (p.closed || time.Since(idle[old].idleSince) >= p.cfg.IdleTimeout); old++ {
			idle[old].close()
		}
		if p.idle[to] = slices.Delete(idle, 0, old); old == len(idle) {
			delete(p.idle, to)
		}
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	if len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(p.cfg.IdleTimeout/8, p.sweep)
	}
}
