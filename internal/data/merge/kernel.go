package merge

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
)

// A merge divides its budget into hundredths. The rest is for the footers and the column being written.
const (
	pageShare  = 52 // input pages and dictionaries
	draftShare = 22
	spoolShare = 10 // inputs that are held whole
	orderShare = 3  // each of two orders
)

func share(b *budget.Budget, hundredths int64) int64 { return b.Limit() / 100 * hundredths }

// kernel is one pass over inputs that are all open at once. One goroutine for each input reads and
// decodes a page ahead, the caller's compares and gathers, and the draft's encode and compress.
type kernel struct {
	*Merger
	budget *budget.Budget
	inputs []*input
	feeds  []*feed
	draft  *parquet.Draft
	// keys are the merger's, or none if the inputs are only to be joined end to end.
	keys []Key
	// origin is set by run.
	origin *rowmap.Rows
}

// newDraft returns a draft for passes to write to. The caller closes it.
func (m *Merger) newDraft(b *budget.Budget, options *parquet.Options) *parquet.Draft {
	return parquet.NewDraft(m.layout, options, b.Share(share(b, draftShare)))
}

// pass merges inputs by keys into the row groups that draft has begun, and returns their origin. If it fails, it
// drops those.
func (m *Merger) pass(ctx context.Context, b *budget.Budget, inputs []*input, keys []Key, draft *parquet.Draft) (*rowmap.Rows, error) {
	k := &kernel{Merger: m, budget: b, inputs: inputs, keys: keys, draft: draft}
	var schedule []int
	if !m.inline {
		for _, key := range keys {
			schedule = append(schedule, key.column)
		}
	}
	for column := range m.layout.Leaves {
		schedule = append(schedule, column)
	}

	pages := b.Share(share(b, pageShare))
	running, ctx := errgroup.WithContext(ctx)
	for _, in := range inputs {
		f := &feed{input: in, layout: m.layout, budget: pages, pages: make(chan grantedPage)}
		k.feeds = append(k.feeds, f)
		running.Go(func() error { return f.run(ctx, schedule) })
	}
	running.Go(func() error { return k.run(ctx) })
	err := running.Wait()
	if err != nil {
		draft.Undo()
	}
	return k.origin, err
}

func (k *kernel) newOrder() *order {
	const enough = 32 << 20 // reading an order back from disk costs next to nothing
	return newOrder(k.budget.Stash(min(share(k.budget, orderShare), enough)))
}

func (k *kernel) run(ctx context.Context) error {
	current := k.newOrder()
	defer func() { current.stash.Close() }()
	if err := current.concatenate(k.inputs); err != nil {
		return err
	}
	pull := func(input int) (*parquet.Page, error) { return k.feeds[input].next(ctx) }
	written := 0
	for _, key := range k.keys {
		previous := current
		current = k.newOrder()
		var err error
		if k.inline {
			// Rows that still tie are equal in this column, so it is final before the order is.
			written++
			err = k.column(key.column, func(i int) (*parquet.Page, error) { return k.feeds[i].current.Page, nil },
				func(gather func([]uint16) error) error {
					return refine(previous, current, key, len(k.inputs), pull, gather)
				})
		} else {
			err = refine(previous, current, key, len(k.inputs), pull, nil)
		}
		if previous.stash.Close(); err != nil {
			return err
		}
	}
	for column := written; column < len(k.layout.Leaves); column++ {
		if err := k.column(column, pull, current.each); err != nil {
			return err
		}
	}
	// Every feed has been drained, unless an input has more rows than it was counted with.
	for _, f := range k.feeds {
		if _, err := f.next(ctx); !errors.Is(err, errDrained) {
			return f.input.fail(errors.Join(errors.New("it has more rows than were expected"), err))
		}
	}
	return k.trace(current)
}

func (k *kernel) trace(final *order) (err error) {
	origins := make([]*rowmap.Rows, len(k.inputs))
	for i, in := range k.inputs {
		origins[i] = in.origin
	}
	if len(k.keys) == 0 {
		k.origin = rowmap.Join(origins...)
	} else {
		k.origin, err = rowmap.Weave(origins, parquet.InputMask, final.each)
	}
	return err
}

// column writes one leaf from the pages that pull returns, in the order that drive feeds to its argument.
func (k *kernel) column(column int, pull func(input int) (*parquet.Page, error), drive func(gather func([]uint16) error) error) error {
	cursors := make([]parquet.Cursor, len(k.inputs))
	for i := range cursors {
		cursors[i] = parquet.Cursor{Leaf: k.layout.Leaves[column], Pull: func() (*parquet.Page, error) { return pull(i) }}
	}
	w := k.draft.Column(column)
	return w.Close(drive(func(entries []uint16) error { return w.Gather(cursors, entries) }))
}
