// Package changes finds the rows that a range of commits inserted, deleted and updated.
//
// Each commit is compared with its parent. The manifests tell which rows left and which arrived: those of
// removed and added files, and those whose deletes changed. If a commit has both kinds, they are sorted
// together, so that a row which only moved cancels out and two versions of a row meet as an update.
package changes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// The values of the column _change.
const (
	Insert       = "insert"
	Delete       = "delete"
	UpdateBefore = "update_before"
	UpdateAfter  = "update_after"
)

// The labels of a change, under the ids that the specification reserves for them. A snapshot's id is text,
// since JSON readers would round it.
var (
	changeColumn   = iceberg.NestedField{ID: 2147483543, Name: "_change", Type: iceberg.PrimitiveTypes.String, Required: true}
	snapshotColumn = iceberg.NestedField{ID: 2147483541, Name: "_snapshot_id", Type: iceberg.PrimitiveTypes.String, Required: true}
)

// Request chooses commits, columns and rows.
type Request struct {
	// From is the last snapshot that is left out, or nil to start from the empty table.
	From *int64
	// To is the last snapshot that is taken, or nil for the current one.
	To *int64
	scan.Selection
	Zone *time.Location
}

// Log is the changes of a range of commits. It never changes.
type Log struct {
	// Output is the schema of the batches.
	Output *iceberg.Schema

	table   *scan.Table
	from    *metadata.Snapshot
	commits []*metadata.Snapshot

	// query reads the first `values` columns for the output, then any others that identify a row, then its position.
	query  *scan.Query
	values int
	// keys are the query's columns that identify a row: the table's key, or the row id if byRowID is set.
	keys    []int
	byRowID bool
	// sources has an entry for each column of Output: the index of the query's column that fills it or, for _change and
	// _snapshot_id, the negated field id.
	sources []int
	arrow   *arrow.Schema
}

// Open checks a request. It reads nothing.
func Open(t *catalog.Table, r Request) (*Log, error) {
	at, err := scan.At(t, scan.Version{SnapshotID: r.To})
	if err != nil {
		return nil, err
	}
	at.Retyped = nil // The files of earlier commits can no longer be converted, and read as they do in any engine.
	l := &Log{table: at}
	if l.from, l.commits, err = history(t, r.From, at.Snapshot); err != nil {
		return nil, err
	}
	if err := l.bind(r); err != nil {
		return nil, err
	}
	return l, l.checkRetypes()
}

// checkRetypes refuses a range in which a column that is read was converted to another type. Earlier files lack its values.
func (l *Log) checkRetypes() error {
	m, read := l.table.Metadata, iceberg.NewSchema(0, l.query.Needs()...)
	retypes := props.RetypesOf(m.Properties())
	for _, sc := range m.Schemas() {
		name := retypes.Between(sc, read)
		written := func(s *metadata.Snapshot) bool {
			return s != nil && s.SchemaID != nil && *s.SchemaID == sc.ID && s.Summary.Get("total-data-files") != "0"
		}
		if name != "" && (written(l.from) || slices.ContainsFunc(l.commits, written)) {
			return errs.Invalid("column %s of %s was converted to another type within these commits: end the range before that, leave the column out, "+
				"or scan the table and read changes from the snapshot of that scan on", name, l.table.Name)
		}
	}
	return nil
}

func (l *Log) bind(r Request) error {
	columns := l.table.Columns
	// The filter may not name metadata columns: they change when a row moves, and only one side of the move would
	// match.
	if _, err := filter.Parse(r.Where, columns, r.Zone); err != nil {
		return err
	}
	if _, taken := columns.FindFieldByName(changeColumn.Name); taken {
		return errs.Invalid("%s has a column %s of its own: rename it to read the table's changes", l.table.Name, changeColumn.Name)
	}
	chosen, err := scan.Bind(columns, scan.Selection{Select: r.Select}, nil, changeColumn, snapshotColumn, iceberg.RowID())
	if err != nil {
		return err
	}
	fields := chosen.Output.Fields()
	if !slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Name == changeColumn.Name }) {
		fields = slices.Insert(fields, 0, changeColumn)
	}
	l.Output = iceberg.NewSchema(0, fields...)
	if l.arrow, err = schema.ToArrow(l.Output); err != nil {
		return err
	}

	// A column is asked for as it was selected, and recognised by the name that it then has.
	var selected, names []string
	_, ownSnapshot := columns.FindFieldByName(snapshotColumn.Name)
	if len(fields) > chosen.Output.NumFields() {
		l.sources = append(l.sources, -changeColumn.ID)
	}
	for i, f := range chosen.Output.Fields() {
		switch {
		case f.Name == changeColumn.Name:
			l.sources = append(l.sources, -changeColumn.ID)
		case f.Name == snapshotColumn.Name && !ownSnapshot:
			l.sources = append(l.sources, -snapshotColumn.ID)
		case len(r.Select) > 0:
			l.sources, selected, names = append(l.sources, len(names)), append(selected, r.Select[i]), append(names, f.Name)
		default:
			l.sources, selected, names = append(l.sources, len(names)), append(selected, f.Name), append(names, f.Name)
		}
	}
	l.values = len(names)
	for _, c := range l.identity() {
		name := strings.Join(c.Path, ".")
		if !slices.Contains(names, name) {
			if names = append(names, name); len(c.Path) > 1 {
				name = c.FullName()
			}
			selected = append(selected, name)
		}
		l.keys = append(l.keys, slices.Index(names, strings.Join(c.Path, ".")))
	}
	// An empty selection would mean every column, so the position is always selected.
	position := scan.PositionColumn
	position.Name = "\x00position" // No column of the table's hides this one.
	l.query, err = scan.Bind(columns, scan.Selection{Select: append(selected, position.Name), Where: r.Where}, r.Zone, position, iceberg.RowID())
	return err
}

// identity returns the columns by which two versions of a row are known to be one row, if there are any.
func (l *Log) identity() (key []schema.Column) {
	for _, id := range l.table.Columns.IdentifierFieldIDs {
		if c, ok := schema.ColumnByID(l.table.Columns, id); ok {
			key = append(key, c)
		}
	}
	rowID := iceberg.RowID()
	if _, hidden := l.table.Columns.FindFieldByName(rowID.Name); len(key) == 0 && l.table.Metadata.Version() >= 3 && !hidden {
		l.byRowID = true
		return []schema.Column{{NestedField: rowID, Path: []string{rowID.Name}}}
	}
	return key
}

// Batches yields the changes commit by commit, oldest first, and no empty batch. progress may be nil.
func (l *Log) Batches(ctx context.Context, b *budget.Budget, progress scan.Progress) scan.Batches {
	return seq.From(func(emit func(arrow.RecordBatch) error) error { return l.run(ctx, b, progress, emit) })
}

func (l *Log) run(ctx context.Context, b *budget.Budget, progress scan.Progress, emit func(arrow.RecordBatch) error) error {
	// Half for reading, three eighths for sorting, and the rest for the lists of a commit's files.
	eighth := b.Limit() / 8
	reading, listing := b.Split(4*eighth), b.Split(eighth)
	defer reading.Close()
	defer listing.Close()
	files := scan.NewReader(l.table.Store, reading)
	defer files.Close()
	d, parent := newDiffer(l.table, l.query.Filter, listing), l.from
	var done int64
	for _, s := range l.commits {
		// A compaction moves rows and deletes between files, and changes no row. One that lost its parent to an
		// expiry stands for all commits before it.
		if parent == nil || !s.KeepsRows() {
			touched, err := d.diff(ctx, parent, s)
			if err != nil {
				return err
			}
			c := &commit{Log: l, id: s.SnapshotID, delta: touched, files: files, emit: emit}
			if err := c.run(ctx, b); err != nil {
				return err
			}
			if done += touched.size(); progress != nil {
				progress(done)
			}
		}
		parent = s
	}
	return nil
}
