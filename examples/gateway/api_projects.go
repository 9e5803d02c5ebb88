package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/biplane/biplane/middleware/identity"
)

const (
	projectsPerPage = 1000
	maxGraceSeconds = 366 * 24 * 60 * 60
)

func (g *gateway) createProject(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		Name   string `json:"name"`
		Engine string `json:"engine"`
	}](r)
	if err != nil {
		return err
	}
	if err := cmp.Or(tidyName(&body.Name), tidyChoice("engine", &body.Engine, enginePostgres, engineMongoDB)); err != nil {
		return err
	}
	id := newID("prj")
	keys, err := g.store.createProject(r.Context(), project{ID: id, Org: r.PathValue("org"), Name: body.Name, Engine: body.Engine})
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, struct {
		ID   string      `json:"id"`
		Keys projectKeys `json:"keys"`
	}{id, keys})
	return nil
}

func (g *gateway) listProjects(w http.ResponseWriter, r *http.Request) error {
	cursor := r.URL.Query().Get("cursor")
	afterOrg, afterID, ok := strings.Cut(cursor, ".")
	if cursor != "" && (!ok || checkText(cursor, maxName) != nil) {
		return badField("cursor", errors.New("must be the next_cursor of a page"))
	}
	var page struct {
		Projects   []project `json:"projects"`
		NextCursor *string   `json:"next_cursor"`
	}
	var err error
	subject := identity.From(r.Context()).Caller.ID
	if page.Projects, err = g.store.projectsOf(r.Context(), subject, afterOrg, afterID, projectsPerPage+1); err != nil {
		return err
	}
	if len(page.Projects) > projectsPerPage {
		last := page.Projects[projectsPerPage-1]
		page.Projects, page.NextCursor = page.Projects[:projectsPerPage], new(last.Org+"."+last.ID)
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

func (g *gateway) getProject(w http.ResponseWriter, r *http.Request) error {
	p, err := g.store.project(r.Context(), r.PathValue("project"))
	if err != nil {
		return err
	}
	p.Role = identity.From(r.Context()).Caller.Role
	writeJSON(w, http.StatusOK, p)
	return nil
}

func (g *gateway) rotateKey(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		Role         string `json:"role"`
		GraceSeconds int64  `json:"grace_seconds"`
	}](r)
	if err != nil {
		return err
	}
	if err := tidyChoice("role", &body.Role, identity.RoleAnon, identity.RoleService); err != nil {
		return err
	}
	if body.GraceSeconds < 0 || body.GraceSeconds > maxGraceSeconds {
		return badField("grace_seconds", fmt.Errorf("must be from 0 to %d", maxGraceSeconds))
	}
	id := r.PathValue("project")
	key, err := g.store.rotateKey(r.Context(), id, body.Role, time.Duration(body.GraceSeconds)*time.Second)
	g.keys.Invalidate(id) // Also after an error, which may have come after the commit.
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, struct {
		Key string `json:"key"`
	}{key})
	return nil
}
