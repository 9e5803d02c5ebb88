package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/biplane/biplane/filexfer/sqlstore"
)

// A store for the Records field of filexfer's Config, in a SQLite file.
func Example() {
	dir, err := os.MkdirTemp("", "records")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	db, err := sql.Open("sqlite", filepath.Join(dir, "files.db")+
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = db.Close() }()

	records, err := sqlstore.Open(context.Background(), sqlstore.Config{DB: db, Dialect: sqlstore.SQLite})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(records.Stored(context.Background(), "shop"))
	// Output: 0 <nil>
}
