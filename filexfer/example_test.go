package filexfer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/middleware/identity"
)

// The service alone under a ServeMux, with an upload in two chunks and a download.
func Example() {
	dir, err := os.MkdirTemp("", "files")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	disk, err := filexfer.OpenDisk(dir)
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = disk.Close() }()

	files, err := filexfer.New(context.Background(), filexfer.Config{
		Classes: []filexfer.Contract{{
			Class: "notes", Types: []string{"text/plain"}, MaxSize: 1 << 20, UploadTTL: time.Hour,
			NoScanReason: filexfer.TrustedProducer,
		}},
		Blobs: disk, Records: filexfer.NewMemoryStore(), // To keep them, use package sqlstore.
		LinkSecrets: []string{"take 32 random bytes from your own secrets"},
	})
	if err != nil {
		log.Panic(err)
	}
	defer files.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/v1/files/", func(w http.ResponseWriter, r *http.Request) {
		caller := identity.Caller{ID: "ann"} // Take this from your own sign-in.
		files.ServeHTTP(w, r.WithContext(identity.Set(r.Context(), identity.Info{Caller: caller})))
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	send := func(method, path, body string, header ...string) (*http.Response, string) {
		req, _ := http.NewRequest(method, server.URL+path, strings.NewReader(body))
		req.Header.Set("Tus-Resumable", "1.0.0")
		req.Header.Set("Content-Type", "application/offset+octet-stream")
		for i := 0; i < len(header); i += 2 {
			req.Header.Set(header[i], header[i+1])
		}
		resp, err := server.Client().Do(req)
		if err != nil {
			log.Panic(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return resp, string(text)
	}
	created, _ := send("POST", "/v1/files/notes/uploads", "Hello, ", "Upload-Length", "13")
	upload := created.Header.Get("Location")
	patched, _ := send("PATCH", upload, "world!", "Upload-Offset", created.Header.Get("Upload-Offset"))
	fmt.Println(created.Status, "then", patched.Status)

	object, text := send("GET", strings.Replace(upload, "/uploads/", "/objects/", 1), "")
	fmt.Println(object.Header.Get("Content-Type"), text)
	// Output:
	// 201 Created then 204 No Content
	// text/plain Hello, world!
}

// A class that leaves out one of its terms cannot be built.
func ExampleContract() {
	_, err := filexfer.New(context.Background(), filexfer.Config{
		Classes: []filexfer.Contract{{Class: "avatars", Types: []string{"image/png"}, MaxSize: 1 << 20, UploadTTL: time.Hour, Public: true}},
	})
	fmt.Println(err)
	// Output:
	// filexfer: class "avatars": give it a Scanner, or a NoScanReason
	// class "avatars": it is Public, so it must state its Retention
	// both stores, Blobs and Records, are required
	// give LinkSecrets of 32 bytes or more
}

// A check for [filexfer.Contract.Checks]. The uploader gets the reason, with 422.
func ExampleCheckFunc() {
	wellFormed := filexfer.CheckFunc(func(_ context.Context, file filexfer.File) error {
		text, err := io.ReadAll(file.Content) // The class's MaxSize bounds this.
		if err == nil && !json.Valid(text) {
			return &filexfer.Rejection{Reason: "The file is not JSON."}
		}
		return err
	})
	fmt.Println(wellFormed.Check(context.Background(), filexfer.File{Content: io.NewSectionReader(strings.NewReader("{"), 0, 1)}))
	// Output: rejected: The file is not JSON.
}

// A rule for [filexfer.Config.Authorizer], by which auditors also read all of their project's files.
func ExampleAuthorizerFunc() {
	rule := filexfer.AuthorizerFunc(func(ctx context.Context, a filexfer.Access) error {
		if a.Caller.Role == "auditor" && (a.Action == filexfer.Read || a.Action == filexfer.ListAll) {
			return nil
		}
		return filexfer.OwnersOnly(ctx, a)
	})
	for _, action := range []filexfer.Action{filexfer.Read, filexfer.Delete} {
		fmt.Println(action, rule.Authorize(context.Background(), filexfer.Access{Action: action, Caller: identity.Caller{ID: "bob", Role: "auditor"}}))
	}
	// Output:
	// read <nil>
	// delete filexfer: access denied
}
