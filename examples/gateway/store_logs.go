package main

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/biplane/biplane/middleware/problem"
)

const (
	batchesPerQuery = 8
	// maxSearchQueries bounds the search for one page, at about half a million entries.
	maxSearchQueries = 250
	// Searches that have read this much take turns, or one tenant's could take every
	// core and connection. An ordinary page reads less, and so never waits.
	quickSearchBytes = 1 << 20
)

// logSearch selects entries from since up to, but not including, before.
type logSearch struct {
	project string
	since   int64
	before  logPlace
	matches func(*logEntry) bool
	limit   int
}

// searchLogs returns entries, newest first, and the place to go on from if there may
// be more. A search that finds little may return less than it was asked for.
//
// It reads batches by their newest entry, falling. Those of different gateways
// overlap, so only what lies at or above the last batch's place is known to be complete.
func (s *store) searchLogs(ctx context.Context, q logSearch) (found []logEntry, next *logPlace, err error) {
	type batch struct {
		place   logPlace
		oldest  int64
		entries []byte
	}
	found = []logEntry{}
	reached := logPlace{At: q.before.At + int64(maxBatchSpan) + 1}
	read, hasTurn := 0, false
	for range maxSearchQueries {
		if read > quickSearchBytes && !hasTurn {
			select {
			case s.searching <- struct{}{}:
				hasTurn = true
				defer func() { <-s.searching }()
			case <-ctx.Done():
				return nil, nil, ctx.Err()
			}
		}
		batches, err := collect(ctx, s, func(scan row) (b batch, err error) {
			err = scan(&b.place.At, &b.place.Writer, &b.oldest, &b.entries)
			return b, err
		}, `SELECT newest, writer, oldest, entries FROM log_batches
			WHERE project_id = $1 AND (newest, writer) < ($2, $3) AND newest <= $2 AND newest >= $4 AND oldest <= $5
			ORDER BY newest DESC, writer DESC LIMIT $6`, q.project, reached.At, reached.Writer, q.since, q.before.At, batchesPerQuery)
		if err != nil {
			return nil, nil, err
		}
		for _, b := range batches {
			if reached = b.place; len(found) > q.limit && found[q.limit].place.compare(reached) > 0 {
				return found[:q.limit], &found[q.limit-1].place, nil
			}
			read += len(b.entries)
			if err := readEntries(b.entries, b.place.Writer, func(e logEntry) {
				if e.place.At >= q.since && e.place.compare(q.before) < 0 && q.matches(&e) {
					found = append(found, e)
				}
			}); err != nil {
				// Trying again would not help, so it is no 503.
				return nil, nil, problem.New(http.StatusInternalServerError, "internal", "Some of these logs are damaged. For older ones, ask with until="+
					time.Unix(0, b.oldest-1).UTC().Format(time.RFC3339Nano)).Because(err)
			}
			slices.SortFunc(found, func(a, b logEntry) int { return b.place.compare(a.place) })
			found = found[:min(len(found), q.limit+1)]
		}
		if len(batches) < batchesPerQuery {
			reached = logPlace{}
			break
		}
	}
	found = slices.DeleteFunc(found, func(e logEntry) bool { return e.place.compare(reached) < 0 })
	switch {
	case len(found) > q.limit:
		return found[:q.limit], &found[q.limit-1].place, nil
	case reached == logPlace{}:
		return found, nil, nil
	}
	return found, &reached, nil
}
