package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/biplane/biplane/filexfer/sqlstore"
	"github.com/biplane/biplane/plane"
)

type serveCommand struct{}

func (serveCommand) Run(cfg *config) error {
	ctx, stop := untilSignal()
	defer stop()
	log := newLogger(cfg.LogFormat)
	if cfg.unknownVariables != nil {
		log.Warn("ignoring variables that match no flag", "names", cfg.unknownVariables)
	}
	return serve(ctx, cfg, log, os.Stdout)
}

func newLogger(format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, nil))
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
	// Listening comes first, so that a second start by mistake changes nothing stored.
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

	state, err := openStateDir(cfg.StateDir)
	if err != nil {
		return err
	}
	if err := cfg.fillSecrets(state.secret); err != nil {
		return err
	}
	cfg.DataAddr = data.Addr().String() // With the port that was chosen.
	g := newGateway(cfg, log)
	// The planes have drained by then, so no request is left without its backend.
	defer g.close()
	if err := g.open(context.WithoutCancel(ctx), state); err != nil {
		return err
	}
	if cfg.Demo {
		if err := g.startDemo(context.WithoutCancel(ctx), state, data.Addr(), management.Addr(), stdout); err != nil {
			return err
		}
	}

	server := plane.Server{
		Data: g.data, DataListener: data, Management: g.management, ManagementListener: management,
		DrainDelay: cfg.DrainDelay, Logger: log,
	}
	if cfg.DrainTimeout != nil {
		server.DrainTimeout = *cfg.DrainTimeout
	}
	log.Info("listening", "data", data.Addr().String(), "management", management.Addr().String(), "nats", g.nats.ConnectedAddr())
	return server.Serve(ctx)
}

func (g *gateway) open(ctx context.Context, state stateDir) (err error) {
	if g.store, err = openStore(ctx, state.path("gateway.db")); err != nil {
		return blame("--state-dir", err)
	}
	g.onClose(g.store.close)
	records, err := sqlstore.Open(ctx, sqlstore.Config{DB: g.store.db, Dialect: sqlstore.SQLite})
	if err != nil {
		return blame("--state-dir", err)
	}
	if err := g.startFiles(ctx, state.path("files"), records); err != nil {
		return err
	}
	if err := g.openNATS(); err != nil {
		return err
	}
	if err := g.addUpstream("storage", g.cfg.StorageURL); err != nil {
		return err
	}
	if err := g.addUpstream("realtime", g.cfg.RealtimeURL); err != nil {
		return err
	}
	return g.buildPlanes()
}
