// Package catalog finds tables by name and swaps their metadata, in the embedded SQLite catalog or in a
// SQL, REST or Glue catalog configured as PyIceberg configures it.
//
// The packages sql, rest and glue talk to the catalogs, behind the interface in driver. This package holds what is the
// same for all of them: finding out whether a commit landed, and deciding which files a table may delete. A commit is
// reported as failed only if it has not been applied and never will be. Any doubt gives errs.ErrCommitUnknown.
//
// The catalog clients of iceberg-go are not used: they reach storage through a process-wide registry, percent-encode
// locations, and do not tell a refused commit from a lost reply.
package catalog

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Catalog is an open catalog. It is safe for concurrent use.
type Catalog struct {
	// settings are those of the configuration file, the environment and the caller.
	settings map[string]string
	backend  driver.Catalog
	store    store.Store
	budget   *budget.Budget
}

// Store reaches files with the catalog's own settings. A table's files go through Table.Store.
func (c *Catalog) Store() store.Store { return c.store }

// Close releases the catalog's connections.
func (c *Catalog) Close() error { return c.backend.Close() }

// Load returns the current version of a table. A missing one is an error that matches errs.ErrNotFound.
func (c *Catalog) Load(ctx context.Context, name string) (*Table, error) {
	id, err := driver.ParseName(name)
	if err != nil {
		return nil, err
	}
	return load(ctx, c.backend, id)
}

// OpenFile opens the table that a metadata file describes, read-only.
func (c *Catalog) OpenFile(ctx context.Context, metadataFile string) (*Table, error) {
	meta, err := metadata.Read(ctx, c.store, metadataFile, c.budget)
	if err != nil {
		return nil, err
	}
	return &Table{Name: metadataFile, MetadataFile: metadataFile, Metadata: meta, Store: c.store}, nil
}

// Definition describes a new table. The catalog assigns field ids afresh: read them from the created table.
type Definition struct {
	Schema     *iceberg.Schema
	Spec       iceberg.PartitionSpec
	Order      schema.SortOrder
	Properties iceberg.Properties
	// FormatVersion 0 means 2.
	FormatVersion int
}

// Metadata returns the metadata that a table of this definition starts with.
func (d Definition) Metadata(location string) (*metadata.Table, error) {
	properties := iceberg.Properties{props.DeleteOldMetadataKey: "true"}
	maps.Copy(properties, d.Properties)
	if d.FormatVersion != 0 {
		properties[metadata.VersionKey] = strconv.Itoa(d.FormatVersion)
	}
	meta, err := metadata.New(d.Schema, d.Spec, d.Order, location, properties)
	if err != nil {
		return nil, errs.Invalid("invalid table definition: %w", err)
	}
	return meta, nil
}

// Create creates an empty table, and its namespace if need be. A name that is taken gives errs.ErrExists.
func (c *Catalog) Create(ctx context.Context, name string, def Definition) (*Table, error) {
	staged, err := c.Stage(ctx, name, def)
	if err != nil {
		return nil, err
	}
	return c.Publish(ctx, staged)
}

// Stage returns a new table that files can be written for. The table exists only after Publish or its first Commit.
// Those two give errs.ErrExists if the name has been taken meanwhile, and with a REST catalog Stage itself may give
// that error. A REST catalog creates the table earlier if it cannot stage tables, or if vended credentials have to be
// renewed.
func (c *Catalog) Stage(ctx context.Context, name string, def Definition) (*Table, error) {
	id, err := driver.ParseName(name)
	if err != nil {
		return nil, err
	}
	staged, err := c.stageApart(ctx, id, def)
	if err != nil {
		return nil, err
	}
	return staged, staged.checkWritePaths(ctx, staged.Metadata)
}

// Publish creates a staged table. A name that is taken gives errs.ErrExists.
func (c *Catalog) Publish(ctx context.Context, staged *Table) (*Table, error) {
	if staged.MetadataFile != "" {
		return staged, nil
	}
	return staged.publish(ctx)
}

func (t *Table) publish(ctx context.Context) (*Table, error) {
	if m, ok := t.backend.(*driver.Metastore); ok {
		return t.successor(m.Publish(ctx, t.version()))
	}
	// A REST catalog may have created the table already. Otherwise its first commit does.
	if current, err := t.Refresh(ctx); err != nil || current.MetadataFile != "" {
		return current, err
	}
	return t.Commit(ctx, nil)
}

// Register gives a name to the table that a metadata file describes. It copies nothing.
func (c *Catalog) Register(ctx context.Context, name, metadataFile string) (*Table, error) {
	id, err := driver.ParseName(name)
	if err != nil {
		return nil, err
	}
	if metadataFile, err = store.Absolute(metadataFile); err != nil {
		return nil, err
	}
	return tableOf(c.backend.Register(ctx, id, metadataFile))
}

// List returns the sorted names of the tables in a namespace and below it, or with "" of all tables.
func (c *Catalog) List(ctx context.Context, namespace string) ([]string, error) {
	names, err := c.backend.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return namespace != "" && !strings.HasPrefix(name, namespace+".")
	})
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Drop removes a table's name from the catalog. It deletes no file.
func (c *Catalog) Drop(ctx context.Context, name string) error {
	id, err := driver.ParseName(name)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := driver.Detach(ctx)
	defer cancel()
	return c.backend.Drop(ctx, id)
}

// FullName checks a table's name and puts a bare one in the default namespace.
func FullName(name string) (string, error) {
	id, err := driver.ParseName(name)
	if err != nil {
		return "", err
	}
	return id.String(), nil
}
