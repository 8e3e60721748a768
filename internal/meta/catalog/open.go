package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/catalog/glue"
	"github.com/nilas-io/nilas/internal/meta/catalog/rest"
	"github.com/nilas-io/nilas/internal/meta/catalog/sql"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/router"
)

// Config selects a catalog. At most one of Warehouse and Name is set.
type Config struct {
	// Warehouse is the directory of the embedded catalog. The default is ./warehouse.
	Warehouse string
	// Name is a catalog in .pyiceberg.yaml or in PYICEBERG_CATALOG__ variables.
	Name string
	// Settings win over the configuration file and over what the catalog says about a table's storage.
	Settings map[string]string
	// NewStore opens storage. The default is router.New.
	NewStore func(store.Config) store.Store
	// Budget, if set, refuses a table whose metadata is too large for it.
	Budget *budget.Budget
}

type metastoreKey struct{}

// With returns a context under which Open ignores all settings and opens m. Through that context, code that calls the
// public API can supply a catalog and a store of its own.
func With(ctx context.Context, m driver.Metastore) context.Context {
	return context.WithValue(ctx, metastoreKey{}, m)
}

// Open reads the configuration, and asks a REST catalog's server for its part of it. Open does not create the embedded
// catalog: its first table does.
func Open(ctx context.Context, cfg Config) (*Catalog, error) {
	if m, ok := ctx.Value(metastoreKey{}).(driver.Metastore); ok {
		m.Budget = cfg.Budget
		return &Catalog{backend: &m, store: m.Store, budget: cfg.Budget}, nil
	}
	if cfg.NewStore == nil {
		cfg.NewStore = router.New
	}
	settings, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	c := &Catalog{store: cfg.NewStore(store.Config{Props: settings, Overrides: cfg.Settings}), budget: cfg.Budget, settings: settings}
	if c.backend, err = openBackend(ctx, cfg, settings, c.store); err != nil {
		return nil, fmt.Errorf("catalog %s: %w", cmp.Or(cfg.Name, driver.Default), err)
	}
	return c, nil
}

// resolve returns all settings of the chosen catalog.
func (cfg Config) resolve() (iceberg.Properties, error) {
	if cfg.Name != "" {
		if cfg.Warehouse != "" {
			return nil, errs.Invalid("choose either a warehouse directory ({Options.Warehouse}) or a named catalog ({Options.Catalog}), not both")
		}
		return namedSettings(cfg.Name, cfg.Settings)
	}
	dir, local := store.LocalPath(cmp.Or(cfg.Warehouse, "warehouse"))
	if !local {
		return nil, errs.Invalid("the warehouse %[1]s is not a local directory: the embedded catalog is a local file; to keep tables there, use {Options.Config} warehouse=%[1]s",
			cfg.Warehouse)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	settings := iceberg.Properties{"uri": sql.SQLitePrefix + filepath.Join(dir, sql.EmbeddedFile), "warehouse": dir}
	maps.Copy(settings, cfg.Settings)
	return settings, nil
}

func openBackend(ctx context.Context, cfg Config, settings iceberg.Properties, s store.Store) (driver.Catalog, error) {
	uri := settings["uri"]
	switch kind := strings.ToLower(cmp.Or(settings["type"], kindOf(uri))); kind {
	case "sql":
		db, err := sql.Open(cmp.Or(cfg.Name, driver.Default), uri)
		return &driver.Metastore{Pointers: db, Store: s, Warehouse: settings["warehouse"], Budget: cfg.Budget}, err
	case "glue":
		g, err := glue.Open(ctx, settings)
		return &driver.Metastore{Pointers: g, Store: s, Warehouse: settings["warehouse"], Budget: cfg.Budget}, err
	case "rest":
		// The error is dropped: if publishing fails, the renewal of credentials that needed it fails too, and says so.
		publish := func(ctx context.Context, staged *driver.Version) { _, _ = newTable(staged).publish(ctx) }
		return rest.Open(ctx, settings, rest.Config{Overrides: cfg.Settings, NewStore: cfg.NewStore, Budget: cfg.Budget, Publish: publish})
	case "":
		return nil, errs.Invalid("set its type to rest, sql or glue, or its uri to one that starts with http, sqlite or postgresql")
	default:
		return nil, errs.Unsupported("catalogs of type %q are not supported: use rest, sql or glue", kind)
	}
}

func kindOf(uri string) string {
	for prefix, kind := range map[string]string{"http": "rest", "sqlite": "sql", "postgres": "sql", "thrift": "hive"} {
		if strings.HasPrefix(uri, prefix) {
			return kind
		}
	}
	return ""
}
