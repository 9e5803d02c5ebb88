package main

import (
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
