package export

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// origin is where the rows come from: a table, or plain files.
type origin interface {
	bind(ctx context.Context) (*scan.Query, error)
	// doubt marks an error about the columns with source.ErrRetry if their types were guessed from a sample. survey
	// then reads the whole source, so that the next attempt knows them.
	doubt(err error) error
	survey(ctx context.Context) error
	// checkApart refuses a target that overlaps the origin.
	checkApart(ctx context.Context, t *target) error
	// wholeFiles returns nil unless the result is all the rows of some Parquet files, each of one partition.
	wholeFiles(ctx context.Context, q *scan.Query, l *layout) (*wholeFiles, error)
	batches(ctx context.Context, q *scan.Query) scan.Batches
	// close frees the memory for reading. It may be called again.
	close()
}

func (j *Job) open(ctx context.Context) (origin, error) {
	zone, err := schema.Zone(j.Opener.Timezone)
	if err != nil {
		return nil, err
	}
	t, err := j.Opener.Table(ctx, j.Source)
	switch {
	case err != nil:
		return nil, err
	case t != nil && (len(j.Opener.Rename) > 0 || len(j.Opener.Ignore) > 0):
		return nil, errs.Invalid("{InputOptions.Rename} and {InputOptions.Ignore} do not apply to a table; choose its columns with {ExportDirOptions.Select}")
	case t != nil:
		j.Budget = t.Metadata.Beside(j.Budget)
		at, err := scan.At(t, j.Version)
		return &tableOrigin{j, zone, j.Budget.Split(j.Budget.Limit() / 3), at}, err
	case j.Version != scan.Version{}:
		return nil, errs.Invalid("%s is not a table, so it has no snapshots, branches or tags", j.Source)
	}
	opener, reading := j.Opener, j.Budget.Split(j.Budget.Limit()/4)
	opener.Where, opener.Showing = j.Selection.Where, true
	src, err := opener.Files(ctx, reading, true, j.Source)
	return &fileOrigin{Job: j, zone: zone, reading: reading, src: src}, err
}

type tableOrigin struct {
	*Job
	zone    *time.Location
	reading *budget.Budget
	table   *scan.Table
}

func (o *tableOrigin) bind(context.Context) (*scan.Query, error) {
	return o.table.Bind(o.Selection, o.zone)
}

func (*tableOrigin) doubt(err error) error        { return err }
func (*tableOrigin) survey(context.Context) error { return nil }
func (o *tableOrigin) close()                     { o.reading.Close() }

func (o *tableOrigin) batches(ctx context.Context, q *scan.Query) scan.Batches {
	return scan.NewReader(o.table.Store, o.reading).All(ctx, o.table, q, o.Opener.Progress.Scanning(o.table, q))
}

// checkApart looks at each file too, since a table may have adopted files anywhere.
func (o *tableOrigin) checkApart(ctx context.Context, t *target) error {
	if o.table.Owner()(t.root + "x") {
		return t.insideSource()
	}
	// A filter may spare the export most manifests, so they are read only if the directory has anything in it.
	for _, err := range t.store.List(ctx, t.root, false) {
		if err != nil {
			return err
		}
		return o.checkFiles(ctx, t)
	}
	return nil
}

// checkFiles refuses a target that holds a file of the exported snapshot, or of the current one.
func (o *tableOrigin) checkFiles(ctx context.Context, t *target) error {
	current, err := scan.At(o.table.Table, scan.Version{})
	if err != nil {
		return err
	}
	for _, at := range slices.CompactFunc([]*scan.Table{o.table, current}, func(a, b *scan.Table) bool { return a.Snapshot == b.Snapshot }) {
		if err := seq.Each(at.Plan(ctx, nil, nil), func(task scan.Task) error { return t.checkOutside(task.File.Path) }); err != nil {
			return err
		}
	}
	return nil
}

var errNotWhole = errors.New("some file is not exported whole")

func (o *tableOrigin) wholeFiles(ctx context.Context, q *scan.Query, l *layout) (*wholeFiles, error) {
	mapping, err := props.NameMapping(o.table.Metadata.Properties())
	if err != nil || !l.takesColumnsOf(o.table.Columns) {
		return nil, err
	}
	whole, specs := &wholeFiles{store: o.table.Store, byKey: map[string]*group{}}, o.table.Metadata.PartitionSpecs()
	err = seq.Each(o.table.Plan(ctx, q.Filter, nil), func(task scan.Task) error {
		f := &task.File
		if task.Match != filter.All || len(task.Deletes) > 0 || f.Format != iceberg.ParquetFile {
			return errNotWhole
		}
		// Planning has looked the spec up already.
		spec := specs[slices.IndexFunc(specs, func(s iceberg.PartitionSpec) bool { return s.ID() == f.SpecID })]
		file := &merge.File{Path: f.Path, Size: f.Size, Rows: f.Rows, Mapping: mapping, Retyped: o.table.Retyped, Constants: o.table.Constants(f)}
		partition, known := l.partitionOf(file.Constants, spec, f.Partition)
		if !known {
			return errNotWhole
		}
		whole.add(partition, file)
		return nil
	})
	if errors.Is(err, errNotWhole) {
		return nil, nil
	}
	return whole, err
}

type fileOrigin struct {
	*Job
	zone     *time.Location
	reading  *budget.Budget
	src      *source.Source
	surveyed bool
	// columns are all of the source's, as bind found them.
	columns *iceberg.Schema
}

func (o *fileOrigin) bind(ctx context.Context) (q *scan.Query, err error) {
	if o.columns, err = o.src.Infer(ctx, nil); err == nil {
		q, err = scan.Bind(o.columns, o.Selection, o.zone)
	}
	return q, o.doubt(err)
}

func (o *fileOrigin) doubt(err error) error {
	if err == nil || o.surveyed {
		return err
	}
	return errs.Mark(source.ErrRetry, "%w", err)
}

func (o *fileOrigin) survey(ctx context.Context) error {
	o.surveyed = true
	return o.src.Survey(ctx)
}

func (o *fileOrigin) close() {
	if o.src != nil {
		o.src.Close()
	}
	o.src = nil
	o.reading.Close()
}

func (o *fileOrigin) batches(ctx context.Context, q *scan.Query) scan.Batches {
	return q.Refine(o.src.Read(ctx, source.ReadOptions{Schema: o.columns, Columns: q.Columns(), Progress: o.Opener.Progress.Reading(o.src)}))
}

func (o *fileOrigin) checkApart(_ context.Context, t *target) error {
	roots := o.src.Roots()
	for _, root := range roots {
		dir := t.namer.Dir(root.Dir)
		if within(dir, t.resolved) {
			return t.holdsSource(root.Dir)
		}
		name := strings.TrimPrefix(t.resolved, dir) + strings.Repeat("k=v/", t.spec.NumFields()) + "part-0." + t.Format
		if within(t.resolved, dir) && root.Takes(name) {
			return t.insideSource()
		}
	}
	var last string
	for _, f := range o.src.List() {
		if f.Size == 0 { // It may be a stream, and has no rows to lose otherwise.
			continue
		}
		if err := t.checkOutside(f.Path); err != nil {
			return err
		}
		// A link in a directory makes another one part of the source.
		if dir, _ := path.Split(t.namer.Name(f.Path)); dir != last && slices.ContainsFunc(roots, source.Root.Whole) {
			if last = dir; within(t.resolved, dir) {
				return t.insideSource()
			}
		}
	}
	return nil
}

func (o *fileOrigin) wholeFiles(ctx context.Context, q *scan.Query, l *layout) (*wholeFiles, error) {
	// A sample's columns are enough to tell that the rows have to be dealt out, which saves reading every footer.
	keys := map[int]schema.Value{}
	for _, f := range o.src.List() {
		for _, key := range f.Keys {
			if field, ok := o.columns.FindFieldByName(key); ok {
				keys[field.ID] = nil
			}
		}
	}
	isColumn := func(id int) bool { _, isKey := keys[id]; return !isKey }
	if _, known := l.partitionOf(keys, iceberg.PartitionSpec{}, nil); !known || slices.ContainsFunc(q.Filter.IDs(), isColumn) || !l.takesColumnsOf(o.columns) {
		return nil, nil
	}
	files, err := o.src.Stored(ctx, o.columns)
	if len(files) == 0 {
		return nil, err
	}
	whole, snappy := &wholeFiles{store: o.Opener.Store, byKey: map[string]*group{}}, int64(0)
	for _, f := range files {
		partition, known := l.partitionOf(f.Constants, iceberg.PartitionSpec{}, nil)
		if !known || q.Filter.Stats(func(id int) schema.ColumnStats { return filter.Constant(id, f.Constants[id]) }) != filter.All {
			return nil, nil
		}
		whole.add(partition, &merge.File{Path: f.Path, Size: f.Size, Rows: f.Rows, ByName: true, Constants: f.Constants})
		if f.Codec == format.Snappy {
			snappy += f.Size
		}
	}
	// Pages are copied only in their own codec.
	if 2*snappy > o.src.Size() {
		l.codec = cmp.Or(l.codec, "snappy")
	}
	return whole, nil
}
