package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/ratelimit"
)

const (
	maxInFlight     = 1_000_000_000
	maxStorageBytes = 1 << 53 // What JavaScript can still count exactly.
)

// plan is what a project may use.
type plan struct {
	Rate         float64 `json:"rate"`
	Burst        int     `json:"burst"`
	InFlight     int     `json:"in_flight"`
	StorageBytes int64   `json:"storage_bytes"`
}

// planOf takes from the flags what an operator has not set.
func (c *config) planOf(s settings) plan {
	return plan{
		Rate: *cmp.Or(s.rate, &c.ProjectRate), Burst: *cmp.Or(s.burst, &c.ProjectBurst),
		InFlight: *cmp.Or(s.inFlight, &c.ProjectInFlight), StorageBytes: *cmp.Or(s.storageBytes, &c.ProjectStorageBytes),
	}
}

// check has name say whose fault each is: a flag's or a field's.
func (p plan) check(name func(field string, fault error) error) error {
	badRate, badBurst := quotaFaults(p.Rate, p.Burst)
	return errors.Join(
		name("rate", badRate), name("burst", badBurst),
		name("in_flight", unless(p.InFlight >= 1 && p.InFlight <= maxInFlight, fmt.Sprintf("must be from 1 to %d", maxInFlight))),
		name("storage_bytes", unless(p.StorageBytes >= 0 && p.StorageBytes <= maxStorageBytes, "must be from 0 to 2^53")),
	)
}

func quotaFaults(rate float64, burst int) (badRate, badBurst error) {
	if err := (ratelimit.Quota{Rate: rate, Burst: 1}).Validate(); err != nil {
		return fmt.Errorf("is out of range: %w", err), nil
	}
	if err := (ratelimit.Quota{Rate: rate, Burst: burst}).Validate(); err != nil {
		return nil, fmt.Errorf("is out of range: %w", err)
	}
	return nil, nil
}

// lookupPlan limits a project's traffic, but not its administration: a project that
// is over its plan can still rotate a key.
func (g *gateway) lookupPlan(r *http.Request) (ratelimit.Plan, error) {
	caller := identity.From(r.Context()).Caller
	if !g.isTraffic(caller, r.Pattern) {
		return ratelimit.Plan{}, nil
	}
	p, err := g.projects.get(r.Context(), caller.Project)
	if err != nil {
		return ratelimit.Plan{}, err
	}
	return ratelimit.Plan{Project: ratelimit.Quota{Rate: p.plan.Rate, Burst: p.plan.Burst}, InFlight: p.plan.InFlight}, nil
}

// isTraffic reports whether a request counts for its project's plan, logs and usage.
func (g *gateway) isTraffic(caller identity.Caller, pattern string) bool {
	return caller.Project != "" && (caller.Kind != identity.KindConsole || !g.administration[pattern])
}
