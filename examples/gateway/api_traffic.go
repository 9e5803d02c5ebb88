package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxUsageDays = 400

var statusFilter = regexp.MustCompile(`^([1-9](\d\d|xx))?$`)

func (g *gateway) listLogs(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "since", "until", "status", "request_id", "limit", "cursor")
	if err != nil {
		return err
	}
	since, badSince := q.time("since", time.Unix(0, 0))
	until, badUntil := q.time("until", time.Now().Add(time.Hour)) // Another replica's clock may be ahead.
	status, id := strings.ToLower(q["status"]), q["request_id"]
	if err := cmp.Or(badSince, badUntil,
		badField("until", unless(q["until"] == "" || until.After(since), "must be after since")),
		badField("status", unless(statusFilter.MatchString(status), "must be like 404 or 5xx")),
	); err != nil {
		return err
	}
	status = strings.TrimSuffix(status, "xx")
	search := logSearch{
		project: r.PathValue("project"), before: logPlace{At: until.UnixNano()},
		since: max(since.UnixNano(), time.Now().Add(-g.cfg.LogRetention).UnixNano()),
		matches: func(e *logEntry) bool {
			return (id == "" || e.RequestID == id) && (status == "" || strings.HasPrefix(strconv.Itoa(e.Status), status))
		},
	}
	return servePage(g, w, r, q, "logs", func(after logPlace, limit int) ([]logEntry, *logPlace, error) {
		if search.limit = limit; after != (logPlace{}) && after.compare(search.before) < 0 {
			search.before = after
		}
		return g.store.searchLogs(r.Context(), search)
	})
}

func (g *gateway) getUsage(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "from", "to")
	if err != nil {
		return err
	}
	to, badTo := q.time("to", time.Now())
	from, badFrom := q.time("from", to.Add(-30*day))
	days := dayNumber(to) - dayNumber(from) + 1
	if err := cmp.Or(badTo, badFrom, badField("from", unless(days >= 1 && days <= maxUsageDays,
		fmt.Sprintf("must start a period of 1 to %d days", maxUsageDays)))); err != nil {
		return err
	}
	var report struct {
		Total       usage        `json:"total"`
		Days        []dailyUsage `json:"days"`
		StoredBytes int64        `json:"stored_bytes"`
	}
	var usageErr, storedErr error
	report.Days, usageErr = g.store.usageOf(r.Context(), r.PathValue("project"), from, to)
	report.StoredBytes, storedErr = g.files.Stored(r.Context(), r.PathValue("project"))
	if err := errors.Join(usageErr, storedErr); err != nil {
		return err
	}
	for _, d := range report.Days {
		report.Total.add(d.usage)
	}
	writeJSON(w, http.StatusOK, report)
	return nil
}

// listUsage is for billing: every project's usage on one day.
func (g *gateway) listUsage(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "day", "limit", "cursor")
	if err != nil {
		return err
	}
	on, err := q.time("day", time.Now())
	if err != nil {
		return err
	}
	return servePage(g, w, r, q, "usage", byKey(func(u dailyUsage) string { return u.Project },
		func(after string, limit int) ([]dailyUsage, error) {
			return g.store.usageOn(r.Context(), on, after, limit)
		}))
}
