package changes

import (
	"context"
	"fmt"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// delta is the data files in which a snapshot differs from its parent. Each has the deletes that apply to it there.
type delta struct {
	removed, added []scan.Task
	// marked are the files that both snapshots have, but with different delete files.
	marked []marked
}

// size is the number of bytes in the files.
func (d *delta) size() (n int64) {
	for _, task := range slices.Concat(d.removed, d.added) {
		n += task.File.Size
	}
	for _, m := range d.marked {
		n += m.after.File.Size
	}
	return n
}

type marked struct{ before, after scan.Task }

// losesDeletes reports whether a delete file has ceased to apply.
func (m marked) losesDeletes() bool {
	kept := map[manifest.FileID]bool{}
	for i := range m.after.Deletes {
		kept[manifest.IDOf(&m.after.Deletes[i])] = true
	}
	return slices.ContainsFunc(m.before.Deletes, func(f schema.DataFile) bool { return !kept[manifest.IDOf(&f)] })
}

// differ compares snapshots by what is live in them. It does not rely on the entries' statuses, which
// writers keep in different ways.
type differ struct {
	tree   *manifest.Tree
	filter *filter.Filter
	budget *budget.Budget
	// last is the newer snapshot of the previous call, and usually the older one of the next.
	last *version
}

// version is a snapshot's manifests, with the entries of its delete files by manifest.
type version struct {
	snapshot *metadata.Snapshot
	data     []manifest.File
	deletes  map[string][]manifest.Entry
	index    *manifest.DeleteIndex
}

// fileKey tells files apart. With another sequence number, a file has other deletes or deletes other rows.
type fileKey struct {
	manifest.FileID
	sequence int64
}

func keyOf(e *manifest.Entry) fileKey { return fileKey{manifest.IDOf(&e.File), e.SequenceNumber} }

func newDiffer(t *scan.Table, f *filter.Filter, b *budget.Budget) *differ {
	return &differ{tree: manifest.New(t.Store, t.Metadata), filter: f, budget: b, last: new(version)}
}

func (d *differ) load(ctx context.Context, s *metadata.Snapshot) (*version, error) {
	if s == d.last.snapshot && d.last.index != nil {
		return d.last, nil
	}
	all, err := d.tree.List(ctx, s)
	if err != nil {
		return nil, err
	}
	data, deleteManifests := manifest.ByContent(all)
	v := &version{snapshot: s, data: data, deletes: map[string][]manifest.Entry{}, index: d.tree.NewDeleteIndex()}
	for _, m := range deleteManifests {
		entries, known := d.last.deletes[m.Path]
		if !known {
			if entries, err = seq.Collect(d.tree.Live(ctx, m)); err != nil {
				return nil, err
			}
		}
		v.deletes[m.Path] = entries
		for _, e := range entries {
			v.index.Add(e)
		}
	}
	d.last = v
	return v, nil
}

// diff compares a snapshot with its parent, which is nil for the first.
func (d *differ) diff(ctx context.Context, parent, s *metadata.Snapshot) (*delta, error) {
	before, err := d.load(ctx, parent)
	if err != nil {
		return nil, err
	}
	after, err := d.load(ctx, s)
	if err != nil {
		return nil, err
	}
	c := &comparison{differ: d, before: before, after: after, surplus: map[fileKey]int{}, arrived: map[fileKey]int{}}
	for _, step := range []func(context.Context) error{c.findAdded, c.findRemoved, c.findMarked} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return &c.delta, nil
}

// comparison is one call of diff.
type comparison struct {
	*differ
	delta
	before, after *version
	// surplus counts the files of the manifests that only the parent has, until they are found in the child too.
	// arrived counts the files that the child added.
	surplus, arrived map[fileKey]int
	held             int64
}

// only returns the manifests of a that b lacks.
func only(a, b *version) []manifest.File {
	shared := make(map[string]bool, len(b.data))
	for _, m := range b.data {
		shared[m.Path] = true
	}
	return slices.DeleteFunc(slices.Clone(a.data), func(m manifest.File) bool { return shared[m.Path] })
}

// visit calls f with each live file of the manifests that the filter does not rule out.
func (c *comparison) visit(ctx context.Context, manifests []manifest.File, f func(scan.Task)) error {
	for e, err := range c.tree.Live(ctx, manifests...) {
		if err != nil {
			return err
		}
		spec, err := c.tree.Spec(e.File.SpecID)
		if err != nil {
			return err
		}
		if match := c.filter.File(spec, &e.File); match != filter.None {
			f(scan.Task{Entry: e, Match: match})
		}
		if c.held > c.budget.Limit() {
			return budget.Outgrown(fmt.Sprintf("listing the files that snapshot %d changed", c.after.snapshot.SnapshotID), c.budget.Limit())
		}
	}
	return nil
}

func (c *comparison) count(counts map[fileKey]int, task *scan.Task) {
	const overhead = 64
	counts[keyOf(&task.Entry)]++
	c.held += int64(len(task.File.Path) + overhead)
}

// take removes one of a file from counts, if there is one.
func take(counts map[fileKey]int, task *scan.Task) bool {
	key := keyOf(&task.Entry)
	if counts[key] == 0 {
		return false
	}
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
	return true
}

// in returns a task with the deletes that it has in v, and without the metrics, which are no longer needed.
func (c *comparison) in(v *version, task scan.Task) scan.Task {
	const overhead = 320
	for _, e := range v.index.For(task.Entry) {
		task.Deletes = append(task.Deletes, e.File)
	}
	task.File.Columns = nil
	c.held += int64(overhead * (1 + len(task.Deletes)))
	return task
}

func (c *comparison) findAdded(ctx context.Context) error {
	if err := c.visit(ctx, only(c.before, c.after), func(task scan.Task) { c.count(c.surplus, &task) }); err != nil {
		return err
	}
	return c.visit(ctx, only(c.after, c.before), func(task scan.Task) {
		if !take(c.surplus, &task) {
			c.count(c.arrived, &task)
			c.added = append(c.added, c.in(c.after, task))
		}
	})
}

func (c *comparison) findRemoved(ctx context.Context) error {
	if len(c.surplus) == 0 {
		return nil
	}
	return c.visit(ctx, only(c.before, c.after), func(task scan.Task) {
		if take(c.surplus, &task) {
			c.removed = append(c.removed, c.in(c.before, task))
		}
	})
}

// findMarked looks for the files that stay, in the partitions where delete files came or went.
func (c *comparison) findMarked(ctx context.Context) error {
	changed, everywhere := c.tree.NewDeleteIndex(), false
	var partitions []manifest.Partition
	for _, e := range slices.Concat(deletesOnly(c.before, c.after), deletesOnly(c.after, c.before)) {
		changed.Add(e)
		everywhere = everywhere || c.tree.IsGlobal(&e.File)
		partitions = append(partitions, manifest.Partition{SpecID: e.File.SpecID, Values: e.File.Partition})
	}
	selection, err := c.tree.Select(nil, partitions)
	if err != nil {
		return err
	}
	manifests := slices.DeleteFunc(slices.Clone(c.after.data), func(m manifest.File) bool { return !everywhere && !selection.MayTouch(m) })
	return c.visit(ctx, manifests, func(task scan.Task) {
		if !take(c.arrived, &task) && len(changed.For(task.Entry)) > 0 {
			c.marked = append(c.marked, marked{c.in(c.before, task), c.in(c.after, task)})
		}
	})
}

// deletesOnly returns the delete files of a that b lacks.
func deletesOnly(a, b *version) (entries []manifest.Entry) {
	moved := map[fileKey]bool{}
	for path, list := range b.deletes {
		if _, shared := a.deletes[path]; !shared {
			for i := range list {
				moved[keyOf(&list[i])] = true
			}
		}
	}
	for path, list := range a.deletes {
		if _, shared := b.deletes[path]; !shared {
			for i := range list {
				if !moved[keyOf(&list[i])] {
					entries = append(entries, list[i])
				}
			}
		}
	}
	return entries
}
