package compact

import (
	"context"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
)

// listing is the files that a plan may rewrite, while it chooses among them.
type listing struct {
	*Plan
	files *Inventory
	// outdated is set if a file is of another spec than the current one.
	outdated bool
	// deletesApart is set if a DeletePlan follows this one. That finds the rows which equality deletes and shared
	// position deletes strike, at less cost than a rewrite, so no file is rewritten on a guess at their number.
	deletesApart bool
	// reach has a list for each round of choosing, with a number for each delete file: the rows of the data files that
	// it applies to, less those that the round before chose.
	reach [][]int64
	// estimated says for each file, by age, which round's reach is used to estimate its deleted rows. A chosen file
	// keeps the round that chose it, so that later rounds choose it too.
	estimated []uint8
}

// list reads the manifests, oldest first.
func (l *listing) list(ctx context.Context, where *filter.Filter, minAge time.Duration) error {
	recent, fresh, foreign := map[int64]bool{}, map[int64]bool{}, foreignRewrites{}
	for _, s := range l.table.Metadata.Snapshots() {
		age := time.Since(time.UnixMilli(s.TimestampMs))
		recent[s.SnapshotID], fresh[s.SnapshotID] = minAge > 0 && age < minAge, age < quietAfter
		foreign.add(&s)
	}
	var floats []int
	for c := range schema.Columns(l.table.Columns) {
		if schema.KindOf(c.Type).Floating() && !c.Repeated {
			floats = append(floats, c.ID)
		}
	}
	var reach []int64
	known := map[manifest.FileID]int{}
	for task, err := range l.table.Plan(ctx, where, nil) {
		if err != nil {
			return err
		}
		f := &file{DataFile: task.File, sequence: task.SequenceNumber, fresh: fresh[task.SnapshotID], arranged: foreign.wrote(&task.Entry)}
		if !slices.ContainsFunc(floats, func(id int) bool { return task.File.Column(id).NaNs != 0 }) {
			f.groups = len(f.SplitOffsets)
		}
		for _, d := range task.Deletes {
			n, ok := known[manifest.IDOf(&d)]
			if !ok {
				d.Columns = nil
				n, l.deletes, reach = len(l.deletes), append(l.deletes, d), append(reach, 0)
				known[manifest.IDOf(&d)] = n
			}
			f.deletes, reach[n] = append(f.deletes, n), reach[n]+f.Rows
		}
		switch {
		case unreadable(task.File) || slices.ContainsFunc(task.Deletes, unreadable):
			l.Skipped++
		case !recent[task.SnapshotID]:
			l.outdated = l.outdated || f.SpecID != l.table.Metadata.DefaultPartitionSpec()
			if err := l.files.add(f); err != nil {
				return err
			}
		}
	}
	l.reach, l.estimated = [][]int64{reach}, make([]uint8, l.files.files)
	return nil
}

func unreadable(f schema.DataFile) bool { return manifest.Unreadable(&f) }

// choose fills in the plan's groups. Once the chosen files are gone, their shared deletes count against the others,
// which may choose more.
func (l *listing) choose(ctx context.Context, c *chooser, b *budget.Budget) error {
	const rounds, enough = 8, 4 << 20
	for len(l.reach) <= rounds {
		chosen := l.Inputs()
		l.Close()
		l.Groups, l.inputs, c.deferred = nil, b.Stash(min(b.Limit()/32, enough)), 0
		if err := l.round(ctx, c); err != nil || len(l.deletes) == 0 || l.Inputs() <= chosen {
			return err
		}
	}
	return nil
}

// round chooses within each partition. Files keep their partition, also one of an older spec, unless
// everything is being rewritten: then the files of older specs are dealt out again, and the others with
// them, so that no outputs overlap.
func (l *listing) round(ctx context.Context, c *chooser) error {
	var records []byte
	repartition, reach := c.all && l.outdated, slices.Clone(l.reach[0])
	for batch, err := range l.files.batches(ctx, repartition) {
		if err != nil {
			return err
		}
		for _, f := range batch {
			f.deleted = l.deleted(f)
		}
		chosen, first := map[*file]bool{}, batch[0]
		for _, g := range c.choose(batch) {
			records = records[:0]
			for _, f := range g.files {
				chosen[f], records = true, f.appendRecord(records)
				for _, n := range f.deletes {
					reach[n] -= f.Rows
				}
			}
			if g.records, err = l.inputs.Put(records); err != nil {
				return err
			}
			if g.Repartition = repartition; !repartition {
				g.Partition = schema.PartitionPath(*l.table.Metadata.PartitionSpecByID(first.SpecID), l.table.Columns, first.Partition)
			}
			g.age, g.since, g.files = g.files[0].age, first.age, nil
			l.Groups = append(l.Groups, g)
		}
		for _, f := range batch {
			if !chosen[f] {
				l.estimated[f.age] = uint8(len(l.reach))
			}
		}
	}
	l.reach = append(l.reach, reach)
	return nil
}

// deleted estimates a file's deleted rows. Metadata does not say where a shared delete file strikes, so its rows
// are spread evenly.
func (l *listing) deleted(f *file) (rows float64) {
	reach := l.reach[l.estimated[f.age]]
	for _, n := range f.deletes {
		if d := &l.deletes[n]; d.ReferencedFile != "" || !l.deletesApart {
			rows += float64(d.Rows) * float64(f.Rows) / float64(max(reach[n], 1))
		}
	}
	return rows
}
