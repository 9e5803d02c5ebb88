package filexfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
)

const maxIdempotencyKey = 256

func (c *class) createUpload(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	if err := c.require(ctx, Create, nil); err != nil {
		return err
	}
	u, chunk, err := c.parseCreation(r)
	if err != nil {
		return err
	}
	key := r.Header.Get("Idempotency-Key")
	if key != "" {
		u, err = c.createOnce(ctx, u, key)
	} else {
		err = c.create(ctx, u)
	}
	if err == nil {
		err = c.checkProject(ctx, u)
	}
	if err == nil {
		u, err = c.writeFirst(ctx, u, chunk)
	}
	if err != nil {
		if key == "" && u.Rejection == nil {
			c.discard(ctx, u) // The client has no way back to it, and will make another.
		}
		return err
	}
	w.Header().Set("Location", c.location(r, "/uploads/"+u.id))
	setProgress(w.Header(), u)
	w.WriteHeader(http.StatusCreated)
	return nil
}

// writeFirst stores a creation's bytes. A repeated request may find them there
// already, or lose a race to its twin, and is then told how the upload stands.
func (c *class) writeFirst(ctx context.Context, u *upload, first chunk) (*upload, error) {
	var err error
	if u.State == active && u.Offset == 0 && (first.length != 0 || first.checksum != nil) {
		u, err = c.write(ctx, u, first)
	}
	if status := statusOf(err); status == http.StatusConflict || status == http.StatusLocked {
		err = nil
	}
	if err == nil && u.ended() {
		return u, u.gone()
	}
	return c.settle(ctx, u, err)
}

// parseCreation refuses all that can be refused before anything is stored.
func (c *class) parseCreation(r *http.Request) (*upload, chunk, error) {
	chunk, err := parseChunk(r)
	if err != nil {
		return nil, chunk, err
	}
	if r.Header.Get("Upload-Concat") != "" {
		return nil, chunk, badRequest("The concatenation extension is not supported. Turn parallel uploads off.")
	}
	deferred := r.Header.Get("Upload-Defer-Length")
	if deferred != "" && deferred != "1" || (deferred == "1") == (chunk.size != nil) {
		return nil, chunk, badRequest("Send either Upload-Length, or Upload-Defer-Length: 1.")
	}
	if len(r.Header.Get("Idempotency-Key")) > maxIdempotencyKey {
		return nil, chunk, badRequest("The Idempotency-Key is over the limit of %d bytes.", maxIdempotencyKey)
	}
	u := c.newUpload(r.Context())
	if u.Metadata, err = parseMetadata(r.Header); err != nil {
		return nil, chunk, err
	}
	if err := c.checkMetadata(u.Metadata); err != nil {
		return nil, chunk, err
	}
	if err := c.checkChunk(u, chunk); err != nil {
		return nil, chunk, err
	}
	// An empty upload is whole from the moment that it is stored.
	if u.Size = chunk.size; u.finishing() && hasMore(chunk.body) {
		return nil, chunk, pastLength(0)
	}
	return u, chunk, nil
}

func (c *class) newUpload(ctx context.Context) *upload {
	caller, now := identity.From(ctx).Caller, time.Now().UTC()
	return &upload{
		id: newID(), project: caller.Project, class: c.Class, owner: ownerOf(caller),
		State: active, CreatedAt: now, ExpiresAt: now.Add(c.UploadTTL), MinFileCharge: c.cfg.MinFileCharge,
	}
}

// create stores the record, which always comes before any byte.
func (c *class) create(ctx context.Context, u *upload) error {
	if err := c.checkRoom(ctx, u); err != nil {
		return err
	}
	if err := c.holdToLimit(ctx, u); err != nil {
		return err
	}
	return storeProblem(c.put(ctx, u))
}

func (c *class) checkRoom(ctx context.Context, u *upload) error {
	full, err := c.isFull(ctx, Query{Project: u.project, Class: u.class, Shelf: shelfOpen, Owner: u.owner}, c.cfg.MaxOpenUploads)
	if full {
		return tooMany("open uploads", c.cfg.MaxOpenUploads)
	}
	return err
}

// keyRecord ties an Idempotency-Key to an upload. It is kept for a day from the
// creation, so it never outlives the upload's own record and cannot revive it.
type keyRecord struct {
	Upload     string `json:"upload"`
	Parameters string `json:"parameters"`
}

// createOnce returns the upload of an earlier request with this key, or else stores u.
func (c *class) createOnce(ctx context.Context, u *upload, key string) (*upload, error) {
	if err := c.holdToLimit(ctx, u); err != nil {
		return u, err
	}
	parameters := digestOf(append(u.Metadata.pairs(), encode(u.Size))...)
	r, err := c.claim(ctx, u, Record{
		ID: keyPrefix + digestOf(u.project, u.class, u.owner, key), Version: 1, Project: u.project,
		Due: u.CreatedAt.Add(endedFor), Data: encode(keyRecord{u.id, parameters}),
	})
	if err != nil {
		return u, err
	}
	first, err := decode[keyRecord](r)
	if err != nil {
		return u, storeProblem(err)
	}
	if first.Parameters != parameters {
		return u, problem.New(http.StatusConflict, "idempotency_conflict", "This Idempotency-Key was used with another length or other metadata.")
	}
	// The first request may have ended between the two records.
	u.id = first.Upload
	if err := c.put(ctx, u); !errors.Is(err, ErrConflict) {
		return u, storeProblem(err)
	}
	existing, err := c.get(ctx, u.id)
	if err != nil {
		return u, storeProblem(err)
	}
	return existing, nil
}

// claim stores a key's record, unless another request has, and returns the one that stands.
func (c *class) claim(ctx context.Context, u *upload, key Record) (Record, error) {
	// Room is looked at first: if a twin's upload took the last place, its key is there by now.
	noRoom := c.checkRoom(ctx, u)
	if noRoom == nil {
		noRoom = c.checkStorage(ctx, u)
	}
	r, err := c.records.Get(ctx, key.ID)
	if errors.Is(err, ErrNotFound) {
		if noRoom != nil {
			return r, noRoom
		}
		if r, err = key, c.records.Put(ctx, key); errors.Is(err, ErrConflict) {
			r, err = c.records.Get(ctx, key.ID)
		}
	}
	return r, storeProblem(err)
}

// digestOf hashes a list of texts, so that no other list gives the same bytes.
func digestOf(texts ...string) string {
	list := sha256.New()
	for _, text := range texts {
		sum := sha256.Sum256([]byte(text))
		list.Write(sum[:])
	}
	return hex.EncodeToString(list.Sum(nil))
}
