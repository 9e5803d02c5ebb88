package main

import (
	"cmp"
	"math"
	"net/http"

	"github.com/biplane/biplane/middleware/identity"
)

func (g *gateway) createOrg(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		Name string `json:"name"`
	}](r)
	if err != nil {
		return err
	}
	if err := tidyName(&body.Name); err != nil {
		return err
	}
	id := newID("org")
	if err := g.store.createOrg(r.Context(), id, body.Name, identity.From(r.Context()).Caller.ID); err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, struct {
		ID string `json:"id"`
	}{id})
	return nil
}

func (g *gateway) listOrgs(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "limit", "cursor")
	if err != nil {
		return err
	}
	return servePage(g, w, r, q, "orgs", byKey(func(o org) string { return o.ID }, func(after string, limit int) ([]org, error) {
		return g.store.orgsOf(r.Context(), identity.From(r.Context()).Caller.ID, after, limit)
	}))
}

func (g *gateway) listMembers(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "limit", "cursor")
	if err != nil {
		return err
	}
	return servePage(g, w, r, q, "members", byKey(func(m member) string { return m.User }, func(after string, limit int) ([]member, error) {
		return g.store.membersOf(r.Context(), r.PathValue("org"), after, limit)
	}))
}

func (g *gateway) listEvents(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "limit", "cursor")
	if err != nil {
		return err
	}
	return servePage(g, w, r, q, "events", byKey(func(e event) int64 { return e.Seq }, func(before int64, limit int) ([]event, error) {
		return g.store.eventsOf(r.Context(), r.PathValue("org"), cmp.Or(before, math.MaxInt64), limit)
	}))
}

func (g *gateway) putMember(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		Role string `json:"role"`
	}](r)
	if err != nil {
		return err
	}
	if err := tidyChoice("role", &body.Role, roleOwner, roleAdmin, roleViewer); err != nil {
		return err
	}
	if err := badField("user", checkText(r.PathValue("user"), maxSubject)); err != nil {
		return err
	}
	return noContent(w, g.store.setMember(r.Context(), r.PathValue("org"), r.PathValue("user"), body.Role))
}

func (g *gateway) deleteMember(w http.ResponseWriter, r *http.Request) error {
	if err := badField("user", checkText(r.PathValue("user"), maxSubject)); err != nil {
		return err
	}
	return noContent(w, g.store.removeMember(r.Context(), r.PathValue("org"), r.PathValue("user")))
}

// noContent answers a change that has no result, unless it failed.
func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
