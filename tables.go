package nilas

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/relocate"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/schema"
)

// Definition describes a table, in the same words as the command's flags.
type Definition struct {
	// Schema lists columns: "id long not null, ts timestamptz, tags list<string>". Where the columns come
	// from an input, it may name only some.
	Schema string `json:"schema"`
	// PartitionBy lists columns and transforms: "day(ts), bucket(16, id), region".
	PartitionBy string `json:"partition_by"`
	// SortBy lists sort keys: "service, ts desc nulls last". The default is Key, unless ClusterBy is set.
	SortBy string `json:"sort_by"`
	// ClusterBy lists the columns that compaction clusters rows by, so that a lookup by any of them opens few files:
	// "customer, product". It takes the place of SortBy, and is stored as the property nilas.cluster-by.
	ClusterBy string `json:"cluster_by"`
	// Key lists the columns that identify a row. They become required.
	Key string `json:"key"`
	// MaxRowsPerFile sets both row-cap properties, that of ingest and that of compaction.
	MaxRowsPerFile int64 `json:"-"`
	// FormatVersion is 2, the default, or 3.
	FormatVersion int `json:"format_version"`
	// Properties are Iceberg's table properties and Nilas's own.
	Properties map[string]string `json:"properties"`
}

// CreateOptions describe a new table. Schema, Like or both must be set.
type CreateOptions struct {
	Definition
	// Like is a source, as for Ingest, whose columns the table takes. From a table it also takes the
	// partitioning, sort order or clustering, and key, unless the definition has its own.
	Like  string
	Input InputOptions
	// DryRun checks the definition and returns a table that can only be looked at.
	DryRun bool
}

// CreateTable creates an empty table, and its namespace if need be. If the table exists and agrees with the
// definition, it is returned and the report says that there was nothing to do. If it disagrees, the error
// matches ErrInvalidInput.
func (c *Catalog) CreateTable(ctx context.Context, name string, opts CreateOptions) (*Table, Report, error) {
	name, err := catalog.FullName(name)
	if err != nil {
		return nil, Report{}, err
	}
	ctx, call := c.begin(ctx, name)
	version, created, err := ingest.Create(ctx, call.opener(opts.Input), call.budget, name, ingest.Definition(opts.Definition), opts.Like, opts.DryRun)
	if err != nil {
		return nil, Report{}, err
	}
	rep := call.report()
	if rep.DryRun = opts.DryRun; !created {
		rep.NothingToDo = "it exists already and agrees with the definition"
	} else {
		schema.WarnOfNewTypes(version.Schema(), nil, c.warn)
	}
	return c.table(version), rep, nil
}

// Definition returns the table's current definition.
func (t *Table) Definition() Definition { return Definition(ingest.Describe(t.current())) }

// RegisterOptions adjust Register.
type RegisterOptions struct {
	// DryRun checks the name and reads the metadata, and changes nothing.
	DryRun bool
}

// Register adds an existing table to the catalog by the location of its newest metadata file. It copies nothing, so
// no other catalog should go on writing the same table. A name that is taken is ErrInvalidInput.
func (c *Catalog) Register(ctx context.Context, name, metadataFile string, opts RegisterOptions) (Report, error) {
	name, err := catalog.FullName(name)
	if err != nil {
		return Report{}, err
	}
	ctx, call := c.begin(ctx, name)
	if !opts.DryRun {
		_, err = c.inner.Register(ctx, name, metadataFile)
	} else if _, err = c.inner.Load(ctx, name); err == nil {
		err = driver.Taken(name)
	} else if errors.Is(err, ErrNotFound) {
		_, err = c.inner.OpenFile(ctx, metadataFile)
	}
	if errors.Is(err, errs.ErrExists) {
		err = errs.Invalid("%w", err)
	}
	return call.committed(nil, opts.DryRun), err
}

// RenameOptions adjust Rename.
type RenameOptions struct {
	// DryRun checks both names, and changes nothing.
	DryRun bool
}

// RenameReport says what Rename did. Table is the new name.
type RenameReport struct {
	Report
	// From is the old name.
	From string `json:"from"`
}

// Rename gives a table another name, and creates the namespace of that name if need be. A name that is taken is
// ErrInvalidInput. No file is moved, and a new table under the old name gets another directory.
//
// A Table that was loaded under the old name can no longer be refreshed or changed: load it again.
func (c *Catalog) Rename(ctx context.Context, name, newName string, opts RenameOptions) (RenameReport, error) {
	name, err := catalog.FullName(name)
	if err == nil {
		newName, err = catalog.FullName(newName)
	}
	if err != nil {
		return RenameReport{}, err
	}
	ctx, call := c.begin(ctx, newName)
	if err := c.inner.Rename(ctx, name, newName, opts.DryRun); errors.Is(err, errs.ErrExists) {
		return RenameReport{}, errs.Invalid("%w", err)
	} else if err != nil {
		return RenameReport{}, err
	}
	return RenameReport{call.committed(nil, opts.DryRun), name}, nil
}

// RelocateOptions adjust Relocate.
type RelocateOptions struct {
	DryRun bool
}

// RelocateReport says what Relocate did to a table.
type RelocateReport struct {
	Report
	// From and To are the old and the new directory. They are empty if there was nothing to do.
	From string `json:"from"`
	To   string `json:"to"`
	// FilesRewritten counts the metadata and delete files that were written again. No data file is.
	FilesRewritten int64 `json:"files_rewritten"`
	// FilesOutside counts the data and delete files that were not copied or moved, and are still read where they were.
	FilesOutside int64 `json:"files_outside"`
	// PropertiesRemoved names the properties, such as write.data.path, that led to a directory of the original.
	PropertiesRemoved []string `json:"properties_removed"`
}

// Relocate makes a table of a copied or moved warehouse name its files where they now are, in all of its snapshots.
// Until then the table cannot be loaded. Relocate changes nothing in the old place, and after a failure or a crash a
// second call finishes it.
func (c *Catalog) Relocate(ctx context.Context, name string, opts RelocateOptions) (RelocateReport, error) {
	name, err := catalog.FullName(name)
	if err != nil {
		return RelocateReport{}, err
	}
	ctx, call := c.begin(ctx, name)
	t, err := c.inner.Load(ctx, name)
	if err == nil {
		rep := RelocateReport{Report: call.committed(nil, opts.DryRun), PropertiesRemoved: []string{}}
		if rep.NothingToDo = "it names its files where they are"; t.Writable() != nil {
			rep.NothingToDo += ", but it can only be read: " + t.Writable().Error()
		}
		return rep, nil
	}
	displaced, ok := errors.AsType[*catalog.Displaced](err)
	if !ok {
		return RelocateReport{}, err
	}
	job := relocate.Job{Table: displaced, DryRun: opts.DryRun, Budget: call.budget}
	res, err := job.Run(ctx)
	if err != nil {
		return RelocateReport{}, err
	}
	return RelocateReport{
		Report: call.committed(nil, opts.DryRun), From: displaced.From, To: displaced.To,
		FilesRewritten: res.Rewritten, FilesOutside: res.Outside, PropertiesRemoved: append([]string{}, res.Unset...),
	}, nil
}

// DropOptions adjust Drop.
type DropOptions struct {
	// Purge also deletes the files that the table's metadata refers to, except those outside its own locations.
	// If any of that metadata is unreadable, nothing is dropped or deleted.
	Purge  bool
	DryRun bool
}

// DropReport says what Drop did. FilesRemoved counts purged files of all kinds.
type DropReport struct {
	Report
	// Dropped is true once the name is gone, also if the purge is then only partly done.
	Dropped bool `json:"dropped"`
	// MetadataFile registers the table again, unless it was purged. It is empty if the table could not be loaded.
	MetadataFile string `json:"metadata_file"`
	// BytesRemoved is the size of the purged data and delete files.
	BytesRemoved int64 `json:"bytes_removed"`
	// FilesOutside counts the files that a purge left because they lie outside the table's locations.
	FilesOutside int64 `json:"files_outside"`
	// PurgedByCatalog is true if the catalog was asked to delete the files, as S3 Tables and catalogs that sign requests
	// have to be. The files are then not counted.
	PurgedByCatalog bool `json:"purged_by_catalog,omitempty"`
}

// Drop removes a table from the catalog.
func (c *Catalog) Drop(ctx context.Context, name string, opts DropOptions) (DropReport, error) {
	name, err := catalog.FullName(name)
	if err != nil {
		return DropReport{}, err
	}
	ctx, call := c.begin(ctx, name)
	d, err := cleanup.Drop(ctx, c.inner, name, call.budget, opts.Purge, opts.DryRun)
	rep := DropReport{Dropped: d.Done, MetadataFile: d.MetadataFile, BytesRemoved: d.Bytes, FilesOutside: d.Foreign, PurgedByCatalog: d.ByCatalog}
	if err == nil {
		rep.Report = call.committed(nil, opts.DryRun)
		rep.FilesRemoved = d.Files
	}
	return rep, err
}
