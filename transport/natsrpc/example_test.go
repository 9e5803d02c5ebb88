package natsrpc_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/biplane/biplane/transport"
	"github.com/biplane/biplane/transport/natsrpc"
)

func Example() {
	url, stop := embeddedServer()
	defer stop()
	conn := must(natsrpc.Connect(url))
	defer conn.Close()

	// The service.
	responder := must(natsrpc.NewResponder(natsrpc.ResponderConfig{
		Conn:    conn,
		Subject: "svc.greeter",
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "hello,", r.URL.Query().Get("name"))
		}),
	}))
	defer func() { _ = responder.Shutdown(context.Background()) }()

	// The gateway.
	client := must(natsrpc.NewClient(natsrpc.ClientConfig{Conn: conn}))
	defer client.Close()
	handler := transport.NewProxy(transport.ProxyConfig{}).To(must(client.Target("svc.greeter")))

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/greet?name=Ann", nil))
	fmt.Print(w.Body)
	// Output: hello, Ann
}

// A service needs only a NATS client, so it can be written in any language.
func Example_rawService() {
	url, stop := embeddedServer()
	defer stop()
	conn := must(natsrpc.Connect(url))
	defer conn.Close()

	must(conn.QueueSubscribe("svc.teapot", "svc.teapot", func(msg *nats.Msg) {
		_ = msg.RespondMsg(&nats.Msg{
			Header: nats.Header{"Biplane-Response": {`{"v":1,"status":418,"headers":{"Content-Type":["text/plain"]}}`}},
			Data:   []byte("short and stout"),
		})
	}))

	client := must(natsrpc.NewClient(natsrpc.ClientConfig{Conn: conn}))
	defer client.Close()
	handler := transport.NewProxy(transport.ProxyConfig{}).To(must(client.Target("svc.teapot")))

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 418 short and stout
}

func embeddedServer() (url string, stop func()) {
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true}))
	s.Start()
	s.ReadyForConnections(time.Minute)
	return s.ClientURL(), s.Shutdown
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
