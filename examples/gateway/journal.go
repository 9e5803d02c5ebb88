package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/identity"
)

const (
	// A sheet costs two rows for each project on it, so a busy one waits for longer:
	// from journalTick up to maxSheetAge. That is what a crash can lose.
	journalTick    = 250 * time.Millisecond
	waitPerProject = 500 * time.Microsecond
	maxSheetAge    = 4 * time.Second
	// maxSheetBytes bounds the logs on a sheet. There are two sheets at most. Past
	// half of it, only a project that has less than its fairShare may add any.
	maxSheetBytes = 32 << 20
	fairShare     = 256 << 10
	// A batch's bounds are what keeps a page of logs cheap.
	maxBatchBytes = 32 << 10
	maxBatchSpan  = 5 * time.Second

	day = 24 * time.Hour
)

// journal gathers the projects' logs and usage in memory, and stores them a sheet at
// a time. No request waits for the database. Logs that find no room are dropped and
// counted. Usage never is.
type journal struct {
	writer  int64 // Names this run of the gateway.
	dropped atomic.Int64
	// unsent is tried again, unchanged, until it is known to be stored. It belongs to flush.
	unsent *sheet

	mu      sync.Mutex
	current *sheet
	lastAt  int64
	streams map[middleware.Traffic]*stream
}

type sheet struct {
	number   int64
	begun    time.Time
	bytes    int
	accounts map[accountKey]*account
}

type accountKey struct {
	day     int64
	project string
}

type account struct {
	usage
	bytes   int
	batches []logBatch
}

type logBatch struct {
	oldest, newest int64
	entries        []byte
}

// stream is an open request, and how much of it is on earlier sheets.
type stream struct {
	project string
	counted usage
}

func newJournal() *journal {
	return &journal{writer: rand.Int64(), current: newSheet(1), streams: map[middleware.Traffic]*stream{}} //nolint:gosec // No secret.
}

func newSheet(number int64) *sheet {
	return &sheet{number: number, begun: time.Now(), accounts: map[accountKey]*account{}}
}

func (s *sheet) account(project string, at int64) *account {
	key := accountKey{at / int64(day), project}
	a := s.accounts[key]
	if a == nil {
		a = new(account)
		s.accounts[key] = a
	}
	return a
}

// follow has a stream counted while it flows, so that a crash does not lose all of it.
func (j *journal) follow(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		j.mu.Lock()
		j.streams[middleware.TrafficOf(r.Context())] = &stream{project: identity.From(r.Context()).Caller.Project}
		j.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

// catchUp adds to an account what has not been counted of one request.
func (s *stream) catchUp(a *account, received, sent int64) {
	a.Requests += 1 - s.counted.Requests
	a.Received += received - s.counted.Received
	a.Sent += sent - s.counted.Sent
	s.counted = usage{Requests: 1, Received: received, Sent: sent}
}

func (j *journal) add(f *middleware.Finished) {
	now := time.Now().UnixNano()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastAt = max(now, j.lastAt+1)
	sheet := j.current
	a := sheet.account(f.Caller.Project, now)
	if s := j.streams[f.Traffic]; s != nil {
		delete(j.streams, f.Traffic)
		received, sent := f.Traffic.Bytes() // Never less than turnSheet has seen.
		s.catchUp(a, received, sent)
	} else {
		new(stream).catchUp(a, f.Received, f.Sent)
	}
	if f.Limiter != "" {
		a.RateLimited++
	}

	if sheet.bytes >= maxSheetBytes || sheet.bytes >= maxSheetBytes/2 && a.bytes >= fairShare {
		a.LogsDropped++
		j.dropped.Add(1)
		return
	}
	if n := len(a.batches); n == 0 || len(a.batches[n-1].entries) >= maxBatchBytes || j.lastAt-a.batches[n-1].oldest > int64(maxBatchSpan) {
		a.batches = append(a.batches, logBatch{oldest: j.lastAt})
	}
	batch := &a.batches[len(a.batches)-1]
	before := len(batch.entries)
	batch.entries, batch.newest = appendEntry(batch.entries, j.lastAt, f), j.lastAt
	a.bytes += len(batch.entries) - before
	sheet.bytes += len(batch.entries) - before
}

// turnSheet returns the current sheet and starts another, or returns nil if it is
// empty or may wait.
func (j *journal) turnSheet(now bool) *sheet {
	j.mu.Lock()
	defer j.mu.Unlock()
	full, at := j.current, time.Now()
	if !now && at.Sub(full.begun) < min(time.Duration(len(full.accounts))*waitPerProject, maxSheetAge) && full.bytes < maxSheetBytes/4 {
		return nil
	}
	for traffic, s := range j.streams {
		if received, sent := traffic.Bytes(); s.counted != (usage{Requests: 1, Received: received, Sent: sent}) {
			s.catchUp(full.account(s.project, at.UnixNano()), received, sent)
		}
	}
	if len(full.accounts) == 0 {
		full.begun = at
		return nil
	}
	j.current = newSheet(full.number + 1)
	return full
}

// flush stores a sheet, if one is due, and reports whether one was.
func (j *journal) flush(ctx context.Context, s *store, now bool) (bool, error) {
	if j.unsent == nil {
		j.unsent = j.turnSheet(now)
	}
	if j.unsent == nil {
		return false, nil
	}
	err := s.storeSheet(ctx, j.writer, j.unsent)
	if err == nil {
		j.unsent = nil
	}
	return true, err
}

// startJournal stores sheets until the gateway closes, and then all that is left.
func (g *gateway) startJournal() {
	const patience = 20 * time.Second
	g.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		for more, err := true, error(nil); more; {
			if more, err = g.journal.flush(ctx, g.store, true); err != nil && ctx.Err() != nil {
				g.log.Error("the latest logs and usage are lost", "since", g.journal.unsent.begun, "error", err)
				return
			} else if err != nil {
				time.Sleep(journalTick)
			}
		}
	})
	g.repeat("storing logs and usage", journalTick, patience, func(ctx context.Context) error {
		_, err := g.journal.flush(ctx, g.store, false)
		return err
	})
}
