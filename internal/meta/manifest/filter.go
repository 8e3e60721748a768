package manifest

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
)

// ErrPartialMatch means that a filter would have to cut a file: it is not proven to select all its rows or none.
var ErrPartialMatch = errors.New("the filter matches part of a file")

// Criteria say which entries to remove. An entry is removed if it meets any criterion.
type Criteria struct {
	// Rows removes the files whose rows it selects completely. A data file that it selects in part gives
	// ErrPartialMatch.
	Rows Selection
	// Files are data and delete files. Only the manifests that can hold their partitions are opened.
	Files []schema.DataFile
	// Paths are data files. Every data manifest is opened.
	Paths []string
	// Watch holds delete files that are being added. The filter finds the data files that they refer to, and any
	// deletion vectors of those data files. It removes none of them.
	Watch []schema.DataFile
}

// Filter finds the entries that a commit removes, and rewrites just the manifests that hold them.
type Filter struct {
	tree  *Tree
	rows  Selection
	named map[FileID]bool
	// watched has the paths of data files, with true for one that is getting a deletion vector.
	watched map[string]bool
	// near has the partitions of the named and watched files, by the content of the manifests that list them.
	near     [2]Selection
	anywhere bool
}

// NewFilter returns a filter.
func (t *Tree) NewFilter(c Criteria) (*Filter, error) {
	f := &Filter{tree: t, rows: c.Rows, named: map[FileID]bool{}, watched: map[string]bool{}, anywhere: len(c.Paths) > 0}
	f.rows.tree = t
	var near [2][]Partition
	for _, file := range c.Files {
		content := ContentOf(&file)
		f.named[IDOf(&file)] = true
		near[content] = append(near[content], Partition{file.SpecID, file.Partition})
	}
	for _, path := range c.Paths {
		f.named[FileID{Path: path}] = true
	}
	for _, file := range c.Watch {
		f.watched[referencedFile(&file)] = IsVector(&file)
		for content := range near {
			near[content] = append(near[content], Partition{file.SpecID, file.Partition})
		}
	}
	for content := range near {
		var err error
		if f.near[content], err = t.Select(nil, near[content]); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// ContentOf returns the kind of manifest that lists a file.
func ContentOf(f *schema.DataFile) iceberg.ManifestContent {
	if f.Content == iceberg.EntryContentData {
		return iceberg.ManifestContentData
	}
	return iceberg.ManifestContentDeletes
}

// Dead says which delete files no longer apply to anything.
type Dead struct {
	// Before is the least data sequence number of a live data file, counting those that the commit adds.
	Before int64
	// Removed has the paths of the data files that the commit removes. Their deletion vectors go with them.
	Removed map[string]bool
	// Thorough also removes position delete files that apply only to one removed file, and equality deletes whose
	// sequence number equals Before.
	Thorough bool
}

// holds reports whether an entry is that of a delete file which no longer applies. A nil Dead holds nothing.
func (d *Dead) holds(e *Entry) bool {
	switch f := &e.File; {
	case d == nil || f.Content == iceberg.EntryContentData:
		return false
	case 0 < e.SequenceNumber && e.SequenceNumber < d.Before:
		return true
	case f.Content == iceberg.EntryContentEqDeletes:
		return d.Thorough && e.SequenceNumber == d.Before
	default:
		return (d.Thorough || IsVector(f)) && d.Removed[f.ReferencedFile]
	}
}

// Hit is what a filter finds in one manifest.
type Hit struct {
	Manifest File
	// Removed counts a file once, however many entries it has in the manifest. Duplicates counts the further entries.
	Removed    Tally
	Duplicates int64
	// Named are the removed files that the criteria name, and Watched the watched data files that stay.
	Named   []FileID
	Watched []string
	// AddedBy has, for each of Named, the id of the snapshot that added it.
	AddedBy []int64
	// MinSequenceNumber is the least sequence number of the entries that stay, or math.MaxInt64 if none stays.
	MinSequenceNumber int64

	positions []int32 // The ascending positions of the removed entries among the live ones.
	// stale is set if the manifest still has the bounds of a file that an earlier snapshot removed.
	stale     bool
	rewritten *File
}

func (h *Hit) changes() bool { return len(h.positions) > 0 || h.stale }

// Find returns a hit for each manifest, and opens only the manifests that may hold a match. If dead is given, which
// only delete manifests need, it opens all. It writes nothing. It reuses the hits in known, which are keyed by
// File.Key.
func (f *Filter) Find(ctx context.Context, manifests []File, dead *Dead, known map[string]*Hit) ([]*Hit, error) {
	hits := make([]*Hit, len(manifests))
	group, ctx := errs.NewGroup(ctx)
	group.SetLimit(atOnce(workers, manifests))
	for i, m := range manifests {
		if hits[i] = known[m.Key()]; hits[i] != nil {
			continue
		}
		hits[i] = &Hit{Manifest: m, MinSequenceNumber: m.MinSequenceNumber}
		switch {
		case m.LiveFiles() == 0:
			hits[i].MinSequenceNumber = math.MaxInt64
		case dead != nil, f.anywhere && m.Content == iceberg.ManifestContentData, f.near[m.Content].MayTouch(m), f.rows.MayTouch(m):
			group.Go(func() error { return f.scan(ctx, hits[i], dead) })
		}
	}
	return hits, group.Wait()
}

func (f *Filter) scan(ctx context.Context, hit *Hit, dead *Dead) error {
	hit.MinSequenceNumber = math.MaxInt64
	seen, position := map[FileID]bool{}, int32(-1)
	for e, err := range f.tree.Entries(ctx, hit.Manifest) {
		if err != nil {
			return err
		}
		if e.Status == Deleted {
			hit.stale = hit.stale || HasBounds(&e.File) && f.tree.CanWrite(hit.Manifest.SpecID)
			continue
		}
		position++
		id := IDOf(&e.File)
		remove := f.named[id] || dead.holds(&e)
		if !remove {
			if remove, err = f.judge(&e.File, hit); err != nil {
				return err
			}
		}
		if !remove {
			hit.MinSequenceNumber = min(hit.MinSequenceNumber, e.SequenceNumber)
			continue
		}
		hit.positions = append(hit.positions, position)
		if seen[id] {
			hit.Duplicates++
			continue
		}
		seen[id] = true
		hit.Removed.Add(&e.File)
		if f.named[id] {
			hit.Named, hit.AddedBy = append(hit.Named, id), append(hit.AddedBy, e.SnapshotID)
		}
	}
	return nil
}

// judge decides whether to remove a live file that the criteria do not name.
func (f *Filter) judge(file *schema.DataFile, hit *Hit) (remove bool, err error) {
	data := file.Content == iceberg.EntryContentData
	switch match := f.rows.Match(file); {
	case match == filter.All:
		return true, nil
	case match == filter.Some && data:
		return false, errs.Mark(errs.ErrInvalidInput, "%w", errs.Mark(ErrPartialMatch,
			"the filter may match only part of %s, so it cannot be removed by metadata alone: make the filter follow the partitions, or let the file be rewritten", file.Path))
	case IsVector(file) && f.watched[file.ReferencedFile]:
		return false, errs.Mark(errs.ErrConflict, "%s already has another deletion vector, in %s", file.ReferencedFile, file.Path)
	}
	if _, watched := f.watched[file.Path]; watched && data {
		hit.Watched = append(hit.Watched, file.Path)
	}
	return false, nil
}

// marked streams the live entries of a hit's manifest, with the removed ones as Deleted and the others as Existing.
// keep may change an entry or leave it out. The stream can be read once.
func (t *Tree) marked(ctx context.Context, hit *Hit, keep func(*Entry) bool) iter.Seq2[Entry, error] {
	left, position := hit.positions, int32(-1)
	return t.stream(ctx, []File{hit.Manifest}, func(e *Entry) bool {
		if e.Status == Deleted {
			return false
		}
		position++
		if e.Status = Existing; len(left) > 0 && left[0] == position {
			e.Status, left = Deleted, left[1:]
		}
		return keep(e)
	})
}

// Removed yields the entries that the hits remove. A hit keeps only their positions, so Removed reads the manifests
// again.
func (t *Tree) Removed(ctx context.Context, hits []*Hit) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, hit := range hits {
			if len(hit.positions) == 0 {
				continue
			}
			for e, err := range t.marked(ctx, hit, func(e *Entry) bool { return e.Status == Deleted }) {
				if !yield(e, err) || err != nil {
					return
				}
			}
		}
	}
}

// Apply returns the manifests that result from hits. A manifest without live entries is dropped. A manifest with a
// match, or with the bounds of files that were removed earlier, is rewritten once, however often its hit is applied.
// The new manifest is kept even if all its entries are deleted, since other writers look for those entries.
func (o Output) Apply(ctx context.Context, hits []*Hit) ([]File, error) {
	hits = slices.DeleteFunc(slices.Clone(hits), func(hit *Hit) bool { return hit.Manifest.LiveFiles() == 0 })
	var changed []File
	for _, hit := range hits {
		if hit.changes() {
			changed = append(changed, hit.Manifest)
		}
	}
	files := make([]File, len(hits))
	group, ctx := errs.NewGroup(ctx)
	group.SetLimit(atOnce(writers, changed))
	for i, hit := range hits {
		if files[i] = hit.Manifest; !hit.changes() {
			continue
		}
		group.Go(func() error {
			if hit.rewritten == nil {
				written, err := o.Write(ctx, hit.Manifest.SpecID, hit.Manifest.Content, math.MaxInt64, o.marked(ctx, hit, o.stamp))
				if err != nil {
					return err
				}
				hit.rewritten = &written[0]
			}
			files[i] = *hit.rewritten
			return nil
		})
	}
	return files, group.Wait()
}

// stamp sets the id of this snapshot on a deleted entry, and keeps every entry.
func (o Output) stamp(e *Entry) bool {
	if e.Status == Deleted {
		e.SnapshotID = o.SnapshotID
	}
	return true
}
