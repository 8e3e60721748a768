package sql

import (
	"database/sql"
	"errors"
	"fmt"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/nilas-io/nilas/internal/errs"
)

// SQLitePrefix, followed by the path of a file, is the uri of a SQLite catalog.
const SQLitePrefix = "sqlite:///"

// database is a connection to SQLite or PostgreSQL, with the little that differs between them.
type database struct {
	db *sql.DB
	// where names the database in errors. It holds no password.
	where string
	// file is set for SQLite.
	file string
	// columnsQuery lists the columns of iceberg_tables: none if it does not exist.
	columnsQuery string
}

// openDatabase opens the database of a SQLAlchemy URL, and ignores the URL's choice of Python driver. It does not
// connect yet.
func openDatabase(uri string) (database, error) {
	scheme, rest, _ := strings.Cut(uri, "://")
	switch dialect, _, _ := strings.Cut(scheme, "+"); dialect {
	case "sqlite":
		file, ok := strings.CutPrefix(rest, "/")
		if !ok || file == "" || file == ":memory:" {
			return database{}, errs.Invalid("the uri must name a file, as in sqlite:////data/catalog.db")
		}
		return openSQLite(file, "rwc")
	case "postgresql", "postgres":
		return openPostgres("postgres://" + rest)
	}
	return database{}, errs.Unsupported("the uri of a SQL catalog must start with sqlite:/// or postgresql://")
}

// openSQLite opens a file in a mode of SQLite's URIs, which is "rwc" or "ro".
func openSQLite(file, mode string) (database, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return database{}, err
	}
	// Removing the journal is what commits, and only synchronous=EXTRA makes that survive a power cut. On macOS
	// it also takes fullfsync, since a plain fsync there stops at the drive's cache.
	dsn := url.URL{Scheme: "file", Path: file, RawQuery: "mode=" + mode + "&_pragma=busy_timeout(30000)&_pragma=synchronous(EXTRA)&_pragma=fullfsync(ON)"}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return database{}, err
	}
	db.SetMaxOpenConns(1) // Goroutines queue fairly for a connection, but poll for SQLite's lock.
	return database{db: db, where: file, file: file, columnsQuery: "SELECT name FROM pragma_table_info('iceberg_tables')"}, nil
}

func openPostgres(uri string) (database, error) {
	config, err := pgx.ParseConfig(uri)
	// An unescaped slash in a password turns its parts into the host, port and database, which errors name.
	address, _, _ := strings.Cut(strings.TrimPrefix(uri, "postgres://"), "?")
	if _, name, _ := strings.Cut(address, "/"); err != nil || strings.Contains(name, "@") {
		// The parser's message may quote the password.
		return database{}, errs.Invalid("the uri is not a valid PostgreSQL URL: write postgresql://USER@HOST:PORT/DATABASE, with a colon and the password after USER, and special characters percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 30 * time.Second
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Named statements break behind a transaction pooler.
	return database{
		db:           stdlib.OpenDB(*config),
		where:        fmt.Sprintf("postgresql://%s:%d/%s", config.Host, config.Port, config.Database),
		columnsQuery: "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass('iceberg_tables')",
	}, nil
}

// reach reports whether to connect to the database. Connecting to SQLite creates its file, so for a missing file the
// answer is false unless create is set.
func (d database) reach(create bool) (bool, error) {
	if d.file == "" {
		return true, nil
	}
	if create {
		return true, os.MkdirAll(filepath.Dir(d.file), 0o777)
	}
	_, err := os.Stat(d.file)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return true, err
}

// markFull makes SQLite's error for a full disk match the system's.
func markFull(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code()&0xff == sqlitelib.SQLITE_FULL {
		return errs.Mark(syscall.ENOSPC, "%w", err)
	}
	return err
}

// classify marks the failure of a statement as a refusal if the statement can no longer take effect.
func classify(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() & 0xff {
		case sqlitelib.SQLITE_BUSY, sqlitelib.SQLITE_LOCKED:
			return &driver.Refusal{Cause: err, Certain: true, Passing: true}
		case sqlitelib.SQLITE_IOERR: // It may strike after the commit point.
			return err
		}
		return &driver.Refusal{Cause: err}
	}
	_, unsent := errors.AsType[*pgconn.ConnectError](err)
	if unsent || pgconn.SafeToRetry(err) {
		return &driver.Refusal{Cause: err, Certain: true}
	}
	// FATAL ends the session, possibly after the commit; class 08 is a pooler's report of a broken connection.
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(e.Code, "08") && e.Code != "40003" {
		return &driver.Refusal{Cause: err, Certain: true, Passing: strings.HasPrefix(e.Code, "40")}
	}
	return err
}
