// Uploads adds package filexfer to a plain ServeMux application, which has sessions of
// its own. There is no plane.
//
//	go run ./examples/uploads -dir "$(mktemp -d)"
//
// A file's owner can read it, another user cannot, and a link lets anyone read it for
// five minutes.
//
//	NOTES=localhost:8080/files/notes/objects
//	ID=$(curl -s $NOTES -b session=first -F file=@README.md | cut -d '"' -f 4)
//	curl $NOTES/$ID -b session=first
//	curl $NOTES/$ID -b session=second
//	curl $NOTES/$ID/links -b session=first -X POST
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	dir := flag.String("dir", "files", "where to keep the files' bytes")
	flag.Parse()

	disk, err := filexfer.OpenDisk(*dir)
	if err != nil {
		log.Fatal(err)
	}
	files, err := newFiles(context.Background(), disk)
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: *addr, Handler: newApp(files, slog.Default()), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newFiles(ctx context.Context, blobs filexfer.BlobStore) (*filexfer.Service, error) {
	return filexfer.New(ctx, filexfer.Config{
		Prefix: "/files",
		Classes: []filexfer.Contract{{
			Class:        "notes",
			Types:        []string{"text/plain", "application/pdf"},
			MaxSize:      10 << 20,
			UploadTTL:    time.Hour,
			NoScanReason: "an example, on loopback",
		}},
		Blobs: blobs,
		// To outlive a restart, files need package sqlstore, and links a secret that you keep.
		Records:     filexfer.NewMemoryStore(),
		LinkSecrets: []string{rand.Text() + rand.Text()},
	})
}

func newApp(files *filexfer.Service, logger *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "The rest of your application.")
	})
	budget := middleware.StreamBudget(30*time.Second, time.Minute)
	// Browsers send cookies unasked, so other sites' pages must be kept from uploading.
	mux.Handle("/files/", http.NewCrossOriginProtection().Handler(budget(withCaller(files))))
	// A client never sees the cause of an error. The access log has it, under the request's id.
	return middleware.AccessLog(logger)(middleware.RequestID(mux))
}

// withCaller tells filexfer who is signed in. Other requests pass with no caller, which is
// enough for a link and for no other way to a file.
func withCaller(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user := signedIn(r); user != "" {
			r = r.WithContext(identity.Set(r.Context(), identity.Info{Caller: identity.Caller{ID: user}}))
		}
		next.ServeHTTP(w, r)
	})
}

// signedIn stands for your own sessions. It gives the user's id, or "".
func signedIn(r *http.Request) string {
	cookie, err := r.Cookie("session")
	if err != nil {
		return ""
	}
	return map[string]string{"first": "user-1", "second": "user-2"}[cookie.Value]
}
