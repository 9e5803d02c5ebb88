package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"
)

// spy is a connector that shows each statement, and each commit, to a function.
type spy struct {
	driver       driver.Driver
	name         string
	see          func(statement string, args []driver.NamedValue)
	beforeCommit func()
}

func spyOn(t *testing.T, d database) (*spy, *sql.DB) {
	s := &spy{d.connect(t).Driver(), d.name, func(string, []driver.NamedValue) {}, func() {}}
	db := sql.OpenDB(s)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return s, db
}

func (s *spy) Driver() driver.Driver { return s.driver }

func (s *spy) Connect(context.Context) (driver.Conn, error) {
	conn, err := s.driver.Open(s.name)
	return spyConn{conn, s}, err
}

type spyConn struct {
	driver.Conn
	spy *spy
}

func (c spyConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	c.spy.see(statement, args)
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, statement, args)
}

func (c spyConn) QueryContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Rows, error) {
	c.spy.see(statement, args)
	return c.Conn.(driver.QueryerContext).QueryContext(ctx, statement, args)
}

func (c spyConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
	return spyTx{tx, c.spy}, err
}

type spyTx struct {
	driver.Tx
	spy *spy
}

func (tx spyTx) Commit() error {
	tx.spy.beforeCommit()
	return tx.Tx.Commit()
}
