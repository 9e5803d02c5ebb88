package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver, in pure Go.

	"github.com/biplane/biplane/middleware/problem"
)

// The number of the last migration is the database's format version.
//
//go:embed migrations/*.sql
var migrations embed.FS

// store is the gateway's database. An error that is no [*problem.Problem] means
// that the database is down.
type store struct {
	db *sql.DB
	// writing queues this process's writers fairly. SQLite would have them poll.
	writing chan struct{}
}

func openStore(ctx context.Context, path string) (*store, error) {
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
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	if err := migrate(ctx, db); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return &store{db: db, writing: make(chan struct{}, 1)}, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	migrator, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithDisableGlobalRegistry(true))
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

func (s *store) close() { _ = s.db.Close() } // Every change is durable already.

// ping reads a table, because an open SQLite file answers a plain ping whatever its state.
func (s *store) ping(ctx context.Context) error {
	return s.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM api_keys)`).Scan(new(bool))
}

// change commits all that f does, or none of it.
func (s *store) change(ctx context.Context, f func(*sql.Tx) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails after a commit, as it should.
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// checkRoom refuses a change that has taken the count of a query past its limit.
func checkRoom(ctx context.Context, tx *sql.Tx, limit int, what, countQuery, key string) error {
	var count int
	if err := tx.QueryRowContext(ctx, countQuery, key).Scan(&count); err != nil || count <= limit {
		return err
	}
	return problem.New(http.StatusConflict, "limit_reached", fmt.Sprintf("The limit is %d %s.", limit, what))
}

// newID returns a prefix and 130 random bits.
func newID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()) }
