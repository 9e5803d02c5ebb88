package main

import (
	"context"
	"errors"
	"sync"
	"time"
)

// repeat runs a chore until the gateway closes. It logs when the chore starts to
// fail, and when it works again.
func (g *gateway) repeat(name string, every, timeout time.Duration, chore func(context.Context) error) {
	running, stop := context.WithCancel(context.Background()) //nolint:gosec // The gateway calls stop when it closes.
	var done sync.WaitGroup
	g.onClose(done.Wait, stop)
	done.Go(func() {
		for failing := false; ; {
			ctx, cancel := context.WithTimeout(running, timeout)
			err := chore(ctx)
			cancel()
			if err != nil && !failing && running.Err() == nil {
				g.log.Warn("a chore is failing", "chore", name, "error", err)
			} else if err == nil && failing {
				g.log.Info("a chore works again", "chore", name)
			}
			failing = err != nil
			select {
			case <-running.Done():
				return
			case <-time.After(every):
			}
		}
	})
}

// purgeProjects removes the files and logs of deleted projects. Every replica does,
// and any step may be repeated, so a crash only delays it. Requests that were under
// way can still leave something, so it comes back, ever more rarely, until the last
// of them must have ended. Only then does the project's row go.
func (g *gateway) purgeProjects(ctx context.Context) error {
	type deleted struct {
		id string
		at moment
	}
	now := time.Now()
	due, err := collect(ctx, g.store, func(scan row) (d deleted, err error) {
		err = scan(&d.id, &d.at)
		return d, err
	}, `SELECT id, deleted_at FROM projects WHERE purge_at <= $1 ORDER BY purge_at LIMIT 100`, now.UnixMilli())
	for _, d := range due {
		failure := errors.Join(g.store.deleteLogs(ctx, `project_id = $1`, d.id), g.files.Purge(ctx, d.id))
		if age := now.Sub(d.at.Time); failure == nil && age > max(g.cfg.Timeout, g.cfg.FunctionsTimeout)+2*projectCacheTTL {
			_, failure = g.store.exec(ctx, `DELETE FROM projects WHERE id = $1`, d.id)
		} else {
			next := now.Add(min(max(age, time.Second), time.Minute))
			_, later := g.store.exec(ctx, `UPDATE projects SET purge_at = $2 WHERE id = $1`, d.id, next.UnixMilli())
			failure = errors.Join(failure, later)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// expire removes what is past its retention.
func (g *gateway) expire(ctx context.Context) error {
	now := time.Now()
	return errors.Join(
		g.store.deleteLogs(ctx, `newest < $1`, now.Add(-g.cfg.LogRetention).UnixNano()),
		g.store.deleteAll(ctx, `DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE at < $1 LIMIT 500)`,
			now.Add(-g.cfg.AuditRetention).UnixMilli()),
		g.store.deleteAll(ctx, `DELETE FROM daily_usage WHERE (day, project_id) IN (
			SELECT day, project_id FROM daily_usage WHERE day < $1 LIMIT 500)`, dayNumber(now.Add(-g.cfg.UsageRetention))),
		// No gateway goes on trying to store one sheet for a year.
		g.store.deleteAll(ctx, `DELETE FROM journal_writers WHERE stored_at < $1`, now.AddDate(-1, 0, 0).UnixMilli()),
	)
}

// deleteLogs takes a condition that is constant text.
func (s *store) deleteLogs(ctx context.Context, condition string, arg any) error {
	return s.deleteAll(ctx, `DELETE FROM log_batches WHERE (project_id, newest, writer) IN (
		SELECT project_id, newest, writer FROM log_batches WHERE `+condition+` LIMIT 500)`, arg)
}
