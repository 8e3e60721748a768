package lookup

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Config says what to search for, and what to read of the rows that are found.
type Config struct {
	Keys *Set
	// Columns has the key and the other columns that are wanted, which may include row lineage.
	Columns *iceberg.Schema
	// Wide means that the other columns are large enough to be read separately, from only the pages that have a match.
	Wide bool
	// Skip, if set, rules files out.
	Skip func(*scan.Task) bool
	// Found takes some rows of a batch that has Columns, and the position of each row of the batch. It is not
	// called concurrently.
	Found func(f *File, batch arrow.RecordBatch, rows []int, positions []int64) error

	Budget   *budget.Budget
	Progress func(done, total int64)
}

// File is a data file that was searched. Its task is that of the latest look, without column metrics.
type File struct {
	scan.Task
	ID int
	// found holds the positions that went to Found, and is empty without any.
	found budget.Piece
}

// Search finds the rows of a set of keys in one version of a table after another. It reads again only what differs.
type Search struct {
	Config
	// keys is the query for the columns that find a row, and rows the query for all wanted columns. They differ only if
	// Wide.
	keys, rows *scan.Query
	// sifting is the query by which the latest Look searches a new file. If apart is set, it reads only the keys, and
	// the rows that it finds are fetched in a second read.
	sifting *scan.Query
	apart   bool
	stash   *budget.Stash

	// looked is the snapshot of the latest look, and byPath has the files that it did not rule out.
	looked *int64
	byPath map[string]*File

	mutex sync.Mutex
	// byID has the files by their ID. It has nil for a file that has been voided: the rows found in it no longer count.
	byID    []*File
	changed bool
}

// NewSearch returns a search that has found nothing yet. The caller closes it.
func NewSearch(c Config) (_ *Search, err error) {
	s := &Search{Config: c, stash: c.Budget.Stash(c.Budget.Limit() / 16)}
	bind := func(fields []iceberg.NestedField) (*scan.Query, error) {
		return scan.Bind(iceberg.NewSchema(0, append(fields, schema.Unclaimed(c.Columns, scan.PositionColumn))...), scan.Selection{}, nil)
	}
	if s.rows, err = bind(c.Columns.Fields()); err != nil {
		return nil, err
	}
	if s.keys = s.rows; c.Wide {
		s.keys, err = bind(schema.Narrow(c.Columns.Fields(), c.Keys.key.IDs()))
	}
	return s, err
}

// Close frees what was spilled.
func (s *Search) Close() { s.stash.Close() }

// File returns the file that rows were found in, or nil if a later look has voided them.
func (s *Search) File(id int) *File { return s.byID[id] }

// Look brings the search up to a version of the table, and reports whether it found or voided any row. After an
// error the search is of no use.
func (s *Search) Look(ctx context.Context, at *scan.Table) (changed bool, err error) {
	if at.Snapshot != nil && s.looked != nil && at.Snapshot.SnapshotID == *s.looked {
		return false, nil
	}
	s.changed = false
	visits, err := s.plan(ctx, at)
	if err == nil {
		err = s.visitAll(ctx, at, visits)
	}
	if s.looked = nil; at.Snapshot != nil {
		s.looked = &at.Snapshot.SnapshotID
	}
	return s.changed, err
}

// visit is a file to read. If known, it was searched before and has had more rows deleted since.
type visit struct {
	*File
	known bool
}

// plan voids the files that are gone, and returns those to read.
func (s *Search) plan(ctx context.Context, at *scan.Table) (visits []visit, _ error) {
	// follows means that this snapshot descends from the last one searched. Otherwise, as after a rollback, deleted
	// rows may be live again, and a file whose deletes differ has to be searched anew.
	follows := false
	for snapshot := range at.Metadata.Ancestry(at.Snapshot) {
		follows = follows || s.looked != nil && snapshot.SnapshotID == *s.looked
	}
	before := s.byPath
	s.byPath = map[string]*File{}
	for task, err := range at.Plan(ctx, s.Keys.bounds, nil) {
		if err != nil {
			return nil, err
		}
		if s.Skip != nil && s.Skip(&task) {
			continue
		}
		path := task.File.Path
		if s.byPath[path] != nil {
			return nil, at.ListedTwice(path)
		}
		task.File.Columns = nil
		f := before[path]
		sameDeletes := f != nil && manifest.SameFiles(f.Deletes, task.Deletes)
		if f == nil || !sameRows(f.Entry, task.Entry) || !sameDeletes && !follows {
			visits = append(visits, visit{File: s.add(task)})
			continue
		}
		delete(before, path)
		if f.Task, s.byPath[path] = task, f; !sameDeletes && f.found.Len() > 0 {
			visits = append(visits, visit{File: f, known: true})
		}
	}
	for _, f := range before {
		s.void(f)
	}
	return visits, nil
}

// sameRows reports whether a file has stayed as it was, and was neither removed and added again nor given row ids.
func sameRows(a, b manifest.Entry) bool {
	x, y := a.File.FirstRowID, b.File.FirstRowID
	return a.SequenceNumber == b.SequenceNumber && (x == y || x != nil && y != nil && *x == *y)
}

func (s *Search) add(task scan.Task) *File {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := &File{Task: task, ID: len(s.byID)}
	s.byID, s.byPath[task.File.Path] = append(s.byID, f), f
	return f
}

func (s *Search) void(f *File) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.byID[f.ID], s.changed = nil, s.changed || f.found.Len() > 0
}
