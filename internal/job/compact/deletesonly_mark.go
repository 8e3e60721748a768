package compact

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// marking is the work on one data file. It finds the rows that sourceFiles delete, and writes the data file's own
// delete files anew unless otherFiles delete all those rows already.
type marking struct {
	outcome
	data manifest.Entry
	// sourceFiles are the chosen equality deletes and the chosen position deletes that it shares with other data files.
	// otherFiles are its remaining position deletes, and merge is set if one of those is chosen.
	sourceFiles, otherFiles []schema.DataFile
	merge                   bool
}

// outcome is the part of a marking that the commit needs.
type outcome struct {
	*marks
	// own are the delete files that name only this data file.
	own        []manifest.FileID
	byEquality bool
}

// newMarking takes over as much of a data file's earlier marks, if it has any, as still holds for its delete files.
func (r *deleteRun) newMarking(data manifest.Entry, deletes []manifest.Entry, before *marks) *marking {
	m := &marking{data: data}
	var sources, others, shared uint64
	for i := range deletes {
		d := &deletes[i].File
		id, equality := manifest.IDOf(d), d.Content == iceberg.EntryContentEqDeletes
		switch own := !equality && d.ReferencedFile != ""; {
		case r.chosen[id] && !own:
			m.sourceFiles, sources = append(m.sourceFiles, *d), sources+r.digest(d)
			m.byEquality = m.byEquality || equality
		case !equality:
			m.otherFiles, others = append(m.otherFiles, *d), others+r.digest(d)
			if own {
				m.own, m.merge = append(m.own, id), m.merge || r.chosen[id]
			} else {
				shared += r.digest(d)
			}
		}
	}
	switch {
	case before == nil || before.sources != sources:
		m.marks = &marks{sources: sources, others: others, shared: shared, resolved: len(m.sourceFiles) == 0}
	case before.others != others:
		m.marks = &marks{sources: sources, others: others, shared: shared, resolved: before.resolved, found: before.found}
	default:
		m.marks = before
	}
	return m
}

// digest hashes a file's identity. A list's digest is the sum of its files' digests, so that it stays the same when
// merging manifests changes their order.
func (r *deleteRun) digest(f *schema.DataFile) uint64 {
	return maphash.Comparable(r.seeds[0], manifest.IDOf(f))
}

// mark carries out the markings that list queues, and returns when their delete files are durable.
//
// Markers mostly wait for storage, so several work side by side as long as each has room for all the keys. Keys that
// spill are left to a single marker, which takes many data files at once so that they share a pass over those keys.
func (r *deleteRun) mark(ctx context.Context, v *version, list func(context.Context, func(*marking) error) error) error {
	// A reader's cache, which is about a sixth of a marker's share, takes some 80 bytes for a key.
	const mostMarkers, leastShare, perKey, perFile = 8, 24 << 20, 6 * 80, 1 << 10
	width := min(max(r.work.Limit()/(leastShare+perKey*r.keys), 1), mostMarkers)
	var batchFiles int64
	if width == 1 {
		batchFiles = r.work.Limit() / 32 / perFile
	}
	batches := make(chan []*marking)
	group, ctx := errs.NewGroup(ctx)
	for range width {
		share := r.work.Split(r.work.Limit() / width)
		group.Go(func() error {
			defer share.Close()
			return r.runMarker(ctx, v, share, batches)
		})
	}
	group.Go(func() error {
		defer close(batches)
		var (
			batch []*marking
			files int64
		)
		flush := func() error {
			select {
			case batches <- batch:
				batch, files = nil, 0
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := list(ctx, func(m *marking) error {
			if batch, files = append(batch, m), files+int64(1+len(m.sourceFiles)+len(m.otherFiles)); files < batchFiles {
				return nil
			}
			return flush()
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		return flush()
	})
	return group.Wait()
}

// marker reads deletes and writes them again. It is for one goroutine.
type marker struct {
	*deleteRun
	at     *version
	reader *scan.Reader
	writer *deletes.Writer
	// waiting has the marks that the writer has been given, by the path of their data file.
	waiting map[string]*marks
}

func (r *deleteRun) runMarker(ctx context.Context, v *version, b *budget.Budget, batches <-chan []*marking) error {
	batch, open := <-batches
	if !open {
		return nil
	}
	w, err := deletes.NewWriter(deletes.ConfigFor(v.Metadata, v.Store, b.Split(b.Limit()/4)))
	if err != nil {
		return err
	}
	k := &marker{deleteRun: r, at: v, reader: scan.NewReader(v.Store, b.Rest()), writer: w, waiting: map[string]*marks{}}
	defer k.reader.Close()
	for ; open; batch, open = <-batches {
		if err = k.resolve(ctx, batch); err != nil {
			break
		}
	}
	added, _, err := w.Close(err)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, f := range added {
		m := k.waiting[f.ReferencedFile]
		m.added, r.written = append(m.added, f), append(r.written, f.Path)
	}
	return err
}

// resolve finds the rows that the sources of each marking delete, and has them written.
func (k *marker) resolve(ctx context.Context, batch []*marking) error {
	// Within a partition the file with the most delete files comes first, so that one pass loads the keys of nearly all.
	slices.SortStableFunc(batch, func(a, b *marking) int {
		return cmp.Or(cmp.Compare(a.data.File.Partition.Key(), b.data.File.Partition.Key()), len(b.sourceFiles)-len(a.sourceFiles))
	})
	var (
		asked []*marking
		files []scan.Held
	)
	for _, m := range batch {
		if m.resolved {
			found, err := budget.Bitmap(m.found)
			if err == nil {
				err = k.write(ctx, m, found)
			}
			if err != nil {
				return err
			}
			continue
		}
		split, err := k.at.Split(new(scan.Query), scan.Task{Entry: m.data, Deletes: m.sourceFiles})
		if err != nil {
			return err
		}
		asked, files = append(asked, m), append(files, scan.Held{Split: split})
	}
	return k.reader.DeletedTogether(ctx, files, func(i int, found *roaring64.Bitmap) (err error) {
		m := asked[i]
		if m.resolved = true; !found.IsEmpty() {
			if m.found, err = k.found.PutBitmap(found); err != nil {
				return err
			}
		}
		return k.write(ctx, m, found)
	})
}

// write gives a data file new delete files, unless the ones that stay delete all the found rows.
func (k *marker) write(ctx context.Context, m *marking, found *roaring64.Bitmap) error {
	defer k.progress(m.data.File.Size, 0)
	if m.checked = true; found.IsEmpty() && !m.merge {
		return ctx.Err()
	}
	deleted, err := k.at.Deleted(ctx, k.reader, scan.Task{Entry: m.data, Deletes: m.otherFiles})
	if err != nil {
		return err
	}
	before := deleted.GetCardinality()
	deleted.Or(found)
	if m.replaced = m.merge || deleted.GetCardinality() > before; !m.replaced || deleted.IsEmpty() {
		return nil
	}
	k.waiting[m.data.File.Path] = m.marks
	return k.writer.Write(ctx, m.data.File, nil, deleted)
}
