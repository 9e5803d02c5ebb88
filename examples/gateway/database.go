package main

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver, in pure Go.

	"github.com/biplane/biplane/filexfer/sqlstore"
)

// The number of the last migration is the database's format version.
//
//go:embed migrations/*.sql
var migrations embed.FS

const (
	postgresConnections = 16
	// migrationLock is a number that no other program is likely to lock by.
	migrationLock = 0x6269706c616e65
)

func openSQLite(ctx context.Context, path string) (*store, error) {
	// SQLite would let everyone read a file of its own making.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600) //nolint:gosec // The operator names the folder.
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	settings := url.Values{
		"_pragma": {"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)"},
		"_txlock": {"immediate"}, // What a transaction has read stays true until it commits.
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, db, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return newStore(db, sqlstore.SQLite, 8), nil
}

// postgresURL has at most one "@", which ends the credentials. With any other, pgx
// would take part of a password for a host or a database, and show it in errors.
var postgresURL = regexp.MustCompile(`^(?i:postgres(?:ql)?)(://(?:[^@/?]*@)?[^@]*)$`)

// parsePostgresURL quotes nothing, since any part of a malformed URL may be a password.
func parsePostgresURL(address string) (*pgx.ConnConfig, error) {
	if match := postgresURL.FindStringSubmatch(address); match != nil {
		cfg, err := pgx.ParseConfig("postgres" + match[1])
		if err == nil {
			cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, 5*time.Second)
			return cfg, nil
		}
		if unread, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("a certificate, key or other file that it names cannot be read: %w", unread.Err)
		}
	}
	return nil, errors.New("must be like postgres://user:password@host:5432/database?sslmode=require, " +
		"with options that libpq knows, and any @ / ? or % in the user or password percent-encoded")
}

func openPostgres(ctx context.Context, address string) (*store, error) {
	cfg, err := parsePostgresURL(address)
	if err != nil {
		return nil, err
	}
	// Gateways that start together take turns. The lock ends with its connection.
	turn, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer turn.Close(ctx) //nolint:errcheck // It has written nothing.
	// The server's own timeouts would cut the wait short, or end the turn during a migration.
	if _, err := turn.Exec(ctx, `BEGIN;
		SET LOCAL lock_timeout = '10min'; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_advisory_xact_lock(`+fmt.Sprint(int64(migrationLock))+`)`); err != nil {
		return nil, fmt.Errorf("waiting for another gateway to migrate: %w", err)
	}
	db := stdlib.OpenDB(*cfg)
	if err := migrate(ctx, db, goose.DialectPostgres); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return newStore(db, sqlstore.PostgreSQL, postgresConnections), nil
}

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	migrator, err := goose.NewProvider(dialect, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	stored, newest, err := migrator.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > newest {
		return fmt.Errorf("the database has format %d, and this gateway reads up to %d: run a newer gateway", stored, newest)
	}
	_, err = migrator.Up(ctx)
	return err
}
