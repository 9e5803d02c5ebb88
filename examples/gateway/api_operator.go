package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/biplane/biplane/breaker"
	"github.com/biplane/biplane/middleware/identity"
	"github.com/biplane/biplane/middleware/problem"
	"github.com/biplane/biplane/plane"
)

const maxURL = 2000

// operatorsOnly admits the subjects of --operators. They belong to no organisation,
// and may act on any project that they name.
func (g *gateway) operatorsOnly(next http.Handler) http.Handler {
	return api(func(w http.ResponseWriter, r *http.Request) error {
		info := identity.From(r.Context())
		if !slices.Contains(g.cfg.Operators, info.Caller.ID) {
			return problem.New(http.StatusForbidden, "forbidden", "Only an operator of this gateway may do this.")
		}
		id := cmp.Or(r.PathValue("project"), r.Header.Get("X-Project-Id"))
		if slices.ContainsFunc(r.Header.Values("X-Project-Id"), func(named string) bool { return named != "" && named != id }) {
			return problem.New(http.StatusBadRequest, "project_mismatch", "The path and X-Project-Id must agree.")
		}
		if id != "" {
			if _, err := g.projects.get(r.Context(), id); err != nil {
				return err
			}
		}
		info.Caller.Project, info.Caller.Role = id, "operator"
		next.ServeHTTP(w, r.WithContext(identity.Set(r.Context(), info)))
		return nil
	})
}

// optional is a field of a PATCH, which is left as it is when absent. Null is the zero value.
type optional[T any] struct {
	given bool
	value T
}

func (o *optional[T]) UnmarshalJSON(text []byte) error {
	o.given = true
	return json.Unmarshal(text, &o.value)
}

// apply sets a setting if the field was given, and notes its name.
func (o *optional[T]) apply(setting *T, name string, changed *[]string) {
	if o.given {
		*setting, *changed = o.value, append(*changed, name)
	}
}

// patchProject is for operators alone: a tenant never chooses an address that the gateway dials.
func (g *gateway) patchProject(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		PostgRESTURL optional[string]   `json:"postgrest_url"`
		Rate         optional[*float64] `json:"rate"`
		Burst        optional[*int]     `json:"burst"`
		InFlight     optional[*int]     `json:"in_flight"`
		StorageBytes optional[*int64]   `json:"storage_bytes"`
	}](r)
	if err != nil {
		return err
	}
	address := &body.PostgRESTURL.value
	if *address = strings.TrimSpace(*address); *address != "" {
		if err := badField("postgrest_url", checkText(*address, maxURL)); err != nil {
			return err
		}
		if err := checkUpstreams(*address); err != nil {
			return badField("postgrest_url", fmt.Errorf("is not usable: %w", err))
		}
	}
	id := r.PathValue("project")
	err = g.store.configureProject(r.Context(), id, func(s *settings) (d details, err error) {
		body.PostgRESTURL.apply(&s.postgRESTURL, "postgrest_url", &d.Changed)
		body.Rate.apply(&s.rate, "rate", &d.Changed)
		body.Burst.apply(&s.burst, "burst", &d.Changed)
		body.InFlight.apply(&s.inFlight, "in_flight", &d.Changed)
		body.StorageBytes.apply(&s.storageBytes, "storage_bytes", &d.Changed)
		if d.Plan = new(g.cfg.planOf(*s)); d.Changed == nil {
			return d, errNoChange
		}
		return d, d.Plan.check(badField)
	})
	g.forget(id)
	return noContent(w, err)
}

func (g *gateway) listBreakers(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, struct {
		Breakers []breaker.Status `json:"breakers"`
	}{g.breakers.Statuses()})
	return nil
}

type planeReport struct {
	Chain  []string      `json:"chain"`
	Routes []routeReport `json:"routes"`
}

type routeReport struct {
	Pattern        string   `json:"pattern"`
	Kind           string   `json:"kind"`
	Access         string   `json:"access"`
	Roles          []string `json:"roles,omitempty"`
	ReadRoles      []string `json:"read_roles,omitempty"`
	Limits         []string `json:"limits"`
	MaxBody        int64    `json:"max_body"`
	TimeoutSeconds float64  `json:"timeout_seconds"`
	IdleSeconds    float64  `json:"idle_seconds,omitempty"`
}

func reportOf(p *plane.Plane) planeReport {
	d := p.Describe()
	report := planeReport{Chain: d.Chain}
	for _, r := range d.Routes {
		report.Routes = append(report.Routes, routeReport{
			Pattern: r.Pattern, Kind: r.Kind.String(), Access: r.Access, Roles: r.Roles, ReadRoles: r.ReadRoles,
			Limits: r.Limits, MaxBody: r.MaxBody, TimeoutSeconds: r.Timeout.Seconds(), IdleSeconds: r.IdleTimeout.Seconds(),
		})
	}
	return report
}

func (g *gateway) listRoutes(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, struct {
		Data       planeReport `json:"data"`
		Management planeReport `json:"management"`
	}{reportOf(g.data), reportOf(g.management)})
	return nil
}
