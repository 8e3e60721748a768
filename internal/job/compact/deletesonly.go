package compact

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// DeletePlan is the delete files that are to leave a table without a data file being rewritten. The rows that they
// delete go into position deletes or a deletion vector of each data file's own.
//
// The plan names only delete files, so its memory does not grow with the data files, and it holds for any later
// version of the table. Delete files that are added after planning stay, which lets a run end beside a busy writer.
type DeletePlan struct {
	// DeleteFiles counts the chosen files. DeadFiles of them apply to nothing, and EqualityFiles of the others hold
	// equality deletes.
	DeleteFiles, DeadFiles, EqualityFiles int
	// DataFiles counts the data files that they apply to.
	DataFiles int
	// Skipped counts the data files whose deletes stay, because Nilas cannot read the file or one of its delete files.
	Skipped int
	// Left counts the data files of which Where or MinAge has passed over some deletes.
	Left int

	table     *catalog.Table
	manifests *manifest.Cache
	chosen    map[manifest.FileID]bool
	// keys counts the chosen equality deletes, and bytes is the size of the data files.
	keys, bytes int64
	// maxFiles is the most data files that one commit works on.
	maxFiles int
}

// PlanDeletes chooses among the delete files of the table's current snapshot, from metadata alone. Of the options it
// takes Where, MinAge, Tiered and Budget.
func PlanDeletes(ctx context.Context, t *catalog.Table, o Options) (*DeletePlan, error) {
	if o.MinAge < 0 {
		return nil, errs.Invalid("a compaction's minimum age cannot be negative")
	}
	where, err := filter.Parse(o.Where, t.Schema(), nil)
	if err != nil {
		return nil, err
	}
	p := newDeletePlan(t, o.Budget)
	ctx = p.manifests.Context(ctx)
	v, err := openVersion(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := p.choose(ctx, v, where, o); err != nil {
		return nil, err
	}
	// A chosen file may also apply to data files that the filter leaves out, and a wanted one may have had to stay.
	if where != nil || p.Skipped > 0 {
		p.DataFiles, p.bytes = 0, 0
		err = v.each(ctx, func(data manifest.Entry, deletes []manifest.Entry) error {
			if slices.ContainsFunc(deletes, p.has) {
				p.DataFiles, p.bytes = p.DataFiles+1, p.bytes+data.File.Size
			}
			return nil
		})
	}
	if err == nil && p.DataFiles > 0 {
		err = checkDeleteSettings(t.Metadata)
	}
	return p, err
}

// PlanRetiring returns the plan in which the given delete files of the table go.
func PlanRetiring(t *catalog.Table, files []schema.DataFile, b *budget.Budget) *DeletePlan {
	p := newDeletePlan(t, b)
	for i := range files {
		if p.chosen[manifest.IDOf(&files[i])] = true; files[i].Content == iceberg.EntryContentEqDeletes {
			p.keys += files[i].Rows
		}
	}
	p.DeleteFiles = len(p.chosen)
	return p
}

func newDeletePlan(t *catalog.Table, b *budget.Budget) *DeletePlan {
	return &DeletePlan{table: t, manifests: new(manifest.Cache), chosen: map[manifest.FileID]bool{}, maxFiles: maxInputs(b)}
}

func (p *DeletePlan) has(d manifest.Entry) bool { return p.chosen[manifest.IDOf(&d.File)] }

func (p *DeletePlan) choose(ctx context.Context, v *version, where *filter.Filter, o Options) error {
	recent := map[int64]bool{}
	for s := range v.Metadata.AllSnapshots {
		if o.MinAge > 0 && time.Since(time.UnixMilli(s.TimestampMs)) < o.MinAge {
			recent[s.SnapshotID] = true
		}
	}
	type verdict struct{ live, wanted, needed bool }
	verdicts := map[manifest.FileID]verdict{}
	err := v.each(ctx, func(data manifest.Entry, deletes []manifest.Entry) error {
		spec, err := v.tree.Spec(data.File.SpecID)
		if err != nil {
			return err
		}
		selected, readable := where.File(spec, &data.File) != filter.None, v.readable(&data, deletes)
		merge, wanted, left := worthMerging(deletes, v.Metadata.Version(), o.Tiered), false, false
		for i := range deletes {
			d := &deletes[i]
			worthwhile := merge || d.File.ReferencedFile == ""
			wants := worthwhile && selected && !recent[d.SnapshotID]
			was := verdicts[manifest.IDOf(&d.File)]
			verdicts[manifest.IDOf(&d.File)] = verdict{was.live || MayStrike(d, &data), was.wanted || wants, was.needed || !readable}
			wanted, left = wanted || wants, left || worthwhile && !wants
		}
		if left {
			p.Left++
		}
		if !readable {
			p.Skipped++
		} else if wanted {
			p.DataFiles, p.bytes = p.DataFiles+1, p.bytes+data.File.Size
		}
		return nil
	})
	for i := range v.deletes {
		d := &v.deletes[i]
		id := manifest.IDOf(d)
		verdict := verdicts[id]
		if p.chosen[id] || verdict.needed || verdict.live && !verdict.wanted || !v.writable[d.SpecID] {
			continue
		}
		p.chosen[id], p.DeleteFiles = true, p.DeleteFiles+1
		if !verdict.live {
			p.DeadFiles++
		} else if d.Content == iceberg.EntryContentEqDeletes {
			p.EqualityFiles, p.keys = p.EqualityFiles+1, p.keys+d.Rows
		}
	}
	return err
}

// MayStrike reports whether a delete file that the index gives for a data file can delete any of its rows. Position
// deletes that several data files share seem to apply to the output of their compaction, but cannot name a file that
// was added after them. That is good enough to count by. A run reads such a delete file before it drops it.
func MayStrike(d, data *manifest.Entry) bool {
	shared := d.File.Content == iceberg.EntryContentPosDeletes && d.File.ReferencedFile == ""
	return !shared || d.FileSequenceNumber <= 0 || d.FileSequenceNumber >= data.FileSequenceNumber
}

// worthMerging reports whether the position deletes that name only one data file should be written anew. Several files
// of one commit are left alone, since many positions take several.
func worthMerging(deletes []manifest.Entry, formatVersion int, tiered bool) bool {
	commits, outdated := map[int64]bool{}, false
	for i := range deletes {
		if d := &deletes[i]; d.File.ReferencedFile != "" {
			commits[d.SequenceNumber], outdated = true, outdated || formatVersion >= 3 && !manifest.IsVector(&d.File)
		}
	}
	if tiered {
		return len(commits) >= manyDeleteFiles
	}
	return len(commits) > 1 || outdated
}

// checkDeleteSettings fails if the table's properties ask for delete files that Nilas cannot write.
func checkDeleteSettings(m *metadata.Table) error {
	settings, err := props.ForDeleteFiles(m.Properties(), m.Version())
	if err == nil {
		_, err = props.ForWrite(settings)
	}
	return err
}

// version is the current snapshot of one version of a table, with all its delete files. Unlike the plan of a scan, it
// also has those that apply to nothing.
type version struct {
	*scan.Table
	tree *manifest.Tree
	// data are the data manifests, oldest first.
	data    []manifest.File
	deletes []schema.DataFile
	index   *manifest.DeleteIndex
	// writable has the partition specs whose manifests a commit can write.
	writable map[int]bool
}

func openVersion(ctx context.Context, t *catalog.Table) (*version, error) {
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return nil, err
	}
	tree := manifest.New(t.Store, t.Metadata)
	all, err := tree.List(ctx, at.Snapshot)
	if err != nil {
		return nil, err
	}
	data, deletes := manifest.ByContent(all)
	slices.SortStableFunc(data, func(a, b manifest.File) int { return cmp.Compare(a.MinSequenceNumber, b.MinSequenceNumber) })
	v := &version{Table: at, tree: tree, data: data, index: tree.NewDeleteIndex(), writable: map[int]bool{}}
	for _, spec := range t.Metadata.PartitionSpecs() {
		v.writable[spec.ID()] = tree.CanWrite(spec.ID())
	}
	return v, seq.Each(tree.Live(ctx, deletes...), func(e manifest.Entry) error {
		v.index.Add(e)
		v.deletes = append(v.deletes, e.File)
		return nil
	})
}

// each visits the data files that have deletes.
func (v *version) each(ctx context.Context, visit func(data manifest.Entry, deletes []manifest.Entry) error) error {
	if len(v.deletes) == 0 {
		return nil
	}
	return seq.Each(v.tree.Live(ctx, v.data...), func(data manifest.Entry) error {
		if deletes := v.index.For(data); len(deletes) > 0 {
			return visit(data, deletes)
		}
		return nil
	})
}

// readable reports whether Nilas can find a data file's deleted rows and file new deletes for it.
func (v *version) readable(data *manifest.Entry, deletes []manifest.Entry) bool {
	return !unreadable(data.File) && v.writable[data.File.SpecID] &&
		!slices.ContainsFunc(deletes, func(d manifest.Entry) bool { return unreadable(d.File) })
}
