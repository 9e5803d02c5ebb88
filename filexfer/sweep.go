package filexfer

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	sweepBatch = 100
	// maxVisits lets one sweep expire a record, and then delete it.
	maxVisits = 2
	// maxStuck records that cannot even be put off mean that the store is down.
	maxStuck = 1000
	// sweepRetry is how long a record that could not be swept is left alone.
	sweepRetry = time.Minute
	// surveyEvery is how often every blob is looked at.
	surveyEvery = 24 * time.Hour
)

func (s *Service) sweepUntilClosed() {
	ticker := time.NewTicker(s.cfg.SweepEvery)
	defer ticker.Stop()
	var nextSurvey time.Time
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		_, err := s.sweep(s.ctx)
		if !time.Now().Before(nextSurvey) {
			nextSurvey = time.Now().Add(surveyEvery)
			s.background.Go(func() { s.report("survey", s.survey(s.ctx)) }) // It may take long.
		}
		s.report("sweep", err)
	}
}

func (s *Service) report(work string, err error) {
	if err != nil && s.ctx.Err() == nil {
		s.counts.failedSweeps.Add(1)
		s.log.Warn("the "+work+" of stored files failed, and will be tried again", "error", err)
	}
}

// Sweep does now all that the service does by itself from time to time: it expires
// uploads, objects and links, finishes uploads whose checks were interrupted, and
// deletes orphaned bytes. It reports strays, but leaves them.
func (s *Service) Sweep(ctx context.Context) error {
	finishers, err := s.sweep(ctx)
	for _, f := range finishers {
		_, _ = f.wait(ctx, nil) // Each logs its own failure.
	}
	if err = errors.Join(err, s.survey(ctx)); err != nil && ctx.Err() == nil {
		s.counts.failedSweeps.Add(1)
	}
	return err
}

// sweep deals with the records that are due. It ends whatever the stores and the
// clock do, because it visits each only so often.
func (s *Service) sweep(ctx context.Context) (finishers []*finisher, first error) {
	now, visits := time.Now(), map[string]int{}
	// A record that stays due comes first in the next batch too, which is longer by as many.
	for stuck := 0; stuck < maxStuck; {
		due, err := s.records.Due(ctx, now, stuck+sweepBatch)
		if err != nil {
			return finishers, cmp.Or(first, err)
		}
		stuck = 0
		for _, r := range due {
			if ctx.Err() != nil {
				return finishers, cmp.Or(first, ctx.Err())
			}
			if visits[r.ID]++; visits[r.ID] > maxVisits {
				stuck++
				continue
			}
			f, err := s.sweepRecord(ctx, r)
			if f != nil {
				finishers = append(finishers, f)
			}
			if err != nil {
				visits[r.ID], first = maxVisits, cmp.Or(first, err)
				s.postpone(ctx, r)
			}
		}
		if stuck == len(due) {
			break
		}
	}
	return finishers, first
}

// postpone sends a record to the back of the queue without reading its data, so that
// no number of damaged ones can stand before the rest.
func (s *Service) postpone(ctx context.Context, r Record) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	r.Version, r.Due = r.Version+1, time.Now().Add(sweepRetry)
	_ = s.records.Put(ctx, r) // Otherwise it has been put off already, or stays due.
}

// sweepRecord takes a record one step on. One that takes too long goes on at its next turn.
func (s *Service) sweepRecord(ctx context.Context, r Record) (*finisher, error) {
	ctx, cancel := context.WithTimeout(ctx, sweepRetry)
	defer cancel()
	if !idPattern.MatchString(r.ID) { // A link or an Idempotency-Key.
		return nil, ignoreRace(s.records.Delete(ctx, r.ID, r.Version))
	}
	u, err := uploadOf(r)
	if err != nil {
		return nil, err
	}
	if u.ended() && !u.Untidy {
		// A writer that was stalled at the end may have left a blob since.
		if err := s.tidy(ctx, u.id); err != nil {
			return nil, ignoreRace(err)
		}
		return nil, ignoreRace(s.records.Delete(ctx, r.ID, r.Version))
	}
	// Put the next try off first, so that one record's trouble holds no other up.
	if u, err = s.update(ctx, u, func(u *upload) error {
		u.RetryAt = time.Now().Add(sweepRetry)
		return nil
	}); err != nil {
		return nil, ignoreRace(err)
	}
	if c := s.classes[u.class]; u.finishing() && c != nil {
		return c.startFinishing(u), nil
	}
	return nil, ignoreRace(s.tidy(ctx, u.id))
}

// ignoreRace forgives the errors that mean that another instance was first.
func ignoreRace(err error) error {
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) || statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
