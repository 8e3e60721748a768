package merge

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
)

// A merge divides its budget into hundredths. The rest is for the footers and the column being written.
const (
	pageShare  = 52 // input pages and dictionaries
	draftShare = 22
	spoolShare = 10 // inputs that are held whole
	orderShare = 3  // each of two orders
)

func share(b *budget.Budget, hundredths int64) int64 { return b.Limit() / 100 * hundredths }

// kernel is one pass over inputs. It first finds the order of their rows, and then gathers the columns by it. Three
// stages run side by side: feeds read and decode a page ahead, the kernel compares and gathers, and the draft's
// goroutines encode and compress.
type kernel struct {
	*Merger
	budget *budget.Budget
	// pageMemory is the part of the budget for the inputs' pages.
	pageMemory int64
	inputs     []*input
	// progress, if set, hears of the bytes that are read.
	progress func(int64)
	// keys are the merger's, or none if the inputs are only to be joined end to end.
	keys []sort.Key
	// inline is set if the keys are written while they are compared. Otherwise they are read again.
	inline bool
	// extents is set if the inputs lie apart.
	extents map[*File]*extent
	// copies is set if pages may be copied.
	copies bool
	// lavish is set once the pass has used spare lanes or several gatherers, which hold more pages than the order
	// needs. frugal forbids both. A lavish pass that runs out of memory is repeated as a frugal one.
	lavish, frugal bool

	// final is the order of the rows, and is nil if there are no keys. steps divide all rows into ranges.
	final *order
	steps []step
}

// newDraft returns a draft for passes to write to. The caller closes it.
func (m *Merger) newDraft(b *budget.Budget, options *write.Options) *write.Draft {
	return write.NewDraft(m.layout, options, b, share(b, draftShare))
}

// pass merges the inputs into the row groups that a draft has begun, and returns their origin.
func (k *kernel) pass(ctx context.Context, draft *write.Draft) (*rowmap.Rows, error) {
	defer k.close()
	err := k.findOrder(ctx, draft)
	if err == nil {
		err = k.gatherAll(ctx, draft, nil)
	}
	if err != nil {
		return nil, err
	}
	return k.origin()
}

func (k *kernel) close() {
	if k.final != nil {
		k.final.stash.Close()
	}
}

func (k *kernel) newMeter() *column.Meter {
	return &column.Meter{Limit: k.pageMemory, Cores: k.budget, Spill: k.budget, Progress: k.progress, Refuse: func(page, _ int64) error {
		// The smallest merge holds a dictionary and two pages of each of two inputs.
		const leastPages = 6
		return k.budget.RowTooLarge("merging pages of "+humanize.IBytes(uint64(page)), page, leastPages*page, k.pageMemory)
	}}
}

// lanes deals the parts of a section out to feeds, with some to spare if there is memory for them.
func (k *kernel) lanes(s *section) [][]*part {
	lanes := s.lanes(1)
	if spare := k.spareLanes(k.pageMemory); !k.frugal && min(spare, len(s.parts)) > len(lanes) {
		lanes, k.lavish = s.lanes(spare), true
	}
	return lanes
}

// newFeed returns the feed of some leaves of a lane's parts.
func (k *kernel) newFeed(lane []*part, leaves []int, source func(*part) column.Source) *column.Feed {
	feed, sources := &column.Feed{Name: k.inputs[lane[0].input].name, Leaves: leaves, Small: true}, make([]column.Source, len(lane))
	for i, p := range lane {
		sources[i], feed.Small = source(p), feed.Small && k.inputs[p.input].small
	}
	feed.Source = column.Concat(sources...)
	return feed
}

// findOrder reads the keys. If they are inline, it writes them to the draft.
func (k *kernel) findOrder(ctx context.Context, draft *write.Draft) (err error) {
	if len(k.keys) == 0 {
		k.steps = endToEnd(k.inputs)
		return nil
	}
	var schedule []int
	for _, key := range k.keys {
		schedule = append(schedule, key.Position)
	}
	var rows, bytes float64
	for _, in := range k.inputs {
		if rows, bytes = rows+float64(in.rows), bytes+in.bytes; !k.inline && in.streamed() {
			in.body.keepUntil(in.projection.End(len(k.keys)))
		}
	}
	lanes := k.keyLanes()
	feeds := make([]*column.Feed, len(lanes))
	for i, lane := range lanes {
		feeds[i] = k.newFeed(lane, schedule, func(p *part) column.Source { return k.inputs[p.input].pages })
	}
	err = column.Consume(ctx, feeds, k.newMeter(), func() (err error) {
		for i := 0; i < len(k.keys) && err == nil; i++ {
			err = k.refine(k.keys[i], lanes, feeds, draft)
		}
		return err
	})
	if err == nil {
		k.steps, err = k.final.steps(k.tableFiles.LeastCopied(bytes / rows))
	}
	return err
}

// refine replaces the order by one that also respects a key.
func (k *kernel) refine(key sort.Key, lanes [][]*part, feeds []*column.Feed, draft *write.Draft) error {
	const enough = 32 << 20 // reading an order back from disk costs next to nothing
	previous := k.final
	if k.final = newOrder(k.budget.Stash(min(share(k.budget, orderShare), enough))); previous != nil {
		defer previous.stash.Close()
	}
	r := newRefiner(k.final, key, len(k.inputs))
	for i, lane := range lanes {
		r.shareFeed(feeds[i], lane, k.inputs)
	}
	for i := 0; i < len(k.inputs) && previous == nil && k.extents != nil; i++ {
		r.startAt(i, k.extents[k.inputs[i].file].start)
	}
	if !k.inline {
		return r.refine(previous, k.inputs)
	}
	// Rows that still tie are equal in this column, so it is final before the order is.
	w, cursors := draft.Column(key.Position), make([]column.Cursor, len(feeds))
	for i, feed := range feeds {
		cursors[i] = column.Cursor{Leaf: key.Leaf, Pull: feed.Current}
	}
	r.follow = func(entries []uint16) error { return w.Gather(cursors, entries) }
	return w.Close(r.refine(previous, k.inputs))
}

// origin returns the row map of the rows in their final order.
func (k *kernel) origin() (*rowmap.Rows, error) {
	origins := make([]*rowmap.Rows, len(k.inputs))
	for i, in := range k.inputs {
		origins[i] = in.origin
	}
	if k.final == nil {
		return rowmap.Join(origins...), nil
	}
	return rowmap.Weave(origins, write.InputMask, k.final.each)
}
