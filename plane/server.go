package plane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/biplane/biplane/internal/api"
	"github.com/biplane/biplane/middleware/auth"
)

const (
	maxHeaderBytes    = 64 << 10
	readHeaderTimeout = 10 * time.Second
	idleConnTimeout   = 2 * time.Minute
)

// Server runs both planes, each on its own listener. It allows 64 KiB of request
// headers, 10 s to send them, and 2 minutes between requests.
type Server struct {
	_ api.Growable

	Data, Management *Plane
	// DataAddr and ManagementAddr are TCP addresses to listen on.
	DataAddr, ManagementAddr string
	// DataListener and ManagementListener, if set, take the addresses' place. Serve closes them.
	DataListener, ManagementListener net.Listener
	// TLS, if set, is used on both listeners.
	TLS *tls.Config

	// DrainDelay is how long [Ready] fails while requests are still taken, so that a
	// balancer can notice.
	DrainDelay time.Duration
	// DrainTimeout is how long requests and streams then have to finish, before
	// they are ended. The default is the longest budget of any route.
	DrainTimeout time.Duration
	// Logger, if set, receives the steps of a drain and the errors of connections.
	Logger *slog.Logger
}

// Serve runs until ctx is done or a listener fails, and then drains. It returns
// nil after a stop through ctx. See also [ErrInterrupt].
func (s *Server) Serve(ctx context.Context) error {
	listeners, err := s.listen(ctx)
	if err != nil {
		return err
	}
	logger := cmp.Or(s.Logger, slog.New(slog.DiscardHandler))
	run := newRun(ctx, logger)
	ended := make(chan error, len(listeners))
	for i, p := range []*Plane{s.Data, s.Management} {
		server := &http.Server{
			Handler: run.count(p), BaseContext: func(net.Listener) context.Context { return run.ctx },
			MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleConnTimeout,
			TLSConfig: s.TLS.Clone(), DisableGeneralOptionsHandler: true,
			// A write deadline cannot end an HTTP/2 stream whose whole connection is stuck.
			HTTP2:    &http.HTTP2Config{WriteByteTimeout: idleConnTimeout},
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		run.servers = append(run.servers, server)
		go func() {
			ended <- fmt.Errorf("plane: %s listener: %w", p.description.Plane, s.serve(server, listeners[i]))
		}()
	}

	running, delay := len(listeners), s.DrainDelay
	select {
	case <-ctx.Done():
	case err = <-ended:
		running, delay = running-1, 0
	}
	run.drain(delay, s.drainTimeout(), errors.Is(context.Cause(ctx), ErrInterrupt))
	for range running {
		<-ended
	}
	return err
}

func (s *Server) serve(server *http.Server, l net.Listener) error {
	defer l.Close()
	if s.TLS != nil {
		return server.ServeTLS(l, "", "")
	}
	return server.Serve(l)
}

// listen returns the data and the management listener, or closes both.
func (s *Server) listen(ctx context.Context) ([]net.Listener, error) {
	listeners := []net.Listener{s.DataListener, s.ManagementListener}
	err := s.validate()
	for i, addr := range []string{s.DataAddr, s.ManagementAddr} {
		if err == nil && listeners[i] == nil {
			listeners[i], err = new(net.ListenConfig).Listen(ctx, "tcp", addr)
		}
	}
	if err == nil {
		return listeners, nil
	}
	for _, l := range listeners {
		if l != nil {
			_ = l.Close()
		}
	}
	return nil, fmt.Errorf("plane: %w", err)
}

func (s *Server) validate() error {
	err := errors.Join(
		refuseIf(s.Data == nil || s.Data.users == nil, "Data must be a plane from NewData"),
		refuseIf(s.Management == nil || s.Management.console == nil, "Management must be a plane from NewManagement"),
		refuseIf(s.DataAddr == "" && s.DataListener == nil, "DataAddr is missing"),
		refuseIf(s.ManagementAddr == "" && s.ManagementListener == nil, "ManagementAddr is missing"),
		refuseIf(s.TLS != nil && len(s.TLS.Certificates) == 0 && s.TLS.GetCertificate == nil && s.TLS.GetConfigForClient == nil,
			"TLS has no certificate"),
		refuseIf(s.DrainDelay < 0 || s.DrainTimeout < 0, "DrainDelay and DrainTimeout must not be negative"),
	)
	if err != nil {
		return err
	}
	return auth.CheckApart(s.Data.users, s.Management.console)
}

func (s *Server) drainTimeout() time.Duration {
	var longest time.Duration
	for _, p := range []*Plane{s.Data, s.Management} {
		for _, policy := range p.description.Routes {
			longest = max(longest, policy.Timeout)
		}
	}
	return cmp.Or(s.DrainTimeout, longest)
}
