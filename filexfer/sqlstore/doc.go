// Package sqlstore keeps filexfer's records in a SQL database, through database/sql.
// It imports no driver, and its tables' names start with "filexfer_", so it can
// share a database with the rest of a program.
//
// SQLite must run with synchronous=FULL, or a commit could be lost after a client
// was told of it. With modernc.org/sqlite:
//
//	db, err := sql.Open("sqlite", "file:files.db?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
package sqlstore
