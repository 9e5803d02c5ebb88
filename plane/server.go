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
	"slices"
	"time"

	"github.com/biplane/biplane/internal/api"
	"github.com/biplane/biplane/middleware/auth"
)

const (
	maxHeaderBytes    = 64 << 10
	readHeaderTimeout = 10 * time.Second
	idleConnTimeout   = 2 * time.Minute
)

// Server runs the planes, each on its own listener. It allows 64 KiB of request
// headers, 10 s to send them, and 2 minutes between requests.
type Server struct {
	_ api.Growable

	// One of the planes may be left out, together with its address.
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
	sides := s.sides()
	err := s.listen(ctx, sides)
	if err != nil {
		return err
	}
	logger := cmp.Or(s.Logger, slog.New(slog.DiscardHandler))
	run := newRun(ctx, logger)
	ended := make(chan error, len(sides))
	for _, side := range sides {
		server := &http.Server{
			Handler: run.count(side.plane), BaseContext: func(net.Listener) context.Context { return run.ctx },
			MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleConnTimeout,
			TLSConfig: s.TLS.Clone(), DisableGeneralOptionsHandler: true,
			// A write deadline cannot end an HTTP/2 stream whose whole connection is stuck.
			HTTP2:    &http.HTTP2Config{WriteByteTimeout: idleConnTimeout},
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		run.servers = append(run.servers, server)
		go func() {
			ended <- fmt.Errorf("plane: %s listener: %w", side.plane.description.Plane, s.serve(server, side.listener))
		}()
	}

	running, delay := len(sides), s.DrainDelay
	select {
	case <-ctx.Done():
	case err = <-ended:
		running, delay = running-1, 0
	}
	run.drain(delay, cmp.Or(s.DrainTimeout, longestBudget(sides)), errors.Is(context.Cause(ctx), ErrInterrupt))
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

// side is a plane and where it listens.
type side struct {
	plane    *Plane
	addr     string
	listener net.Listener
}

func (s side) used() bool { return s.plane != nil || s.placed() }

func (s side) placed() bool { return s.addr != "" || s.listener != nil }

func (s *Server) bothSides() (data, management side) {
	return side{s.Data, s.DataAddr, s.DataListener}, side{s.Management, s.ManagementAddr, s.ManagementListener}
}

func (s *Server) sides() []side {
	data, management := s.bothSides()
	return slices.DeleteFunc([]side{data, management}, func(s side) bool { return !s.used() })
}

// listen gives each side a listener, or closes them all.
func (s *Server) listen(ctx context.Context, sides []side) error {
	err := s.validate()
	for i, side := range sides {
		if err == nil && side.listener == nil {
			sides[i].listener, err = new(net.ListenConfig).Listen(ctx, "tcp", side.addr)
		}
	}
	if err == nil {
		return nil
	}
	for _, side := range sides {
		if side.listener != nil {
			_ = side.listener.Close()
		}
	}
	return fmt.Errorf("plane: %w", err)
}

func (s *Server) validate() error {
	data, management := s.bothSides()
	err := errors.Join(
		refuseIf(!data.used() && !management.used(), "give the Server a Data plane, a Management plane or both"),
		refuseIf(data.used() && (s.Data == nil || s.Data.users == nil), "Data must be a plane from NewData"),
		refuseIf(management.used() && (s.Management == nil || s.Management.console == nil), "Management must be a plane from NewManagement"),
		refuseIf(data.used() && !data.placed(), "DataAddr is missing"),
		refuseIf(management.used() && !management.placed(), "ManagementAddr is missing"),
		refuseIf(s.TLS != nil && len(s.TLS.Certificates) == 0 && s.TLS.GetCertificate == nil && s.TLS.GetConfigForClient == nil,
			"TLS has no certificate"),
		refuseIf(s.DrainDelay < 0 || s.DrainTimeout < 0, "DrainDelay and DrainTimeout must not be negative"),
	)
	if err != nil || s.Data == nil || s.Management == nil {
		return err
	}
	return auth.CheckApart(s.Data.users, s.Management.console)
}

func longestBudget(sides []side) (longest time.Duration) {
	for _, side := range sides {
		for _, policy := range side.plane.description.Routes {
			longest = max(longest, policy.Timeout)
		}
	}
	return longest
}
