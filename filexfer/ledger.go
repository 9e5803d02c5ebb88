package filexfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/biplane/biplane/internal/record"
)

// The records of a store, by the form of their ids:
//
//	store          the format version, and the prefix of this store's blobs
//	<id>           an upload, and then its object
//	link-<id>      a link
//	key-<digest>   an Idempotency-Key
const (
	recordFormat = 1

	storeRecordID = "store"
	linkPrefix    = "link-"
	keyPrefix     = "key-"

	shelfOpen    = "open"
	shelfObjects = "objects"
	shelfLinks   = "links"

	// storeTimeout bounds a step that must go on when its client has left.
	storeTimeout = 30 * time.Second
	maxConflicts = 100
)

// ledger reads and changes the records of uploads.
type ledger struct {
	records RecordStore
	prefix  string // Of the blobs that these records own.
	counts  counters
}

type storeRecord struct {
	Format int    `json:"format"`
	Prefix string `json:"prefix"`
}

func openLedger(ctx context.Context, records RecordStore) (*ledger, error) {
	r, err := records.Get(ctx, storeRecordID)
	if errors.Is(err, ErrNotFound) {
		r = Record{ID: storeRecordID, Version: 1, Data: encode(storeRecord{recordFormat, newID()})}
		if err = records.Put(ctx, r); errors.Is(err, ErrConflict) {
			r, err = records.Get(ctx, storeRecordID) // Another instance was first.
		}
	}
	if err != nil {
		return nil, err
	}
	// Of a newer format, only the number can be relied on to decode.
	store, err := decode[storeRecord](r)
	switch {
	case store.Format > recordFormat:
		return nil, fmt.Errorf("the records have format %d, and this version reads %d: use a newer one", store.Format, recordFormat)
	case err != nil:
		return nil, err
	case store.Format != recordFormat || !idPattern.MatchString(store.Prefix):
		return nil, fmt.Errorf("the record %s is damaged: it lacks a format or a prefix", r.ID)
	}
	return &ledger{records: records, prefix: store.Prefix + "/"}, nil
}

func encode[T any](v T) string {
	text, _ := json.Marshal(v) // Our own structs always encode.
	return string(text)
}

func decode[T any](r Record) (v T, err error) {
	if err = json.Unmarshal([]byte(r.Data), &v); err != nil {
		err = fmt.Errorf("the record %s is damaged: %w", r.ID, err)
	}
	return v, err
}

func uploadOf(r Record) (*upload, error) {
	u, err := decode[upload](r)
	if err == nil && !u.plausible() {
		err = fmt.Errorf("the record %s is damaged: it describes no upload", r.ID)
	}
	u.id, u.version, u.project, u.class, u.owner = r.ID, r.Version, r.Project, r.Class, r.Owner
	u.was, u.held = u.State, r.Reserved
	u.lapse(time.Now())
	return &u, err
}

func (l *ledger) get(ctx context.Context, id string) (*upload, error) {
	if !idPattern.MatchString(id) {
		return nil, ErrNotFound
	}
	r, err := l.records.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return uploadOf(r)
}

// put stores u as the next version of its record.
func (l *ledger) put(ctx context.Context, u *upload, added ...Segment) error {
	r := Record{
		ID: u.id, Version: u.version + 1, Project: u.project, Class: u.class, Owner: u.owner,
		Due: u.due(), Data: encode(u), Reserved: u.reserved(), Limit: u.limit,
	}
	if u.State == active {
		r.Shelf, r.Rank = shelfOpen, u.CreatedAt.UnixMicro()
	} else if u.available() {
		r.Shelf, r.Rank = shelfObjects, u.CompletedAt.UnixMicro()
	}
	err := l.records.Put(ctx, r, added...)
	if err == nil {
		l.counts.note(u)
		u.version, u.was, u.held, u.limit = r.Version, u.State, r.Reserved, nil
	}
	return err
}

// errUnchanged ends an update that has nothing to do.
var errUnchanged = errors.New("unchanged")

// update applies change to a copy of u, and stores that. If the record has changed
// meanwhile, it starts again from a fresh read. An error of change's is returned
// with the upload that it judged, and means that nothing was stored. After an
// error of the store's, the change may or may not have been.
func (l *ledger) update(ctx context.Context, u *upload, change func(*upload) error, added ...Segment) (*upload, error) {
	for range maxConflicts {
		next := *u
		next.lapse(time.Now())
		if err := change(&next); errors.Is(err, errUnchanged) {
			return &next, nil
		} else if err != nil {
			return &next, err
		}
		if err := l.put(ctx, &next, added...); err == nil {
			return &next, nil
		} else if !errors.Is(err, ErrConflict) {
			return u, storeProblem(err)
		}
		fresh, err := l.get(ctx, u.id)
		if err != nil {
			return u, recordProblem(err)
		}
		u = fresh
	}
	return u, storeProblem(ErrConflict)
}

// isFull reports whether an owner has limit records on a shelf. Requests that race
// can each find room for one more.
func (l *ledger) isFull(ctx context.Context, q Query, limit int) (bool, error) {
	q.Skip, q.Limit = limit-1, 1
	last, err := l.records.List(ctx, q)
	return len(last) > 0, storeProblem(err)
}

// detached returns a context for a step that must go on when its client has left.
func detached(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, release := outlasting(ctx)
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	return ctx, func() {
		cancel()
		release()
	}
}

// outlasting returns a context that ends with ctx only if the request has run out of
// time through no fault of its client, as when a store is silent.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	step, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() {
		if record.Interrupted(ctx) == record.OutOfTime {
			cancel()
		}
	})
	return step, func() {
		unhook()
		cancel()
	}
}
