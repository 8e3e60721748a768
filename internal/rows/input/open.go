package input

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Opener opens what users name as sources. Its Config needs no Budget, since each method is given one.
type Opener struct {
	source.Config
	Catalog  *catalog.Catalog
	Progress Progress
}

// Table returns the table that a source names, or nil if it names plain files.
func (o Opener) Table(ctx context.Context, name string) (*catalog.Table, error) {
	if table, explicit := strings.CutPrefix(name, "table:"); explicit {
		return o.Catalog.Load(ctx, table)
	}
	if strings.HasSuffix(name, ".metadata.json") || strings.HasSuffix(name, ".metadata.json.gz") {
		return o.Catalog.OpenFile(ctx, name)
	}
	if name == "-" || store.Scheme(name) != "" || strings.HasPrefix(name, ".") || strings.ContainsAny(name, "/*?[") {
		return nil, nil
	}
	_, statErr := os.Stat(name)
	t, err := o.Catalog.Load(ctx, name)
	switch onDisk := statErr == nil; {
	case onDisk && err == nil:
		return nil, errs.Invalid("%s is both a file and a table: write ./%[1]s or table:%[1]s", name)
	case onDisk && (errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrInvalidInput)):
		return nil, nil
	case errors.Is(err, errs.ErrNotFound):
		return nil, errs.Mark(errs.ErrNotFound, "there is no file or directory %s, and %w", name, err)
	}
	return t, err
}

// Files opens plain files, which are read within b. nanoseconds lets inferred timestamps keep that precision. The
// caller closes the source.
func (o Opener) Files(ctx context.Context, b *budget.Budget, nanoseconds bool, names ...string) (*source.Source, error) {
	o.Budget, o.Nanoseconds = b, nanoseconds
	return source.Open(ctx, o.Config, names...)
}

// Rows reads some columns of a table, or all, within b. They are renamed and left out as the options say.
func (o Opener) Rows(ctx context.Context, b *budget.Budget, t *catalog.Table, columns ...string) (*arrow.Schema, scan.Batches, error) {
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return nil, nil, err
	}
	q, err := at.Bind(scan.Selection{Select: columns}, nil)
	if err != nil {
		return nil, nil, err
	}
	sc, err := schema.ExportSchema(q.Output)
	if err != nil {
		return nil, nil, err
	}
	return o.RenameBatches(sc, scan.NewReader(at.Store, b).All(ctx, at, q, o.Progress.Scanning(at, q)))
}

// Scanning returns the progress function for a scan. Planning goes on while rows are read, so the total is known only
// for a scan without a filter.
func (p Progress) Scanning(t *scan.Table, q *scan.Query) scan.Progress {
	total := int64(-1)
	if snapshot := t.Snapshot; snapshot != nil && q.Filter == nil {
		if n, err := strconv.ParseInt(snapshot.Summary.Get("total-files-size"), 10, 64); err == nil {
			total = n
		}
	}
	return func(done int64) { p("reading", done, total) }
}

// Reading returns the progress function for one pass over plain files, which takes the bytes read since its last call.
func (p Progress) Reading(src *source.Source) func(bytes int64) {
	done, total := int64(0), src.Size()
	return func(bytes int64) {
		done += bytes
		p("reading", done, total)
	}
}

// Opened is an Input together with what it reads from. Either Table or Source is set.
type Opened struct {
	Input
	Table  *catalog.Table
	Source *source.Source
	// Budget is the part that reading takes.
	Budget *budget.Budget
}

// Open opens any plain files, or one table, as the input for a table of some format version. The caller closes it.
func (o Opener) Open(ctx context.Context, b *budget.Budget, formatVersion int, names ...string) (Opened, error) {
	if len(names) == 0 {
		return Opened{}, errs.Invalid("there is no source to read")
	}
	for _, name := range names {
		switch t, err := o.Table(ctx, name); {
		case err != nil:
			return Opened{}, err
		case t != nil && len(names) > 1:
			return Opened{}, errs.Invalid("%s is a table, and so must be the only source", name)
		case t != nil:
			reading := b.Split(b.Limit() / 2) // Decoding holds a page of every column.
			sc, batches, err := o.Rows(ctx, reading, t)
			if err != nil {
				reading.Close()
			}
			return Opened{Input: Batches(sc, batches, max(formatVersion, t.Metadata.Version())), Table: t, Budget: reading}, err
		}
	}
	reading := b.Split(b.Limit() / 4)
	src, err := o.Files(ctx, reading, formatVersion >= 3, names...)
	if err != nil {
		reading.Close()
	}
	return Opened{Input: Files(src, o.Progress), Source: src, Budget: reading}, err
}

// Close frees the input's memory, and what was kept of streams.
func (in Opened) Close() {
	in.Budget.Close()
	if in.Source != nil {
		in.Source.Close()
	}
}
