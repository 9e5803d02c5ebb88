-- Times are Unix milliseconds.

-- +goose Up
CREATE TABLE orgs (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX orgs_by_creator ON orgs (created_by);

CREATE TABLE members (
    org_id  TEXT NOT NULL REFERENCES orgs (id),
    subject TEXT NOT NULL,
    role    TEXT NOT NULL CHECK (role IN ('owner', 'admin', 'viewer')),
    PRIMARY KEY (org_id, subject)
);
CREATE INDEX members_by_subject ON members (subject, org_id);

CREATE TABLE projects (
    id            TEXT PRIMARY KEY,
    org_id        TEXT NOT NULL REFERENCES orgs (id),
    name          TEXT NOT NULL,
    engine        TEXT NOT NULL CHECK (engine IN ('postgres', 'mongodb')),
    postgrest_url TEXT NOT NULL DEFAULT '',
    created_at    BIGINT NOT NULL
);
CREATE INDEX projects_by_org ON projects (org_id, id);

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    role       TEXT NOT NULL,
    digest     TEXT NOT NULL UNIQUE, -- SHA-256 of the key, in hex. The key itself is never stored.
    created_at BIGINT NOT NULL,
    expires_at BIGINT -- NULL until the key is rotated.
);
CREATE INDEX api_keys_by_project ON api_keys (project_id, role);
