package natsrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/biplane/biplane/internal/api"
)

const (
	maxBacklog      = 10_000
	maxBacklogBytes = 64 << 20
	subscribeWait   = 5 * time.Second
)

// ResponderConfig describes a service.
type ResponderConfig struct {
	_ api.Growable

	// Conn is required, and stays the caller's to close. See [Connect].
	Conn *nats.Conn
	// Subject is the service's, such as "svc.auth".
	Subject string
	// Queue is the group whose members share the requests. The default is Subject.
	// Every instance of a service must use the same one, or each gets every request.
	Queue string
	// Handler finds the caller, client address and request id with identity.From,
	// and the gateway's deadline in its context.
	Handler http.Handler
	// Workers bounds the requests handled at once. The default is 256. Up to 10,000
	// more, or 64 MiB, wait their turn. Beyond that they are dropped, and time out.
	Workers int
	// Logger, if set, receives panics, and the requests and replies that are dropped.
	Logger *slog.Logger
}

// Responder is one running instance of a service.
type Responder struct {
	cfg          ResponderConfig
	subscription *nats.Subscription
	unsubscribed chan struct{}
	slots        chan struct{}
	workers      sync.WaitGroup
	ctx          context.Context
	cancel       context.CancelFunc
}

// NewResponder starts a service, which answers in the background until Shutdown. If the
// connection is up, the server knows of the service by the time this returns.
//
// A request whose deadline has passed is dropped without being run, so keep the
// clocks of gateways and services in step.
func NewResponder(cfg ResponderConfig) (*Responder, error) {
	conn := cfg.Conn
	if conn == nil {
		return nil, errNoConn
	}
	if err := checkSubject(cfg.Subject); err != nil {
		return nil, err
	}
	if cfg.Queue != "" && checkSubject(cfg.Queue) != nil {
		return nil, fmt.Errorf("natsrpc: the Queue %.64q must be spelled like a subject, in at most %d bytes", cfg.Queue, maxSubject)
	}
	if cfg.Handler == nil {
		return nil, errors.New("natsrpc: the Handler is missing")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("subject", cfg.Subject)
	r := &Responder{
		cfg: cfg, unsubscribed: make(chan struct{}),
		slots: make(chan struct{}, cmp.Or(max(cfg.Workers, 0), 256)),
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	var err error
	if r.subscription, err = conn.QueueSubscribe(cfg.Subject, cmp.Or(cfg.Queue, cfg.Subject), r.dispatch); err != nil {
		r.cancel()
		return nil, fmt.Errorf("natsrpc: subscribe to %s: %w", cfg.Subject, err)
	}
	r.subscription.SetClosedHandler(func(string) { close(r.unsubscribed) })
	err = r.subscription.SetPendingLimits(maxBacklog, maxBacklogBytes)
	if err == nil && conn.IsConnected() {
		err = conn.FlushTimeout(subscribeWait)
	}
	if err != nil {
		r.cancel()
		_ = r.subscription.Unsubscribe()
		return nil, fmt.Errorf("natsrpc: subscribe to %s: %w", cfg.Subject, err)
	}
	return r, nil
}

// dispatch is called for one message at a time, so it must not run the handler itself.
func (r *Responder) dispatch(msg *nats.Msg) {
	select {
	case r.slots <- struct{}{}:
		r.workers.Go(func() {
			defer func() { <-r.slots }()
			r.answer(msg)
		})
	case <-r.ctx.Done():
	}
}

// Shutdown takes no more requests, answers those that it has, and returns when the
// replies have left. If ctx ends first, it cancels the handlers, whose callers get
// 502 outcome_unknown, and returns ctx's error. The connection stays open.
func (r *Responder) Shutdown(ctx context.Context) error {
	defer r.cancel()
	// Both fail only if the subscription has ended already.
	if r.cfg.Conn.IsConnected() {
		_ = r.subscription.Drain() // It only starts the draining.
	} else {
		_ = r.subscription.Unsubscribe() // Drain would wait for a server that is not there.
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		<-r.unsubscribed
		r.workers.Wait()
		if r.cfg.Conn.IsConnected() {
			_ = r.cfg.Conn.FlushTimeout(subscribeWait)
		}
	}()
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
