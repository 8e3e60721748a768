package merge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
)

// plan divides the rows into sections of the given lengths. An input that several sections share is read more than
// once, so plan has it spooled.
func (k *kernel) plan(rows []int64) ([]*section, error) {
	sections, err := plan(k.steps, k.final, len(k.inputs), rows)
	for _, s := range sections {
		for _, p := range s.parts {
			if in := k.inputs[p.input]; p.To < in.rows {
				in.body.keepUntil(math.MaxInt64)
			}
		}
	}
	return sections, err
}

// gatherAll writes, for all rows, the columns that findOrder has not written. groups has the number of rows in each row
// group, and is needed only if pages are copied.
func (k *kernel) gatherAll(ctx context.Context, draft *write.Draft, groups []int64) error {
	sections, err := k.plan([]int64{k.steps[len(k.steps)-1].to})
	if err == nil && k.copies && len(groups) > 1 {
		err = k.noteCuts(sections[0], groups)
	}
	if err != nil {
		return err
	}
	return k.gather(ctx, sections[0], draft, k.gatherers())
}

// noteCuts tells each part of whole, the section of all rows, at which of its input's rows a new row group begins.
func (k *kernel) noteCuts(whole *section, groups []int64) error {
	sections, err := plan(k.steps, k.final, len(k.inputs), groups)
	cuts := make([][]int64, len(k.inputs))
	for _, s := range sections {
		for _, p := range s.parts {
			cuts[p.input] = append(cuts[p.input], p.From)
		}
	}
	for _, p := range whole.parts {
		p.Cuts = cuts[p.input]
	}
	return err
}

// gatherers is how many columns can be gathered side by side. A gatherer keeps at least one other core busy with
// decompressing and compressing, and needs pages of its own from every input, which a stream cannot give.
func (k *kernel) gatherers() int {
	memory, each := k.pageMemory, k.tableFiles.ColumnMemory()
	for _, in := range k.inputs {
		if in.streamed() && !in.body.local {
			return 1
		}
		memory, each = memory-in.cost, each+in.pageCost
	}
	if k.frugal || k.steps[len(k.steps)-1].to < k.leastShared {
		return 1
	}
	return max(min(k.budget.Threads()/2, int(memory/each)), 1)
}

// spareLanes is how many inputs can be read at a time with half of some memory.
func (k *kernel) spareLanes(memory int64) int {
	var largest int64
	for _, in := range k.inputs {
		memory, largest = memory-in.cost, max(largest, in.pageCost)
	}
	return int(min(memory/2/max(largest, 1), sideBySide))
}

// source returns the pages of a part.
func (k *kernel) source(p *part) column.Source {
	in, wanted := k.inputs[p.input], p.Part
	if wanted.Worth = k.tableFiles.WorthCopying; !k.copies || !in.hasFullPages {
		wanted.Together = nil
	}
	if wanted.Together == nil && wanted.To-wanted.From == in.rows {
		return in.pages
	}
	return in.projection.Part(wanted)
}

// gather writes the columns of a section that findOrder has not written. gatherers is how many are written at a time.
func (k *kernel) gather(ctx context.Context, s *section, draft *write.Draft, gatherers int) error {
	lanes := k.lanes(s)
	k.lavish = k.lavish || gatherers > 1
	schedules := make([][]int, gatherers)
	for position := len(k.keys) * column.One(k.inline); position < len(k.layout.Leaves); position++ {
		schedules[position%gatherers] = append(schedules[position%gatherers], position)
	}
	meter := k.newMeter()
	meter.Limit -= int64(gatherers-1) * k.tableFiles.ColumnMemory()
	all, ctx := errs.NewGroup(ctx)
	for _, schedule := range schedules {
		if len(schedule) > 0 {
			all.Go(func() error { return k.newGatherer(s, lanes, schedule).run(ctx, draft, meter) })
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for _, p := range s.parts {
		if in := k.inputs[p.input]; p.To == in.rows {
			in.body.close()
		}
	}
	return nil
}

// gatherer writes some columns of a section, one after another.
type gatherer struct {
	*kernel
	section  *section
	schedule []int
	// There is one feed for each lane, and one cursor for each input.
	feeds   []*column.Feed
	cursors []column.Cursor
	// handovers are the rows, in order, at which a lane goes on to another input.
	handovers []int64
	// w writes the current column.
	w *write.ColumnWriter
}

func (k *kernel) newGatherer(s *section, lanes [][]*part, schedule []int) *gatherer {
	g := &gatherer{kernel: k, section: s, schedule: schedule, cursors: make([]column.Cursor, len(k.inputs))}
	for _, lane := range lanes {
		feed, current := k.newFeed(lane, schedule, k.source), lane[0].input
		for i, p := range lane {
			g.cursors[p.input].Pull = func() (*column.Page, error) {
				// The input that the feed is done with has to let go of its page and its dictionary.
				if current != p.input {
					g.w.Forget(current)
					g.cursors[current].Page, current = column.Page{}, p.input
				}
				return feed.Next()
			}
			if i > 0 {
				g.handovers = append(g.handovers, p.first)
			}
		}
		g.feeds = append(g.feeds, feed)
	}
	slices.Sort(g.handovers)
	return g
}

func (g *gatherer) run(ctx context.Context, draft *write.Draft, meter *column.Meter) error {
	// The last pages of a column are compressed while the next is gathered.
	var closing errs.Group
	closing.SetLimit(2)
	err := column.Consume(ctx, g.feeds, meter, func() error {
		for _, position := range g.schedule {
			for _, p := range g.section.parts {
				g.cursors[p.input].Leaf = g.layout.Leaves[position]
			}
			w := draft.Column(position)
			g.w = w
			err := g.gatherColumn()
			if closing.Go(func() error { return w.Close(err) }); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(err, closing.Wait())
}

func (g *gatherer) gatherColumn() (err error) {
	handovers := g.handovers
	for _, s := range g.section.steps {
		if s.input != mixed {
			err = g.w.Take(g.cursors, uint16(s.input), s.to-s.from)
		}
		// One call of Gather holds a page of each of its inputs, so it must not have two inputs of one lane.
		for from, to := s.from, s.to; s.input == mixed && from < s.to && err == nil; from, to = to, s.to {
			for len(handovers) > 0 && handovers[0] <= from {
				handovers = handovers[1:]
			}
			if len(handovers) > 0 {
				to = min(to, handovers[0])
			}
			err = g.final.within(from, to, func(entries []uint16) error { return g.w.Gather(g.cursors, entries) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
