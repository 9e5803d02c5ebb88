package filexfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const purgeBatch = 100

// Purge removes all of a project's uploads, objects and links, with their bytes, in
// every class that there has ever been. Writers that are under way can commit no more.
// It goes on past one file's trouble, and returns nil only when all are gone. After an
// error or a crash, call it again.
//
// It may miss an upload that is created while it runs, unless [Config.ProjectClosed]
// was true on every instance by its start.
func (s *Service) Purge(ctx context.Context, project string) error {
	if project == "" {
		return errors.New("filexfer: name the project to purge")
	}
	if err := s.purge(ctx, project); err != nil {
		return fmt.Errorf("filexfer: the purge is not complete: %w", err)
	}
	return nil
}

func (s *Service) purge(ctx context.Context, project string) (first error) {
	for after := ""; ; {
		page, err := s.records.OfProject(ctx, project, after, purgeBatch)
		if err != nil || len(page) == 0 {
			return cmp.Or(first, err)
		}
		failed := 0
		for _, r := range page {
			if ctx.Err() != nil {
				return cmp.Or(first, ctx.Err())
			}
			if err := s.purgeRecord(ctx, r); err != nil {
				first, failed = cmp.Or(first, err), failed+1
			}
			after = r.ID
		}
		if failed == purgeBatch { // A store is down.
			return first
		}
	}
}

// purgeRecord starts again whenever another has changed the record meanwhile.
func (s *Service) purgeRecord(ctx context.Context, r Record) error {
	project := r.Project
	for range maxConflicts {
		var err error
		if idPattern.MatchString(r.ID) {
			err = s.purgeUpload(ctx, r)
		} else {
			err = s.records.Delete(ctx, r.ID, r.Version)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if r, err = s.records.Get(ctx, r.ID); errors.Is(err, ErrNotFound) || err == nil && r.Project != project {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ErrConflict
}

// purgeUpload ends the upload, deletes its bytes, and only then lets its record go.
func (s *Service) purgeUpload(ctx context.Context, r Record) error {
	u, damage := uploadOf(r)
	if damage != nil { // It is the project's all the same.
		u = &upload{id: r.ID, version: r.Version, project: r.Project, class: r.Class, State: active}
	}
	switch now := time.Now().UTC(); {
	case u.State == active:
		u.end(aborted, now)
	case u.available():
		u.end(completed, now)
	}
	if r.Shelf != "" { // Otherwise its end is stored, and two purges need not keep each other from finishing.
		if err := s.put(ctx, u); err != nil {
			return err
		}
	}
	s.writers.handOver(ctx, u.id)
	for key, err := range s.blobs.List(ctx, s.prefix+u.id+"/") {
		if err == nil {
			err = s.blobs.Delete(ctx, key)
		}
		if err != nil {
			return err
		}
	}
	if u.State == completed && time.Since(u.CompletedAt) > endedFor {
		return s.records.Delete(ctx, u.id, u.version)
	}
	// A stalled writer may yet leave a blob, and an Idempotency-Key may still name the id.
	// A record of no project, class or owner stays for the usual day, to see to both.
	return s.put(ctx, &upload{id: u.id, version: u.version, State: aborted, EndedAt: time.Now().UTC(), Untidy: true})
}

func (c *core) isClosed(ctx context.Context, project string) (bool, error) {
	if c.cfg.ProjectClosed == nil {
		return false, nil
	}
	closed, err := c.cfg.ProjectClosed(ctx, project)
	if err != nil {
		return false, problem.Unavailable(err)
	}
	return closed, nil
}

// checkProject comes after u's record is stored, and before its first byte. So either
// it finds the project closed, or a purge that follows the closing finds the record.
func (c *core) checkProject(ctx context.Context, u *upload) error {
	closed, err := c.isClosed(ctx, u.project)
	if !closed {
		return err
	}
	if u.version == 1 { // A repeated request must not cost its twin's bytes.
		c.discard(ctx, u)
	}
	return forbidden(Create)
}
