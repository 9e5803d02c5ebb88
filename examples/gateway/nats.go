package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/biplane/biplane/transport/natsrpc"
)

const defaultNATSAddr = "127.0.0.1:4222"

// openNATS connects to NATS, and makes each service there a backend.
func (g *gateway) openNATS() error {
	flag, url := "--nats-url", g.cfg.NATSURL
	if url == "" {
		embedded, err := g.startNATSServer()
		if flag = "--nats-addr"; err != nil {
			return blame(flag, err)
		}
		g.onClose(embedded.WaitForShutdown, embedded.Shutdown)
		url = embedded.ClientURL()
	}
	loginFlag, login := "--nats-token", nats.Token(g.cfg.NATSToken)
	if g.cfg.NATSCreds != "" {
		loginFlag, login = "--nats-creds", nats.UserCredentials(g.cfg.NATSCreds) // Read again at each reconnection.
	} else if strings.Contains(url, "@") {
		loginFlag = flag // The client prefers the URL's credentials.
	}
	conn, err := natsrpc.Connect(url, nats.Name("gateway"), login, nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { g.log.Warn("NATS is disconnected", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { g.log.Info("NATS is connected again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { g.log.Warn("NATS", "error", err) }),
	)
	if err != nil && refusesLogin(url, login) {
		flag, err = loginFlag, nats.ErrAuthorization
	}
	if err != nil {
		return blame(flag, err)
	}
	g.nats = conn
	g.onClose(conn.Close)
	g.dependOn("nats", conn.FlushWithContext)

	client, err := natsrpc.NewClient(natsrpc.ClientConfig{Conn: conn})
	if err != nil {
		return err
	}
	g.onClose(client.Close)
	for _, name := range natsServices() {
		if g.backends[name], err = client.Target("svc." + name); err != nil {
			return err
		}
	}
	return nil
}

// refusesLogin asks each server, because the client reports only the last that it
// tried, which may merely be down.
func refusesLogin(urls string, login nats.Option) bool {
	return slices.ContainsFunc(strings.Split(urls, ","), func(url string) bool {
		conn, err := nats.Connect(url, login)
		if err == nil {
			conn.Close()
		}
		return errors.Is(err, nats.ErrAuthorization)
	})
}

func checkCredentials(path string) error {
	if path == "" {
		return nil
	}
	text, err := readNamed(path)
	if err != nil {
		return err
	}
	// Of a file that has only the seed, the client would send that seed as its JWT.
	token, _ := nkeys.ParseDecoratedJWT(text)
	_, err = nkeys.ParseDecoratedUserNKey(text)
	return unless(err == nil && strings.HasPrefix(token, "eyJ"), "must be a .creds file, with a user's JWT and seed")
}

func (g *gateway) startNATSServer() (*server.Server, error) {
	fallback := defaultNATSAddr
	if g.cfg.Demo {
		fallback = "127.0.0.1:0"
	}
	host, port, err := splitAddr(cmp.Or(g.cfg.NATSAddr, fallback))
	if err != nil {
		return nil, err
	}
	embedded, err := server.NewServer(&server.Options{
		Host: host, Port: cmp.Or(port, server.RANDOM_PORT), Authorization: g.cfg.NATSToken,
		NoSigs: true, // Or it would stop at SIGTERM, under the requests that are draining.
	})
	if err != nil {
		return nil, err
	}
	log := &natsLog{log: g.log, fatal: make(chan error, 1)}
	embedded.SetLogger(log, false, false)
	embedded.Start()
	select {
	case err = <-log.fatal:
	default:
		err = unless(embedded.ReadyForConnections(10*time.Second), "the embedded NATS server did not start")
	}
	if err != nil {
		embedded.Shutdown()
		return nil, err
	}
	return embedded, nil
}

// natsLog is the embedded server's logger, and the only way it reports a failed start.
type natsLog struct {
	log   *slog.Logger
	fatal chan error
}

func (l *natsLog) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
	l.Errorf(format, v...)
}

func (l *natsLog) Errorf(format string, v ...any) {
	l.log.Error("NATS server", "error", fmt.Sprintf(format, v...))
}

// Noticef passes on the one notice that explains an outage: a service that stopped reading.
func (l *natsLog) Noticef(format string, v ...any) {
	if strings.Contains(format, "Slow Consumer") {
		l.Errorf(format, v...)
	}
}

// Its warnings are mostly advice on configuration files, which an embedded server has none of.
func (*natsLog) Warnf(string, ...any)  {}
func (*natsLog) Debugf(string, ...any) {}
func (*natsLog) Tracef(string, ...any) {}
