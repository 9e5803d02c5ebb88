package clamd_test

import (
	"fmt"
	"log"
	"time"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/clamd"
)

// A class whose files nobody can read before clamd has passed them.
func Example() {
	scanner, err := clamd.New(clamd.Config{Addr: "/run/clamav/clamd.ctl"})
	if err != nil {
		log.Panic(err)
	}
	documents := filexfer.Contract{
		Class: "documents", Types: []string{"application/pdf"}, UploadTTL: time.Hour,
		Scanner: scanner, MaxSize: clamd.MaxSize,
	}
	fmt.Println(documents.Class, "of up to", documents.MaxSize>>20, "MiB")
	// Output: documents of up to 2047 MiB
}

// The address is checked at once, though clamd need not be up yet.
func ExampleNew() {
	_, err := clamd.New(clamd.Config{Addr: "localhost"})
	fmt.Println(err)
	// Output: clamd: the address must be like 127.0.0.1:3310 or /run/clamav/clamd.ctl
}
