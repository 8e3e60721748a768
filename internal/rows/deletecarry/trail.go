package deletecarry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// trail records how far the deletes of one rewrite have been carried.
type trail struct {
	*Rewrite
	stash   *budget.Stash
	inputs  []input
	outputs []output

	// waiting has, for each input, the positions that are yet to be followed: count in all, and at most batch.
	waiting      []*roaring64.Bitmap
	count, batch int64
}

type input struct {
	// deletes are the delete files that have been read for the input, and positions is a stashed bitmap of their rows.
	deletes   []manifest.FileID
	positions budget.Piece
}

type output struct {
	data      *schema.DataFile
	positions budget.Piece
	// deletes are the delete files that hold exactly the positions, or nil if those files are yet to be written.
	deletes []schema.DataFile
}

// files returns the outputs' delete files. t may be nil.
func (t *trail) files() (files []schema.DataFile) {
	if t == nil {
		return nil
	}
	for _, o := range t.outputs {
		files = append(files, o.deletes...)
	}
	return files
}

// stale returns the outputs that need a new delete file.
func (t *trail) stale() (outputs []*output) {
	for i := range t.outputs {
		if o := &t.outputs[i]; o.deletes == nil && o.positions.Len() > 0 {
			outputs = append(outputs, o)
		}
	}
	return outputs
}

// errUndone means that a row which was carried as deleted is live again, as after a rollback. The trail then starts
// anew.
var errUndone = errors.New("a delete was undone")

// extend brings a rewrite's trail up to the deletes of tasks, which has one for each input.
func (c *Carrier) extend(ctx context.Context, current *catalog.Table, r *Rewrite, tasks []scan.Task) error {
	if t := c.trails[r]; t != nil {
		if err := t.extend(ctx, current, c.reader, tasks); !errors.Is(err, errUndone) {
			return err
		}
	}
	// A position takes two bytes at most, in each of the few bitmaps that it passes through.
	const perPosition = 8
	t := &trail{
		Rewrite: r, stash: c.stash, batch: max(c.eighths(1)/perPosition, 1),
		inputs: make([]input, len(r.Inputs)), outputs: make([]output, len(r.Outputs)), waiting: make([]*roaring64.Bitmap, len(r.Inputs)),
	}
	for i := range t.outputs {
		t.outputs[i].data = &r.Outputs[i]
	}
	c.trails[r] = t
	return t.extend(ctx, current, c.reader, tasks)
}

func (t *trail) extend(ctx context.Context, current *catalog.Table, reader *scan.Reader, tasks []scan.Task) error {
	var (
		changed []scan.Task
		numbers []int
	)
	for i, task := range tasks {
		var ids []manifest.FileID
		for _, d := range task.Deletes {
			ids = append(ids, manifest.IDOf(&d))
		}
		if !slices.Equal(ids, t.inputs[i].deletes) {
			t.inputs[i].deletes, changed, numbers = ids, append(changed, task), append(numbers, i)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	at, err := scan.At(current, scan.Version{})
	if err != nil {
		return err
	}
	add := func(n int, deleted *roaring64.Bitmap) error { return t.add(ctx, numbers[n], deleted) }
	if err := at.EachDeleted(ctx, reader, changed, add); err != nil {
		return err
	}
	return t.follow(ctx)
}

// add takes all positions that are now deleted from input i, and queues the new ones to be followed.
func (t *trail) add(ctx context.Context, i int, deleted *roaring64.Bitmap) error {
	known, err := budget.Bitmap(t.inputs[i].positions)
	if err != nil {
		return err
	}
	if deleted.AndCardinality(known) != known.GetCardinality() {
		return errUndone
	}
	for it := roaring64.AndNot(deleted, known).Iterator(); it.HasNext(); {
		if t.waiting[i] == nil {
			t.waiting[i] = roaring64.New()
		}
		t.waiting[i].Add(it.Next())
		if t.count++; t.count == t.batch {
			if err := t.follow(ctx); err != nil {
				return err
			}
		}
	}
	t.inputs[i].positions, err = t.stash.PutBitmap(deleted)
	return err
}

// follow finds the waiting positions in the outputs, and marks them as deleted there.
func (t *trail) follow(ctx context.Context) (err error) {
	if t.count == 0 {
		return nil
	}
	moved := t.waiting[0]
	if t.Follow != nil {
		if moved, err = t.Follow(ctx, t.waiting); err != nil {
			return err
		}
	}
	clear(t.waiting)
	t.count = 0

	it := moved.Iterator()
	var first, end uint64
	for i := range t.outputs {
		o := &t.outputs[i]
		if first, end = end, end+uint64(o.data.Rows); !it.HasNext() || it.PeekNext() >= end {
			continue
		}
		positions, err := budget.Bitmap(o.positions)
		if err != nil {
			return err
		}
		for it.HasNext() && it.PeekNext() < end {
			positions.Add(it.Next() - first)
		}
		o.deletes = nil
		if o.positions, err = t.stash.PutBitmap(positions); err != nil {
			return err
		}
	}
	if it.HasNext() {
		return fmt.Errorf("a deleted row of %s or of the files beside it is in none of the files that replace them", t.Inputs[0].File.Path)
	}
	return nil
}
