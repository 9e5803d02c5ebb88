package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/biplane/biplane/ratelimit"
	"github.com/biplane/biplane/ratelimit/redislimit"
)

// Every instance that runs this with the same URL shares five logins a minute.
func Example() {
	ctx := context.Background()
	client, err := redislimit.Connect(ctx, os.Getenv("REDIS_URL"))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = client.Close() }()
	store, err := redislimit.New(redislimit.Config{Client: client, Logger: slog.Default()})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	key := ratelimit.Key{Plane: "api", Limiter: "login", Actor: "user-1"}
	fmt.Println(store.Take(ctx, key, ratelimit.Quota{Rate: 5.0 / 60, Burst: 5}).Allowed)
}

func ExampleConnect() {
	_, err := redislimit.Connect(context.Background(), "redis://:pass/word@127.0.0.1")
	fmt.Println(err)
	// Output: redislimit: the URL is malformed: percent-encode any / ? # % or space in its password
}
