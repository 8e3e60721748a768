// Package deletecarry lets a commit replace data files that other writers keep deleting rows from. On each attempt it
// writes those deletes again for the new files, as deletion vectors or position delete files, so that no deleted row
// comes back.
//
// Each attempt handles only the deletes that are new since the last attempt, so that it can end before the other writer
// commits again.
package deletecarry

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Config says which deletes are carried over.
type Config struct {
	// Since chooses the position deletes whose sequence number is higher than it. The outputs must lack the rows that
	// were deleted up to that number, and must be committed with it, so that newer equality deletes apply to them.
	Since int64
	// All takes every delete instead, with equality deletes resolved to positions.
	All bool
	// Skip, if set, chooses delete files that are not carried, because they apply to the outputs as they are.
	Skip func(schema.DataFile) bool
	// Budget is acquired whole once there is a delete to carry, and held until Close.
	Budget *budget.Budget
}

// Rewrite pairs some data files with the files that replace them.
type Rewrite struct {
	Inputs  []manifest.Entry
	Outputs []schema.DataFile
	// Follow returns where rows of the inputs are in the outputs, laid end to end. positions has a bitmap, or nil,
	// for each input. If Follow is nil, there is one input, whose rows keep their positions.
	Follow func(ctx context.Context, positions []*roaring64.Bitmap) (*roaring64.Bitmap, error)
}

// Carrier serves the attempts of one commit. It is for one goroutine.
type Carrier struct {
	Config
	// own, table, reader and stash are nil until there is a delete to carry. own is the whole of Budget, once acquired.
	own    *budget.Budget
	table  *catalog.Table
	reader *scan.Reader
	stash  *budget.Stash

	trails map[*Rewrite]*trail
	// written has the delete files of all attempts, and used has the ones that the latest attempt commits.
	written, used []schema.DataFile
	restarts      commit.Restarts
}

// The budget is divided into eighths. The last is for the positions that are being followed.
const readShare, writeShare, stashShare = 4, 2, 1

// New returns a carrier. The caller closes it.
func New(config Config) *Carrier {
	return &Carrier{Config: config, trails: map[*Rewrite]*trail{}}
}

func (c *Carrier) eighths(n int64) int64 { return c.Budget.Limit() / 8 * n }

// Prepare is for a change's own Prepare to call. It adds the outputs' delete files to the change, and declares the
// inputs carried. A rewrite is known from one attempt to the next by its address.
func (c *Carrier) Prepare(ctx context.Context, current *catalog.Table, change *commit.Change, rewrites []*Rewrite) error {
	c.used = nil
	if len(rewrites) == 0 {
		return nil
	}
	inputs := map[string]bool{}
	for _, r := range rewrites {
		for i := range r.Inputs {
			inputs[r.Inputs[i].File.Path] = true
		}
	}
	err := c.catchUp(ctx, current, rewrites, inputs, change.DryRun)
	if err = c.restarts.Judge(ctx, current, err); err != nil {
		clear(c.trails)
		return err
	}
	for _, r := range rewrites {
		c.used = append(c.used, c.trails[r].files()...)
	}
	change.Added, change.Carried = append(change.Added, c.used...), inputs
	return nil
}

// catchUp brings each rewrite's trail up to the current version, and writes delete files for the outputs that have
// gained deleted rows.
func (c *Carrier) catchUp(ctx context.Context, current *catalog.Table, rewrites []*Rewrite, inputs map[string]bool, dryRun bool) error {
	tree := manifest.New(current.Store, current.Metadata)
	index, err := c.index(ctx, tree, current, inputs)
	if err != nil {
		return err
	}
	var stale []*output
	for _, r := range rewrites {
		if len(r.Outputs) == 0 {
			continue
		}
		tasks, err := withDeletes(tree, index, r.Inputs)
		if err != nil {
			return err
		}
		if c.trails[r] == nil && !slices.ContainsFunc(tasks, func(t scan.Task) bool { return len(t.Deletes) > 0 }) {
			continue
		}
		if err := c.start(ctx, current); err != nil {
			return err
		}
		if err := c.extend(ctx, current, r, tasks); err != nil {
			return err
		}
		stale = append(stale, c.trails[r].stale()...)
	}
	if len(stale) == 0 {
		return nil
	}
	return c.write(ctx, current, stale, dryRun)
}

// index returns the delete files to carry, without those that refer to a data file other than the inputs.
func (c *Carrier) index(ctx context.Context, tree *manifest.Tree, current *catalog.Table, inputs map[string]bool) (*manifest.DeleteIndex, error) {
	index, head := tree.NewDeleteIndex(), current.Metadata.CurrentSnapshot()
	if head == nil || !c.All && head.SequenceNumber <= c.Since {
		return index, nil
	}
	all, err := tree.List(ctx, head)
	if err != nil {
		return nil, err
	}
	_, manifests := manifest.ByContent(all)
	manifests = slices.DeleteFunc(manifests, func(m manifest.File) bool { return !c.All && m.SequenceNumber <= c.Since })
	for e, err := range tree.Live(ctx, manifests...) {
		if err != nil {
			return nil, err
		}
		wanted := c.All || e.SequenceNumber > c.Since && e.File.Content == iceberg.EntryContentPosDeletes
		if wanted && (c.Skip == nil || !c.Skip(e.File)) && (e.File.ReferencedFile == "" || inputs[e.File.ReferencedFile]) {
			index.Add(e)
		}
	}
	return index, nil
}

func withDeletes(tree *manifest.Tree, index *manifest.DeleteIndex, inputs []manifest.Entry) (tasks []scan.Task, err error) {
	tasks = make([]scan.Task, len(inputs))
	for i, e := range inputs {
		// A partition column may have been widened since the entry was read.
		if e.File, err = tree.Canonical(e.File); err != nil {
			return nil, err
		}
		tasks[i].Entry = e
		for _, d := range index.For(e) {
			tasks[i].Deletes = append(tasks[i].Deletes, d.File)
		}
	}
	return tasks, nil
}

func (c *Carrier) start(ctx context.Context, current *catalog.Table) (err error) {
	if c.table != nil {
		return nil
	}
	if c.own, err = c.Budget.Await(ctx, c.Budget.Limit(), "carrying deletes over"); err != nil {
		return err
	}
	c.table, c.stash = current, c.own.Keep().Stash(c.eighths(stashShare))
	c.reader = scan.NewReader(current.Store, c.own.Split(c.eighths(readShare)))
	return nil
}

// write gives each of the outputs new delete files.
func (c *Carrier) write(ctx context.Context, current *catalog.Table, outputs []*output, dryRun bool) error {
	m := current.Metadata
	config := deletes.ConfigFor(m, store.DryRunIf(dryRun, current.Store), c.own.Split(c.eighths(writeShare)))
	defer config.Budget.Close()
	w, err := deletes.NewWriter(config)
	if err != nil {
		return err
	}
	tree := manifest.New(current.Store, m)
	mark := func(o *output) error {
		data, err := tree.Canonical(*o.data)
		if err != nil {
			return err
		}
		positions, err := budget.Bitmap(o.positions)
		if err != nil {
			return err
		}
		return w.Write(ctx, data, nil, positions)
	}
	for _, o := range outputs {
		if err = mark(o); err != nil {
			break
		}
	}
	added, _, err := w.Close(err)
	if !dryRun {
		c.written = append(c.written, added...)
	}
	if err != nil {
		return err
	}
	byData := map[string][]schema.DataFile{}
	for _, f := range added {
		byData[f.ReferencedFile] = append(byData[f.ReferencedFile], f)
	}
	for _, o := range outputs {
		o.deletes = byData[o.data.Path]
	}
	return nil
}

// Close is given what commit.Snapshot returned, and deletes the delete files that are sure not to be in the table.
func (c *Carrier) Close(ctx context.Context, result *commit.Result, err error) {
	if c.table == nil {
		return
	}
	c.reader.Close()
	c.stash.Close()
	c.own.Close()
	if errors.Is(err, errs.ErrCommitUnknown) || err == nil && !result.Certain() {
		return
	}
	// Several deletion vectors share a Puffin file, which has to stay if any of them was committed.
	keep := map[string]bool{}
	if err == nil && result.Snapshot != nil {
		for i := range c.used {
			keep[c.used[i].Path] = true
		}
	}
	var paths []string
	for i := range c.written {
		if path := c.written[i].Path; !keep[path] {
			paths = append(paths, path)
		}
	}
	c.table.Discard(ctx, slices.Compact(paths)...)
}
