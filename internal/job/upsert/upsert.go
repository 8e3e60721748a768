// Package upsert changes the rows of a keyed table by key.
//
// The records are sorted by key. A search finds the live rows of those keys, which are sorted likewise, and the two
// are merged and folded by the table's engine. What comes out is new rows, written as data files, and the places of
// the rows that they replace, written as position deletes or deletion vectors. Every step spills what does not fit.
//
// For example, with the live rows (1,a) (2,b) and the records (2,x) (3,y) (2,z), deduplicate marks (2,b) and writes
// (2,z) (3,y).
//
// An upsert takes effect as if it had run alone at the moment of its commit. Each attempt to commit brings the search
// up to the table as it then is. If that changes what was found, the original records are folded again. Files are
// written again only if their contents would differ.
//
// Records that are change events may also truncate the table (events.go), and bring values from one key to another
// (moves.go, notes.go, recall.go, forgotten.go).
package upsert

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// Shares of the budget, in 64ths. Searching, writing rows and writing deletes take turns with workShare.
const (
	inputShare = 12
	keyShare   = 8
	liveShare  = 8
	placeShare = 3
	markShare  = 1
	workShare  = 32
	// moveShare is taken from workShare if key changes have to bring values along.
	moveShare = 4
)

var seed = maphash.MakeSeed()

// Config is the table to change, and what changing it may use.
type Config struct {
	Table *catalog.Table
	// Schema is the table's, with any columns that the same commit adds.
	Schema *iceberg.Schema
	// OpColumn names the column of the input that says whether a record writes or removes its row.
	OpColumn string
	// Events is set if the records are Debezium's change events. Position is then that of the events before.
	Events   bool
	Position Position
	// AcceptLoss goes on with a key change whose first half has been forgotten. Lost then counts its row.
	AcceptLoss bool
	// DryRun does all the work but stores nothing.
	DryRun bool

	Budget   *budget.Budget
	Progress func(stage string, done, total int64)
}

// Upsert is the records of one commit. It is filled by Write, gives its Change, and is ended by Close.
type Upsert struct {
	Config
	rules
	input input
	// keyMemory is for the input's keys. work is split only by Change, so that the input can borrow it before.
	keyMemory, work *budget.Budget
	// schema is the table's as the latest attempt found it.
	schema *iceberg.Schema

	// live is nil before the first look, and matched is set once a look has found a row.
	live    *live
	matched bool
	// restarts counts the versions that were cleaned up while they were being read.
	restarts commit.Restarts

	// The rest is the result of the latest fold. digest is a hash of the rows in data.
	counts Counts
	lost   Lost
	digest uint64
	data   []schema.DataFile
	marks  *marks
	// spots says where the rows of the unplaced notes lie in data. buried is how many files at the end of data have
	// only deleted rows.
	spots  []spot
	buried int
	// deletes has the latest delete files for each data file, by path.
	deletes map[string]*deleteFiles
	// written has the path of every file of every attempt.
	written map[string]bool
}

// New returns an upsert without records, or refuses a table that cannot take one.
func New(c Config) (_ *Upsert, err error) {
	u := &Upsert{Config: c, schema: c.Table.Schema(), deletes: map[string]*deleteFiles{}, written: map[string]bool{}}
	if u.rules, err = rulesOf(c.Table, c.Schema); err != nil {
		return nil, err
	}
	u.budget = c.Budget
	if len(u.Aggregates) > 0 && u.Engine != props.Aggregation {
		return nil, errs.Invalid("table %s has nilas.aggregate.* properties, but its merge engine is %s, which would replace values instead of folding them: "+
			"set %s=%s, or unset those properties", c.Table.Name, u.Engine, props.MergeEngineKey, props.Aggregation)
	}
	// A table whose deletes cannot be written is refused before the input is read, and whether or not a key matches.
	w, err := deletes.NewWriter(u.deleteConfig(c.Table, c.Budget))
	if err != nil {
		return nil, err
	}
	if _, _, err := w.Close(nil); err != nil {
		return nil, err
	}
	if u.input = (input{rules: &u.rules}); c.Events {
		u.input.events = newEvents(c, u.Engine == props.Deduplicate, u.share(moveShare))
	}
	if err := u.input.readAs(c.OpColumn); err != nil {
		return nil, err
	}
	u.keyMemory = u.Budget.Split(u.share(keyShare))
	u.input.records, u.input.keys = u.sorter(inputShare), lookup.NewSet(u.key, u.keyMemory)
	return u, nil
}

func (u *Upsert) share(n int64) int64 { return u.Budget.Limit() / 64 * n }

func (u *Upsert) sorter(share int64) *sort.Records {
	return sort.SplitRecords(u.Budget, u.share(share), nil)
}

// Columns returns what the input is to be read as.
func (u *Upsert) Columns() *iceberg.Schema { return u.input.columns }

// Write copies records in the canonical Arrow form of Columns. A bad one goes to reject, or fails if that is nil.
func (u *Upsert) Write(ctx context.Context, batch arrow.RecordBatch, reject func(source.Reject) error) error {
	return u.input.add(ctx, batch, reject)
}

// Records is the number of records that were not rejected.
func (u *Upsert) Records() int64 { return u.input.kept }

// Change writes the files for the table as it is now. The change's Prepare brings it up to any other version.
func (u *Upsert) Change(ctx context.Context) (commit.Change, error) {
	change := commit.Change{Operation: commit.Overwrite, Prepare: u.prepare}
	u.work = u.Budget.Split(u.share(workShare) - u.input.events.reserve(u.Budget))
	err := u.recall(ctx)
	if err == nil {
		err = u.input.keys.Finish()
	}
	if err != nil {
		return change, err
	}
	for {
		// The input may have taken long enough for the given version to be compacted and expired.
		current, err := u.Table.RefreshSame(ctx)
		if err != nil {
			return change, err
		}
		change.PlannedOn = current.Metadata.CurrentSnapshot()
		if err := u.prepare(ctx, current, &change); !errors.Is(err, catalog.ErrLost) {
			return change, err
		}
	}
}

// Counts returns what the latest attempt did with the keys, and how many rows it marked as deleted.
func (u *Upsert) Counts() (_ Counts, marked int64) {
	if u.marks != nil {
		marked = u.marks.rows
	}
	return u.counts, marked
}

// Close frees the upsert's memory and spill files. Given the outcome of the commit, or the error that prevented it,
// it deletes the files that are surely not in the table.
func (u *Upsert) Close(ctx context.Context, res *commit.Result, err error) {
	u.input.records.Close()
	u.input.keys.Close()
	u.live.close()
	u.marks.close()
	u.input.events.close()
	u.keyMemory.Close()
	u.work.Close()
	if u.DryRun || errors.Is(err, errs.ErrCommitUnknown) {
		return
	}
	if err == nil && res != nil && res.Snapshot != nil {
		if !res.Certain() {
			return
		}
		for _, f := range u.data {
			delete(u.written, f.Path)
		}
		for _, m := range u.marks.files {
			for _, f := range u.deletes[m.file.File.Path].added {
				delete(u.written, f.Path)
			}
		}
	}
	if len(u.written) > 0 {
		u.Table.Discard(ctx, slices.Sorted(maps.Keys(u.written))...)
	}
}
