package main

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/biplane/biplane/plane"
)

type serveCommand struct{}

func (serveCommand) Run(cfg *config) error {
	ctx, stop := untilSignal()
	defer stop()
	// The collector runs each time that the heap has doubled, which for so small a one is
	// every few hundred requests. This counts as heap, and is never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)
	log, flush := newLogger(cfg.LogFormat, os.Stderr)
	defer flush()
	if cfg.unknownVariables != nil {
		log.Warn("ignoring variables that match no flag", "names", cfg.unknownVariables)
	}
	return serve(ctx, cfg, log, os.Stdout)
}

// untilSignal ends at SIGTERM or Ctrl-C. A second signal ends the process at once.
func untilSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		defer signal.Stop(signals)
		select {
		case <-ctx.Done():
		case s := <-signals:
			if s == os.Interrupt {
				cancel(plane.ErrInterrupt)
			}
			cancel(nil)
		}
	}()
	return ctx, func() { cancel(nil) }
}

func serve(ctx context.Context, cfg *config, log *slog.Logger, stdout io.Writer) error {
	var secure *tls.Config
	if cfg.TLSCert != "" {
		var err error
		if secure, err = plane.LoadTLS(plane.TLSFiles{Cert: cfg.TLSCert, Key: cfg.TLSKey, Logger: log}); err != nil {
			return blame("--tls-cert, --tls-key", err)
		}
	}
	// Listening comes early, so that a second start by mistake changes nothing stored.
	data, err := net.Listen("tcp", cfg.DataAddr)
	if err != nil {
		return blame("--data-addr", err)
	}
	defer data.Close()
	management, err := net.Listen("tcp", cfg.ManagementAddr)
	if err != nil {
		return blame("--management-addr", err)
	}
	defer management.Close()

	state, err := cfg.openState()
	if err != nil {
		return err
	}
	cfg.DataAddr, cfg.ManagementAddr = data.Addr().String(), management.Addr().String() // With the ports that were chosen.
	g := newGateway(cfg, log)
	// The planes have drained by then, so no request is left without its backend.
	defer g.close()
	if err := g.open(ctx, state); err != nil {
		return err
	}
	if cfg.Demo {
		if err := g.startDemo(context.WithoutCancel(ctx), state, stdout); err != nil {
			return err
		}
	}
	if err := g.buildPlanes(); err != nil {
		return err
	}

	server := plane.Server{
		Data: g.data, DataListener: data, Management: g.management, ManagementListener: management,
		TLS: secure, DrainDelay: cfg.DrainDelay, Logger: log,
	}
	if cfg.DrainTimeout != nil {
		server.DrainTimeout = *cfg.DrainTimeout
	}
	log.Info("listening", "data", cfg.DataAddr, "management", cfg.ManagementAddr, "nats", g.nats.ConnectedAddr())
	return server.Serve(ctx)
}
