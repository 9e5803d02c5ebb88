package filexfer_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/biplane/biplane/filexfer"
)

var errDown = errors.New("dial db.internal:5432: connection refused")

// on runs hook whenever the service reaches a point: "check", "scan", or one in
// the stores below. An error is that step's.
func (s *site) on(point string, hook func() error) { s.hooks.Store(point, hook) }

func (s *site) reach(point string) error {
	if hook, ok := s.hooks.Load(point); ok {
		return hook.(func() error)()
	}
	return nil
}

func (s *site) fail(point string) (mend func()) {
	s.on(point, func() error { return errDown })
	return func() { s.hooks.Delete(point) }
}

func (s *site) failOnce(point string) {
	s.on(point, func() error { s.hooks.Delete(point); return errDown })
}

// hold keeps whatever reaches the point waiting.
func (c client) hold(point string) (release func()) {
	gate := make(chan struct{})
	c.on(point, func() error { <-gate; return nil })
	release = sync.OnceFunc(func() { close(gate) })
	c.t.Cleanup(release)
	return release
}

// gather keeps the first n to reach the point waiting for each other, so that they race.
func (s *site) gather(point string, n int32) {
	var arrived atomic.Int32
	all := make(chan struct{})
	s.on(point, func() error {
		if arrived.Add(1) == n {
			close(all)
		}
		<-all
		return nil
	})
}

type hookedBlobs struct {
	filexfer.BlobStore
	site *site
}

func (b hookedBlobs) Put(ctx context.Context, key string, content io.Reader) error {
	if err := b.BlobStore.Put(ctx, key, content); err != nil {
		return err
	}
	if _, silent := b.site.hooks.Load("silent blobs"); silent {
		<-ctx.Done()
		return ctx.Err()
	}
	return b.site.reach("blob written")
}

func (b hookedBlobs) Open(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	if err := b.site.reach("open blob"); err != nil {
		return nil, err
	}
	return b.BlobStore.Open(ctx, key, offset)
}

type hookedRecords struct {
	filexfer.RecordStore
	site *site
}

func (r hookedRecords) Get(ctx context.Context, id string) (filexfer.Record, error) {
	record, err := r.RecordStore.Get(ctx, id)
	if fault := r.site.reach("record read"); fault != nil {
		return filexfer.Record{}, fault
	}
	return record, err
}

func (r hookedRecords) List(ctx context.Context, q filexfer.Query) ([]filexfer.Record, error) {
	if err := r.site.reach("list records"); err != nil {
		return nil, err
	}
	return r.RecordStore.List(ctx, q)
}

func (r hookedRecords) Put(ctx context.Context, record filexfer.Record, added ...filexfer.Segment) error {
	before, after := "put record", "record put"
	if len(added) > 0 {
		before, after = "before commit", "after commit"
	}
	if err := r.site.reach(before); err != nil {
		return err
	}
	if err := r.RecordStore.Put(ctx, record, added...); err != nil {
		return err
	}
	return r.site.reach(after)
}
