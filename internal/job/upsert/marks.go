package upsert

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// marks are the live rows that a fold takes away. A file is never removed, even if none of its rows is left: a
// compaction that is reading it could then not commit.
type marks struct {
	budget *budget.Budget
	stash  *budget.Stash
	files  []marked
	rows   int64
}

type marked struct {
	file *lookup.File
	// positions is a bitmap, and digest its hash.
	positions budget.Piece
	digest    uint64
}

// deleteFiles are those that were written for a data file, with what they were made from. Many positions take several.
type deleteFiles struct {
	digest     uint64
	earlier    []schema.DataFile
	added      []schema.DataFile
	superseded []schema.DataFile
}

// gather turns sorted places into a bitmap for each file.
func (u *Upsert) gather(ctx context.Context, places *sort.Records) error {
	u.marks.close()
	b := u.Budget.Split(u.share(markShare))
	m := &marks{budget: b, stash: b.Stash(b.Limit())}
	u.marks = m
	var file *lookup.File
	positions := roaring64.New()
	err := places.Drain(ctx, func(_ uint64, place []byte) (err error) {
		if next := u.live.fileAt(place); next != file {
			err, file = m.add(file, positions), next
		}
		positions.Add(uint64(positionAt(place)))
		return err
	})
	if err != nil {
		return err
	}
	return m.add(file, positions)
}

// add takes the positions, if there are any, and clears them.
func (m *marks) add(file *lookup.File, positions *roaring64.Bitmap) error {
	if positions.IsEmpty() {
		return nil
	}
	defer positions.Clear()
	positions.RunOptimize()
	data, err := positions.ToBytes()
	if err != nil {
		return err
	}
	piece, err := m.stash.Put(data)
	m.files = append(m.files, marked{file: file, positions: piece, digest: maphash.Bytes(seed, data)})
	m.rows += int64(positions.GetCardinality())
	return err
}

// close may be called on nil.
func (m *marks) close() {
	if m != nil {
		m.stash.Close()
		m.budget.Close()
	}
}

// writeDeletes makes sure that each marked file has delete files for its marks and its current deletes.
func (u *Upsert) writeDeletes(ctx context.Context, t *catalog.Table) error {
	queue := make(chan marked, len(u.marks.files))
	var done, total int64
	for _, m := range u.marks.files {
		path := m.file.File.Path
		if d := u.deletes[path]; d == nil || d.digest != m.digest || !manifest.SameFiles(d.earlier, m.file.Deletes) {
			u.deletes[path] = &deleteFiles{digest: m.digest, earlier: m.file.Deletes}
			queue <- m
			total += m.file.File.Size
		}
	}
	close(queue)
	// Each file waits for storage. Vectors share theirs, and wait only to read the ones that they supersede.
	const mostWriters, leastShare, vectorsPerWriter = 8, 24 << 20, 32
	width, memory := int64(len(queue)), u.work.Limit()
	if t.Metadata.Version() >= 3 {
		width = (width + vectorsPerWriter - 1) / vectorsPerWriter
	}
	width = min(width, mostWriters, max(1, memory/leastShare))

	var mutex sync.Mutex
	writers, ctx := errs.NewGroup(ctx)
	for range width {
		writers.Go(func() error {
			b := u.work.Keep().Split(memory / width)
			defer b.Close()
			w, err := deletes.NewWriter(u.deleteConfig(t, b))
			if err != nil {
				return err
			}
			for m := range queue {
				var positions *roaring64.Bitmap
				positions, err = budget.Bitmap(m.positions)
				if err = cmp.Or(err, ctx.Err()); err == nil {
					err = w.Write(ctx, m.file.File, m.file.Deletes, positions)
				}
				if err != nil {
					break
				}
				mutex.Lock()
				done += m.file.File.Size
				u.Progress("writing deletes", done, total)
				mutex.Unlock()
			}
			added, superseded, err := w.Close(err)
			mutex.Lock()
			defer mutex.Unlock()
			for _, f := range added {
				d := u.deletes[f.ReferencedFile]
				d.added, u.written[f.Path] = append(d.added, f), true
			}
			for _, f := range superseded {
				d := u.deletes[f.ReferencedFile]
				d.superseded = append(d.superseded, f)
			}
			return err
		})
	}
	return writers.Wait()
}

func (u *Upsert) deleteConfig(t *catalog.Table, b *budget.Budget) deletes.WriterConfig {
	return deletes.ConfigFor(t.Metadata, store.DryRunIf(u.DryRun, t.Store), b)
}
