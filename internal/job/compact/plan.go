// Package compact rewrites a table's data files into fewer, sorted or clustered ones without deleted rows.
//
// NewPlan chooses groups of files from metadata alone. Each group becomes a Task, which needs storage but
// no catalog. Plan.Run runs the tasks and commits what they wrote; or other processes run them, and Commit takes
// their results. Either way, rows that are deleted from the inputs meanwhile are deleted from the outputs.
//
// PlanDeletes and DeletePlan.Run compact only the delete files, and leave the data files as they are.
package compact

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// Options say which files may be rewritten. The zero value takes whatever is worth it.
type Options struct {
	// Where selects the files that may hold a matching row.
	Where      string
	RewriteAll bool
	// Tiered takes only what is worth rewriting in a table that is compacted after every few commits. It
	// leaves to PlanDeletes what that does more cheaply.
	Tiered bool
	// FileSize replaces the table's target file size.
	FileSize int64
	// MinAge leaves files alone that were added more recently.
	MinAge time.Duration
	// MaxBytes bounds the total size of the inputs.
	MaxBytes int64
	// TaskSize bounds that of one group.
	TaskSize int64
	// Budget is for planning, and as large as the one that the plan will run in, which bounds a group.
	Budget *budget.Budget
}

// Plan is the work chosen in one snapshot. Its memory grows with the groups and the delete files, not the data files.
type Plan struct {
	ID     string
	Groups []Group
	// Skipped counts the files that cannot be rewritten: ORC, Avro and encrypted ones.
	Skipped int
	// Deferred counts the files that MaxBytes leaves for another time.
	Deferred int

	table *scan.Table
	// manifests keeps some of what planning has read for the commit.
	manifests *manifest.Cache
	// target is for files of the current spec, and has neither storage nor a budget.
	target write.Config
	// storage tells a worker how the outputs are to be protected.
	storage catalog.Storage
	// deletes holds each delete file once. Files refer to it by position.
	deletes []schema.DataFile
	// inputs has the records of each group's files.
	inputs *budget.Stash
	// maxInputs is the most files that one commit takes.
	maxInputs int
}

// Group is files that are rewritten together.
type Group struct {
	// Partition is as in a file's path. It is empty without partitions, and if the group spans several.
	Partition string
	Reasons   []Reason
	// Repartition is set if the rows are dealt out again by the current spec.
	Repartition bool
	Inputs      int
	Rows, Bytes int64
	// Outputs estimates the number of files that will be written.
	Outputs int64

	// files is set while the group is being chosen, and records afterwards.
	files   []*file
	records budget.Piece
	// age is that of the oldest input, and since that of the oldest file that the group was chosen among.
	age, since int
}

// NewPlan plans a compaction of the table's current snapshot. It reads no data file. A plan that is not closed
// keeps its spill file, if it has one, until it is garbage.
func NewPlan(ctx context.Context, t *catalog.Table, o Options) (*Plan, error) {
	if o.FileSize < 0 || o.MinAge < 0 || o.MaxBytes < 0 || o.TaskSize < 0 {
		return nil, errs.Invalid("a compaction's file size, minimum age and byte limits cannot be negative")
	}
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return nil, err
	}
	p := &Plan{ID: uuid.NewString(), table: at, manifests: new(manifest.Cache), maxInputs: maxInputs(o.Budget), target: write.Config{
		Schema: withLineage(t.Schema(), t.Metadata.Version()), Spec: t.Spec(), Order: t.Order(),
		Location: t.Metadata.Location(), Props: props.Writing(t.Metadata.Properties()), Compaction: true,
	}}
	if o.FileSize > 0 {
		p.target.Props["write.target-file-size-bytes"] = strconv.FormatInt(o.FileSize, 10)
	}
	keys, clusterBy, err := p.readClustering(t)
	if err != nil {
		return nil, err
	}
	// This refuses a table that cannot be written before anything is read.
	merger, _, err := write.Open(p.target)
	if err != nil {
		return nil, err
	}
	settings, err := props.ForWrite(p.target.Props)
	if err != nil {
		return nil, err
	}
	if p.storage, err = t.Storage(ctx, settings.FilePath(p.target.Location, "", "file")); err != nil {
		return nil, err
	}
	where, err := filter.Parse(o.Where, t.Schema(), nil)
	if err != nil {
		return nil, err
	}
	listed := &listing{Plan: p, files: NewInventory(o.Budget, keys)}
	defer listed.files.Close()
	if err := listed.list(p.manifests.Context(ctx), where, o.MinAge); err != nil {
		return nil, err
	}
	listed.deletesApart = o.Tiered && p.Skipped == 0 && checkDeleteSettings(t.Metadata) == nil
	c := &chooser{
		limits: merge.NewLimits(settings, settings.CompactRowCap), all: o.RewriteAll, tiered: o.Tiered,
		maxBytes: min(cmp.Or(o.MaxBytes, math.MaxInt64), cmp.Or(o.TaskSize, maxGroupBytes)), maxRows: merger.MaxRows(o.Budget.Limit()),
		maxFiles: p.maxInputs, schema: t.Schema(), order: keys, clusterBy: clusterBy, deletesApart: listed.deletesApart,
	}
	if err := listed.choose(ctx, c, o.Budget); err != nil {
		p.Close()
		return nil, err
	}
	if o.MaxBytes > 0 {
		p.Deferred = c.deferred
	}
	p.limit(o)
	return p, nil
}

// Close frees the plan's disk space. Neither it nor its parts can run afterwards.
func (p *Plan) Close() {
	if p.inputs != nil {
		p.inputs.Close()
	}
}

// Inputs counts the files of all groups.
func (p *Plan) Inputs() (n int) {
	for _, g := range p.Groups {
		n += g.Inputs
	}
	return n
}

// limit orders the groups and keeps those that MaxBytes allows. Groups that retire the most files for their bytes come
// first. With RewriteAll the oldest come first, so that repeated runs get through the whole table.
func (p *Plan) limit(o Options) {
	maxBytes := o.MaxBytes
	slices.SortStableFunc(p.Groups, func(a, b Group) int {
		if o.RewriteAll {
			return cmp.Compare(a.age, b.age)
		}
		return cmp.Or(cmp.Compare(a.Bytes/int64(a.Inputs), b.Bytes/int64(b.Inputs)), a.since-b.since)
	})
	if maxBytes == 0 {
		return
	}
	p.Groups = slices.DeleteFunc(p.Groups, func(g Group) bool {
		if g.Bytes > maxBytes {
			p.Deferred += g.Inputs
			return true
		}
		maxBytes -= g.Bytes
		return false
	})
}
