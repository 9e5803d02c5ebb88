package sqlstore_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/sqlstore"
)

// atCommit has the server run a statement as it commits each new record.
func atCommit(t *testing.T, db *sql.DB, statement string) {
	exec(t, db, `
		CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+statement+`; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON filexfer_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()`)
}

func TestPostgreSQLCommitsWaitForTheDisk(t *testing.T) {
	server := onPostgres(t)
	db := server.connect(t)
	open(t, db)
	exec(t, db, `CREATE TABLE seen (id BYTEA, setting TEXT)`)
	atCommit(t, db, `INSERT INTO seen VALUES (NEW.id, current_setting('synchronous_commit'))`)
	for given, want := range map[string]string{"off": "on", "local": "local", "remote_apply": "remote_apply"} {
		db := server.with("synchronous_commit=" + given).connect(t)
		db.SetMaxOpenConns(1)
		require.NoError(t, open(t, db).Put(t.Context(), filexfer.Record{ID: given, Version: 1}))
		assert.Equal(t, want, ask(t, db, `SELECT setting FROM seen WHERE id = '`+given+`'`))
		assert.Equal(t, given, ask(t, db, `SHOW synchronous_commit`), "the pool's other users keep theirs")
		assert.Equal(t, "0", ask(t, db, `SHOW idle_in_transaction_session_timeout`))
	}
}

// The server raises what it does for ENOSPC, since a test cannot fill its disk.
func TestAFullPostgreSQLGivesErrFullAndChangesNothing(t *testing.T) {
	db := onPostgres(t).connect(t)
	store := open(t, db)
	atCommit(t, db, `IF NEW.id = 'a' THEN RAISE disk_full; END IF; RAISE io_error`)
	require.ErrorIs(t, store.Put(t.Context(), first()), filexfer.ErrFull)
	_, err := store.Get(t.Context(), "a")
	require.ErrorIs(t, err, filexfer.ErrNotFound)

	err = store.Put(t.Context(), filexfer.Record{ID: "b", Version: 1})
	require.Error(t, err)
	assert.NotErrorIs(t, err, filexfer.ErrFull)
}

func TestPostgreSQLWritersDoNotWaitForEachOther(t *testing.T) {
	ctx := t.Context()
	watcher, db := spyOn(t, onPostgres(t))
	store, err := sqlstore.Open(ctx, sqlstore.Config{DB: db, Dialect: sqlstore.PostgreSQL, Timeout: 20 * time.Second})
	require.NoError(t, err)
	require.NoError(t, store.Put(ctx, filexfer.Record{ID: "b", Version: 1, Project: "p", Reserved: 1}))
	watcher.beforeCommit = func() {
		watcher.beforeCommit = func() {}
		assert.NoError(t, store.Put(ctx, filexfer.Record{ID: "b", Version: 2, Project: "p", Reserved: 1}, filexfer.Segment{End: 1}))
		assert.NoError(t, store.Put(ctx, filexfer.Record{ID: "c", Version: 1, Project: "q", Reserved: 1}))
	}
	require.NoError(t, store.Put(ctx, filexfer.Record{ID: "a", Version: 1, Project: "p", Reserved: 1}))
	assert.Equal(t, "3", ask(t, db, `SELECT count(*) FROM filexfer_records`))
}

func TestAFrozenInstanceLetsGoOfItsProjectsTotal(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), onPostgres(t)
	healthy := open(t, server.connect(t))
	watcher, db := spyOn(t, server)
	frozen, err := sqlstore.Open(ctx, sqlstore.Config{DB: db, Dialect: sqlstore.PostgreSQL, Timeout: 2 * time.Second})
	require.NoError(t, err)
	watcher.beforeCommit = func() {
		assert.NoError(t, healthy.Put(ctx, filexfer.Record{ID: "b", Version: 1, Project: "p", Reserved: 2}))
	}
	require.Error(t, frozen.Put(ctx, filexfer.Record{ID: "a", Version: 1, Project: "p", Reserved: 1}))
	total, err := healthy.Stored(ctx, "p")
	require.NoError(t, err)
	assert.EqualValues(t, 2, total)
}

func TestTheServerTooGivesUpOnAWrite(t *testing.T) {
	db := onPostgres(t).connect(t)
	store := open(t, db)
	exec(t, db, `CREATE TABLE seen (setting TEXT)`)
	atCommit(t, db, `INSERT INTO seen VALUES (current_setting('statement_timeout'))`)
	require.NoError(t, store.Put(t.Context(), first()))
	assert.Equal(t, "5s", ask(t, db, `SELECT setting FROM seen`))
}
