package natsrpc

import (
	"time"

	"github.com/nats-io/nats.go"
)

// Connect is [nats.Connect] with the settings that a gateway or service needs,
// followed by the given options.
//
// It buffers nothing while disconnected, because a buffered request would be
// delivered after its caller had been told otherwise. It reconnects for ever, and
// notices a silent server within about 6 s.
func Connect(urls string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(urls, append([]nats.Option{
		nats.ReconnectBufSize(-1),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(5 * time.Second),
		nats.ReconnectOnFlusherError(),
	}, options...)...)
}
