package s3store_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/s3store"
)

// Every replica connects to the same bucket, with credentials from the environment.
func ExampleConnect() {
	ctx := context.Background()
	blobs, err := s3store.Connect(ctx, "https://s3.example.com/my-files/prod")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = blobs.Close() }()

	files, err := filexfer.New(ctx, filexfer.Config{
		Classes: []filexfer.Contract{{Class: "blobs", Opaque: true, MaxSize: 1 << 30, UploadTTL: time.Hour, NoScanReason: filexfer.TrustedProducer}},
		Blobs:   blobs, Records: filexfer.NewMemoryStore(), // Replicas share theirs through package sqlstore.
		LinkSecrets: []string{"take 32 random bytes from your own secrets"},
	})
	if err != nil {
		log.Panic(err)
	}
	defer files.Close()
}

// A flag can be checked before anything is opened.
func ExampleParseURL() {
	at, _ := s3store.ParseURL("https://s3.example.com/my-files/prod/")
	fmt.Println(at.Endpoint, at.Bucket, at.Prefix)
	_, err := s3store.ParseURL("https://key:secret@s3.example.com/my-files")
	fmt.Println(err)
	// Output:
	// https://s3.example.com my-files prod
	// s3store: the URL must hold no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
}
