package scan

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// Task is a live data file that may have rows that match, with the delete files that apply to it.
type Task struct {
	manifest.Entry
	Match   filter.Match
	Deletes []schema.DataFile
}

// Identity tells a file that has stayed from one that was removed and added again, or has been given row ids.
type Identity struct {
	Path                       string
	SnapshotID, SequenceNumber int64
	HasRowIDs                  bool
}

// Identity returns the identity of the task's file.
func (t *Task) Identity() Identity {
	return Identity{t.File.Path, t.SnapshotID, t.SequenceNumber, t.File.FirstRowID != nil}
}

// Tally counts what planning met and pruned.
type Tally struct {
	// Manifests counts the manifests of data files, and ManifestsPruned those of them that were ruled out.
	Manifests, ManifestsPruned int64
	// Files counts all live data files. The other three count the files that were ruled out at each level.
	Files, ByManifest, ByPartition, ByStatistics int64
	// Bytes is the size of the files that are left.
	Bytes int64
	// DeleteFiles is how many are live in the partitions that are left.
	DeleteFiles int64
}

// Plan streams the files that f does not rule out, oldest manifest first. It holds the delete files'
// entries, and no data file's. tally may be nil.
func (t *Table) Plan(ctx context.Context, f *filter.Filter, tally *Tally) iter.Seq2[Task, error] {
	return seq.From(func(emit func(Task) error) error {
		p := planner{tree: manifest.New(t.Store, t.Metadata), filter: f, tally: cmp.Or(tally, new(Tally)), specs: map[int]iceberg.PartitionSpec{}}
		return p.plan(ctx, t, emit)
	})
}

type planner struct {
	tree   *manifest.Tree
	filter *filter.Filter
	tally  *Tally
	specs  map[int]iceberg.PartitionSpec
}

func (p *planner) plan(ctx context.Context, t *Table, emit func(Task) error) error {
	all, err := p.tree.List(ctx, t.Snapshot)
	if err != nil {
		return err
	}
	// A list has the newest first, and format version 1 has no sequence numbers.
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b manifest.File) int { return cmp.Compare(a.MinSequenceNumber, b.MinSequenceNumber) })
	restoreTies(all)
	data, deleteManifests := manifest.ByContent(all)
	index, err := p.index(ctx, deleteManifests)
	if err != nil {
		return err
	}
	data, pruned, err := p.prune(data)
	if err != nil {
		return err
	}
	p.tally.Manifests += int64(len(data) + len(pruned))
	for _, m := range pruned {
		files := max(m.LiveFiles(), 0)
		p.tally.ManifestsPruned++
		p.tally.ByManifest += files
		p.tally.Files += files
	}
	return seq.Each(p.tree.Live(ctx, data...), func(entry manifest.Entry) error {
		task := Task{Entry: entry, Match: p.match(p.specs[entry.File.SpecID], entry.File)}
		if task.Match == filter.None {
			return nil
		}
		for _, d := range index.For(entry) {
			task.Deletes = append(task.Deletes, d.File)
		}
		return emit(task)
	})
}

// prune sets apart the manifests that their partition summaries rule out, and looks up the specs of all.
func (p *planner) prune(manifests []manifest.File) (left, pruned []manifest.File, err error) {
	for _, m := range manifests {
		if p.specs[m.SpecID], err = p.tree.Spec(m.SpecID); err != nil {
			return nil, nil, err
		}
		if p.filter.Manifest(p.specs[m.SpecID], m.Partitions) == filter.None {
			pruned = append(pruned, m)
		} else {
			left = append(left, m)
		}
	}
	return left, pruned, nil
}

// restoreTies puts the manifests that one snapshot wrote back in the order in which it listed them.
func restoreTies(reversed []manifest.File) {
	for len(reversed) > 0 {
		first, n := reversed[0], 1
		for n < len(reversed) && reversed[n].SnapshotID == first.SnapshotID && reversed[n].MinSequenceNumber == first.MinSequenceNumber {
			n++
		}
		slices.Reverse(reversed[:n])
		reversed = reversed[n:]
	}
}

// index prunes delete files by partition alone. That is safe: such a file applies only to data files
// of the same partition, and the same test rules those out.
func (p *planner) index(ctx context.Context, manifests []manifest.File) (*manifest.DeleteIndex, error) {
	manifests, _, err := p.prune(manifests)
	if err != nil {
		return nil, err
	}
	index := p.tree.NewDeleteIndex()
	for entry, err := range p.tree.Live(ctx, manifests...) {
		if err != nil {
			return nil, err
		}
		if p.filter.Partition(p.specs[entry.File.SpecID], entry.File.Partition) != filter.None {
			p.tally.DeleteFiles++
			index.Add(entry)
		}
	}
	return index, nil
}

func (p *planner) match(spec iceberg.PartitionSpec, file schema.DataFile) filter.Match {
	p.tally.Files++
	if p.filter.Partition(spec, file.Partition) == filter.None {
		p.tally.ByPartition++
		return filter.None
	}
	if ids := p.filter.IDs(); len(ids) > 0 && ids[len(ids)-1] > iceberg.MaxStructFieldID {
		path := filter.Constant(fileID, []byte(file.Path))
		path.Values = file.Rows
		file.Columns = append(slices.DeleteFunc(slices.Clone(file.Columns), func(c schema.ColumnStats) bool { return c.ID > iceberg.MaxStructFieldID }), path)
	}
	match := p.filter.File(spec, &file)
	if match == filter.None {
		p.tally.ByStatistics++
	} else {
		p.tally.Bytes += file.Size
	}
	return match
}
