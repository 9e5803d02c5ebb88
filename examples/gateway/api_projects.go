package main

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/biplane/biplane/middleware/identity"
)

const maxGraceSeconds = 366 * 24 * 60 * 60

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
	q, err := readQuery(r, "limit", "cursor")
	if err != nil {
		return err
	}
	return servePage(g, w, r, q, "projects", byKey(func(p project) [2]string { return [2]string{p.Org, p.ID} },
		func(after [2]string, limit int) ([]project, error) {
			projects, err := g.store.projectsOf(r.Context(), identity.From(r.Context()).Caller.ID, after[0], after[1], limit)
			for i := range projects {
				projects[i].Plan = g.cfg.planOf(projects[i].settings)
			}
			return projects, err
		}))
}

func (g *gateway) getProject(w http.ResponseWriter, r *http.Request) error {
	p, err := g.store.project(r.Context(), r.PathValue("project"))
	if err != nil {
		return err
	}
	p.Role, p.Plan = identity.From(r.Context()).Caller.Role, g.cfg.planOf(p.settings)
	writeJSON(w, http.StatusOK, p)
	return nil
}

func (g *gateway) deleteProject(w http.ResponseWriter, r *http.Request) error {
	err := g.store.deleteProject(r.Context(), r.PathValue("project"))
	g.forget(r.PathValue("project"))
	return noContent(w, err)
}

// listKeys needs no pages: a project has few.
func (g *gateway) listKeys(w http.ResponseWriter, r *http.Request) error {
	keys, err := g.store.keysOf(r.Context(), r.PathValue("project"))
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		Keys []keyInfo `json:"keys"`
	}{keys})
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
	g.forget(id)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, struct {
		Key string `json:"key"`
	}{key})
	return nil
}
