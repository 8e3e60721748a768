// Package sql is the catalog that keeps its tables' pointers in SQLite or PostgreSQL, in the layout that PyIceberg and
// Java share. The embedded catalog is the SQLite form. A commit is one statement, which changes the pointer only if
// that still names the metadata file on which the commit was based.
package sql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"slices"
	"strings"
	"sync"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// layout creates the two tables that PyIceberg's SqlCatalog and Java's JdbcCatalog share.
var layout = []string{
	`CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
		catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
		property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
		PRIMARY KEY (catalog_name, namespace, property_key))`,
	`CREATE TABLE IF NOT EXISTS iceberg_tables (
		catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
		metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
		PRIMARY KEY (catalog_name, table_namespace, table_name))`,
}

const byName = " catalog_name = $1 AND table_namespace = $2 AND table_name = $3"

// Catalog keeps pointers in SQLite or PostgreSQL. Every change of a table's row is one statement, so no transaction is
// needed.
type Catalog struct {
	database
	// name is the catalog's name, which is part of every key.
	name string

	mu sync.Mutex
	// found is set once the layout is known to exist.
	found bool
	// typed is set if the layout has the column iceberg_type, which older layouts lack.
	typed bool
	// settled is set once settleIn has succeeded.
	settled bool
}

// Open takes the name of the catalog and a SQLAlchemy URL. It does not connect yet.
func Open(name, uri string) (*Catalog, error) {
	db, err := openDatabase(uri)
	return &Catalog{database: db, name: name}, err
}

// ready checks that the layout exists, and with create makes it if need be. It returns the SQL condition that leaves
// views out, which is "" for a layout that has none.
func (s *Catalog) ready(ctx context.Context, create bool) (onlyTables string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.found {
		if err := s.findLayout(ctx, create); err != nil {
			return "", err
		}
	}
	if s.typed {
		onlyTables = " AND (iceberg_type = 'TABLE' OR iceberg_type IS NULL)"
	}
	return onlyTables, nil
}

func (s *Catalog) findLayout(ctx context.Context, create bool) error {
	exists, err := s.reach(create)
	if err != nil {
		return s.failed(err)
	}
	var columns []string
	if exists {
		if columns, err = s.column(ctx, s.columnsQuery); err != nil {
			return err
		}
	}
	if len(columns) == 0 && create {
		for _, statement := range layout {
			// In PostgreSQL one of two racing creations fails, and succeeds when repeated.
			if _, err := s.db.ExecContext(ctx, statement); err != nil {
				if _, err = s.db.ExecContext(ctx, statement); err != nil {
					return s.failed(err)
				}
			}
		}
		return s.findLayout(ctx, false)
	}
	if len(columns) == 0 {
		return errs.Mark(errs.ErrNotFound, "there is no catalog at %s: choose another ({Options.Warehouse}, {Options.Catalog}), or create a table first", s.where)
	}
	s.found, s.typed = true, slices.Contains(columns, "iceberg_type")
	return nil
}

func (s *Catalog) failed(err error) error {
	return fmt.Errorf("catalog %s: %w", s.where, markFull(err))
}

// column runs a query of one text column.
func (s *Catalog) column(ctx context.Context, query string, args ...any) ([]string, error) {
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, s.failed(err)
	}
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value sql.NullString
		if err := rows.Scan(&value); err != nil {
			return nil, s.failed(err)
		}
		if value.Valid {
			values = append(values, value.String)
		}
	}
	if err := rows.Err(); err != nil {
		return nil, s.failed(err)
	}
	return values, nil
}

// change runs a statement about one table, whose name is its first three arguments, and reports whether a row changed.
func (s *Catalog) change(ctx context.Context, statement string, id driver.Name, args ...any) (bool, error) {
	if err := s.settleIn(ctx); err != nil {
		refused, ok := errors.AsType[*driver.Refusal](classify(err))
		return false, &driver.Refusal{Cause: err, Certain: true, Passing: ok && refused.Passing}
	}
	result, err := s.db.ExecContext(ctx, statement, append([]any{s.name, id.Namespace, id.Table}, args...)...)
	if err != nil {
		return false, classify(s.failed(err))
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (s *Catalog) Get(ctx context.Context, id driver.Name) (string, error) {
	onlyTables, err := s.ready(ctx, false)
	if errors.Is(err, errs.ErrNotFound) {
		return "", fmt.Errorf("table %s does not exist: %w", id, err)
	} else if err != nil {
		return "", err
	}
	files, err := s.column(ctx, "SELECT metadata_location FROM iceberg_tables WHERE"+byName+onlyTables, s.name, id.Namespace, id.Table)
	if err != nil {
		return "", err
	}
	if len(files) == 0 {
		return "", s.missing(ctx, id)
	}
	return files[0], nil
}

// missing returns the error for a table that this catalog lacks. The error names the other catalogs in the database
// that have the table, since a wrong catalog name looks like a missing table.
func (s *Catalog) missing(ctx context.Context, id driver.Name) error {
	others, err := s.column(ctx, "SELECT catalog_name FROM iceberg_tables WHERE catalog_name <> $1 AND table_namespace = $2 AND table_name = $3 ORDER BY 1",
		s.name, id.Namespace, id.Table)
	if err != nil || len(others) == 0 {
		return id.Missing(s.where)
	}
	return errs.Errorf("%w under the catalog name %q, but it does under %q: use that name ({Options.Catalog})",
		id.Missing(s.where), s.name, strings.Join(others, `", "`))
}

func (s *Catalog) EnsureNamespace(ctx context.Context, namespace string) error {
	if _, err := s.ready(ctx, true); err != nil {
		return err
	}
	if err := s.settleIn(ctx); err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
		VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING`, s.name, namespace)
	if err != nil {
		return s.failed(err)
	}
	return nil
}

func (s *Catalog) Locate(ctx context.Context, id driver.Name, warehouse string) (string, error) {
	var dirs []string
	_, err := s.ready(ctx, false)
	if err == nil {
		dirs, err = s.column(ctx, "SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'",
			s.name, id.Namespace)
	} else if errors.Is(err, errs.ErrNotFound) {
		err = nil
	}
	// In a copy that has not been relocated, a namespace's location may name the old place.
	if len(dirs) > 0 && s.file != "" && store.Scheme(store.PlainPath(dirs[0])) == "" && !s.Contains(store.Join(dirs[0], "x")) {
		var moves []Move
		moves, err = s.moves(ctx)
		for _, move := range moves {
			dirs[0] = move.Apply(dirs[0])
		}
	}
	switch {
	case len(dirs) > 0:
		return store.Join(dirs[0], driver.DirectoryName(id.Table)), err
	case err != nil || warehouse == "":
		return "", err
	}
	return store.Join(warehouse, driver.DirectoryName(id.Namespace), driver.DirectoryName(id.Table)), nil
}

func (s *Catalog) Insert(ctx context.Context, t *driver.Version) error {
	onlyTables, err := s.ready(ctx, true)
	if err != nil {
		return &driver.Refusal{Cause: err, Certain: true}
	}
	columns, values := "catalog_name, table_namespace, table_name, metadata_location", "$1, $2, $3, $4"
	if onlyTables != "" {
		columns, values = columns+", iceberg_type", values+", 'TABLE'"
	}
	inserted, err := s.change(ctx, "INSERT INTO iceberg_tables ("+columns+") VALUES ("+values+") ON CONFLICT DO NOTHING", t.ID, t.MetadataFile)
	if err == nil && !inserted {
		return &driver.Refusal{Cause: driver.Taken(t.ID.String()), Certain: true}
	}
	return err
}

func (s *Catalog) Swap(ctx context.Context, base string, next *driver.Version) error {
	swapped, err := s.change(ctx, "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = metadata_location WHERE"+
		byName+" AND metadata_location = $5", next.ID, next.MetadataFile, base)
	if err == nil && !swapped {
		return driver.ErrRaced
	}
	return err
}

func (s *Catalog) List(ctx context.Context, _ string) ([]string, error) {
	onlyTables, err := s.ready(ctx, false)
	if err != nil {
		return nil, err
	}
	return s.column(ctx, "SELECT table_namespace || '.' || table_name FROM iceberg_tables WHERE catalog_name = $1"+onlyTables, s.name)
}

func (s *Catalog) Drop(ctx context.Context, id driver.Name) error {
	onlyTables, err := s.ready(ctx, false)
	if err != nil {
		return err
	}
	dropped, err := s.change(ctx, "DELETE FROM iceberg_tables WHERE"+byName+onlyTables, id)
	if err == nil && !dropped {
		return s.missing(ctx, id)
	}
	return err
}

func (s *Catalog) Move(ctx context.Context, from, to driver.Name) error {
	onlyTables, err := s.ready(ctx, false)
	if err != nil {
		return &driver.Refusal{Cause: err, Certain: true}
	}
	// If the new name is taken between the test and the change, the primary key refuses it.
	moved, err := s.change(ctx, "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE"+byName+onlyTables+
		" AND NOT EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $6 AND table_name = $7)",
		from, to.Namespace, to.Table, to.Namespace, to.Table)
	if err != nil || moved {
		return err
	}
	_, err = s.Get(ctx, from)
	return &driver.Refusal{Cause: cmp.Or(err, driver.Taken(to.String())), Certain: true}
}

// Row is a table or view of any catalog in the database.
type Row struct {
	Catalog      string
	ID           driver.Name
	MetadataFile string
	// Label names the row in messages. No two rows have the same label.
	Label string
}

// Others returns the row of every table but one, of any catalog in this database.
func (s *Catalog) Others(ctx context.Context, id driver.Name) ([]Row, error) {
	if _, err := s.ready(ctx, false); err != nil {
		return nil, err
	}
	return s.others(ctx, id)
}

// others is Others once the layout is known to exist. It takes no lock.
func (s *Catalog) others(ctx context.Context, id driver.Name) (rows []Row, err error) {
	const separator, then = "\n", " || CAST($4 AS TEXT) || " // Names cannot hold the separator.
	lines, err := s.column(ctx, "SELECT catalog_name"+then+"table_namespace"+then+"table_name"+then+"metadata_location "+
		"FROM iceberg_tables WHERE NOT ("+byName+") ORDER BY 1", s.name, id.Namespace, id.Table, separator)
	taken := map[string]bool{}
	for _, line := range lines {
		parts := strings.SplitN(line, separator, 4)
		row := Row{Catalog: parts[0], ID: driver.Name{Namespace: parts[1], Table: parts[2]}, MetadataFile: parts[3]}
		row.Label = row.ID.String()
		// Other engines allow dots in a table's name, so even two rows of one catalog can read alike.
		for foreign := s.name != "" && row.Catalog != s.name; foreign || taken[row.Label]; foreign = false {
			row.Label += " (catalog " + row.Catalog + ")"
		}
		taken[row.Label], rows = true, append(rows, row)
	}
	return rows, err
}

// MetadataFiles returns the metadata files of some rows by their labels.
func MetadataFiles(rows []Row) map[string]string {
	files := make(map[string]string, len(rows))
	for _, row := range rows {
		files[row.Label] = row.MetadataFile
	}
	return files
}

// Sibling returns a catalog of the same database. It shares the connections of s, and must not be closed.
func (s *Catalog) Sibling(name string) *Catalog {
	if name == s.name {
		return s
	}
	return &Catalog{database: s.database, name: name}
}

func (s *Catalog) Close() error { return s.db.Close() }

// Identity tells this catalog from others that may hold the same table.
func (s *Catalog) Identity() string {
	if s.file != "" {
		return store.FileNamer{}.Name(s.file) + " " + s.name
	}
	return s.where + " " + s.name
}
