package backfill

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// file is one data file of the run's work.
type file struct {
	manifest.Entry
	// missed is set if the file left the table while it may still have had rows to fill.
	missed atomic.Bool
}

// view is the run's files as one version of the table has them, with their deletes.
type view struct {
	*scan.Table
	tasks map[string]scan.Task
}

// bind checks the request against the table, and makes the query that finds the rows to fill.
func (r *run) bind() (err error) {
	if r.at, err = scan.At(r.Table, scan.Version{}); err != nil {
		return err
	}
	chosen, reserved := r.Select, r.metadataColumns()
	if r.On != nil {
		chosen = namesOf(r.On.Fields())
	}
	selection := scan.Selection{Select: slices.Clone(chosen), Where: r.Where}
	if r.query, err = scan.Bind(r.at.Columns, selection, r.Zone, reserved...); err != nil {
		return err
	}
	r.selected = r.query.Output
	r.request = request{Where: r.query.Selection.Where, Select: namesOf(r.selected.Fields())}
	if r.On != nil {
		r.request.On, r.request.Select = r.request.Select, nil
	}
	names := namesOf(r.selected.Fields())
	locate := func(f iceberg.NestedField) int {
		if !slices.Contains(names, f.Name) {
			names, selection.Select = append(names, f.Name), append(selection.Select, f.Name)
		}
		return slices.Index(names, f.Name)
	}
	r.fileAt, r.positionAt = locate(reserved[0]), locate(reserved[1])
	if r.query, err = scan.Bind(r.at.Columns, selection, r.Zone, reserved...); err != nil {
		return err
	}
	return r.declare()
}

// plan lists the files that are yet to be done, in the order of the work.
func (r *run) plan(ctx context.Context) error {
	pending := func(manifest.Entry) bool { return true }
	var gone []manifest.Entry
	if r.stored != "" {
		past, err := r.recall(ctx)
		if err != nil {
			return err
		}
		pending, gone = past.pending, past.gone
	}
	v := &view{Table: r.at, tasks: map[string]scan.Task{}}
	for task, err := range r.at.Plan(ctx, r.query.Filter, nil) {
		if err != nil {
			return err
		}
		path := task.File.Path
		switch _, twice := v.tasks[path]; {
		case !pending(task.Entry) || task.File.Rows == 0:
			continue
		case twice:
			return r.at.ListedTwice(path)
		case task.File.Format != iceberg.ParquetFile:
			return errs.Unsupported("%s is a data file in %s format: Nilas reads Parquet only", path, task.File.Format)
		}
		v.tasks[path], r.files = task, append(r.files, &file{Entry: task.Entry})
	}
	r.view.Store(v)
	for _, e := range gone {
		if _, back := v.tasks[e.File.Path]; !back {
			r.files = append(r.files, &file{Entry: e})
		}
	}
	slices.SortFunc(r.files, func(a, b *file) int { return placeOf(a.Entry).compare(placeOf(b.Entry)) })
	// Pending files may have been removed by snapshots that have since expired. Those can be counted as lost, but not
	// named.
	r.state.Lost += max(r.state.Pending-len(r.files), 0)
	r.state.Pending = len(r.files)
	return nil
}

// look brings the view up to a version of the table.
func (r *run) look(ctx context.Context, t *catalog.Table) (*view, error) {
	if err := r.check(t); err != nil {
		return nil, err
	}
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return nil, err
	}
	last := r.view.Load()
	v := &view{Table: at, tasks: last.tasks}
	if headOf(t) != headOf(last.Table.Table) {
		v.tasks = map[string]scan.Task{}
		for task, err := range at.Plan(ctx, r.query.Filter, nil) {
			if err != nil {
				return nil, err
			}
			// A path that has left the table and come back is another file, and may hold other rows.
			if was, ours := last.tasks[task.File.Path]; ours && was.SnapshotID == task.SnapshotID {
				v.tasks[task.File.Path] = task
			}
		}
	}
	r.view.Store(v)
	return v, nil
}

// headOf returns the id of the current snapshot, or -1.
func headOf(t *catalog.Table) int64 {
	if s := t.Metadata.CurrentSnapshot(); s != nil {
		return s.SnapshotID
	}
	return -1
}

// errUndone marks the end of a run whose steps no longer stand.
var errUndone = errors.New("rolled back")

// check fails if the run cannot go on in a version of the table.
func (r *run) check(t *catalog.Table) error {
	was, is := r.Table.Metadata, t.Metadata
	switch {
	case was.TableUUID() != is.TableUUID():
		return commit.Conflict(t, "it was dropped or renamed, and another table has its name")
	case was.Version() != is.Version():
		return commit.Conflict(t, "its format version went from %d to %d", was.Version(), is.Version())
	case is.Properties()[r.property()] != r.stored:
		return takenOver(t)
	case r.undone(t):
		return errs.Mark(errUndone, "%w", commit.Conflict(t, "it was rolled back to before a step of this backfill; start again, without {BackfillOptions.Resume}"))
	}
	// Outputs are written with the schema that the run began with. They stay valid if columns are added or renamed, and
	// not after any other change.
	now := t.Schema()
	for c := range schema.Columns(r.targets.table) {
		f, kept := now.FindFieldByID(c.ID)
		_, nested := c.Type.(iceberg.NestedType)
		if !kept || f.Required != c.Required || !nested && !f.Type.Equals(c.Type) {
			return commit.Conflict(t, "its column %s was altered", c.FullName())
		}
	}
	if i := slices.IndexFunc(r.targets.fields, func(f iceberg.NestedField) bool { return holds(f, now.IdentifierFieldIDs) }); i >= 0 {
		return commit.Conflict(t, "%s has become a key column", r.targets.fields[i].Name)
	}
	return nil
}

func takenOver(t *catalog.Table) error {
	return commit.Conflict(t, "another backfill with the same options has taken over")
}

// place is where a file comes in the work: older files first.
type place struct {
	SequenceNumber int64  `json:"sequence_number"`
	Path           string `json:"path"`
}

func placeOf(e manifest.Entry) place { return place{e.SequenceNumber, e.File.Path} }

func (p place) compare(o place) int {
	return cmp.Or(cmp.Compare(p.SequenceNumber, o.SequenceNumber), cmp.Compare(p.Path, o.Path))
}

// search reads the chosen columns of the live rows that the run's filter selects and, if it is set, within too, file by
// file. Files that have left the table are skipped.
func (r *run) search(ctx context.Context, b *budget.Budget, within *filter.Filter, use func(file int, batch arrow.RecordBatch) error) error {
	tree, q := manifest.New(r.at.Store, r.at.Metadata), r.query
	if within != nil {
		q = q.Where(filter.And(q.Filter, within))
	}
	tasks := func(yield func(scan.Task, error) bool) {
		for _, f := range r.files {
			match := filter.Some
			if spec, err := tree.Spec(f.File.SpecID); err == nil {
				match = within.File(spec, &f.File)
			}
			if match == filter.None {
				continue
			}
			task, live := r.view.Load().tasks[f.File.Path]
			if task.Match = min(task.Match, match); !live {
				f.missed.Store(true)
			} else if !yield(task, nil) {
				return
			}
		}
	}
	reader := scan.NewReader(r.at.Store, b)
	defer reader.Close()
	at := 0
	return each(ctx, reader.ReadTasks(ctx, r.at, q, tasks, nil), func(batch arrow.RecordBatch) error {
		for path := batch.Column(r.fileAt).(*array.String).Value(0); r.files[at].File.Path != path; {
			at++
		}
		return use(at, batch)
	})
}
