// Standalone puts a rate limiter and circuit breakers in a plain HTTP server. There is no
// plane and no proxy.
//
//	go run ./examples/standalone
//
// The server asks suppliers for a price, and the one in the south is down. After three
// failures it is left alone, while the north still answers. The seventh request in a row
// gets 429.
//
//	curl localhost:8080/price/{south,south,south,south,north,north,north}
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/biplane/biplane/breaker"
	"github.com/biplane/biplane/middleware/problem"
	"github.com/biplane/biplane/ratelimit"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()

	app, err := newApp(breaker.NewRegistry(breaker.Config{Failures: 3, Logger: slog.Default()}))
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: *addr, Handler: app, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newApp(breakers *breaker.Registry) (http.Handler, error) {
	limiter, err := ratelimit.NewIPLimiter(ratelimit.IPConfig{Quota: ratelimit.Quota{Rate: 6.0 / 60, Burst: 6}})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /price/north", price(breakers, "north", func() (int, error) { return 42, nil }))
	mux.Handle("GET /price/south", price(breakers, "south", func() (int, error) { return 0, errors.New("down") }))
	return limiter.Wrap(mux), nil
}

// price asks a supplier, unless its breaker is open. Ask stands for any call that can fail.
func price(breakers *breaker.Registry, supplier string, ask func() (int, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		probe, err := breakers.Probe(supplier)
		if err != nil {
			problem.Write(w, r, err) // 503 circuit_open, with Retry-After.
			return
		}
		defer probe.Release() // Only the first verdict counts, so this covers a panic.

		amount, err := ask()
		if err != nil {
			probe.Fail()
			problem.Write(w, r, problem.New(http.StatusBadGateway, "outcome_unknown", "The supplier gave no price.").Because(err))
			return
		}
		probe.Succeed()
		fmt.Fprintln(w, amount)
	}
}
