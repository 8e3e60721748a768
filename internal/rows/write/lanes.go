package write

import (
	"cmp"
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
)

// feeder is the part of a Writer that moves unsorted rows of few partitions into lanes whenever the buffer has a little.
// They are then encoded only once, and while the next are read.
//
// The feeding stops for good when there are too many partitions at a time, or rows for one whose lane was parked. From
// then on the buffer fills and spills as usual, and a lane whose partition gets more rows is its first run.
type feeder struct {
	// lanes is nil if the writer has none. They take the rows while feeding is set, and have taken some if begun is.
	lanes          *merge.Lanes
	feeding, begun bool
	// fed is the buffer that the latest feed reads in the background. Until awaitFeed, it and the lanes belong to that feed.
	fed      *column.Buffer
	fedSize  int64
	inFlight errs.Group
	// fits is cleared by a feed after which the lanes exceed their memory.
	fits bool
}

// While lanes take the rows, these divide the writer's memory.
const (
	// The first rows wait until they tell how many partitions there are. A short input never gets to the lanes.
	firstFeed, laterFeeds = 12, 48
	// A buffer that is larger than this has rows so large that their copies in the lanes would not fit.
	largestFeed = 6

	laneShare, flightShare, recordShare = 2, 16, 16
)

// laneMemory is what the lanes and the buffer that they read may take.
func (w *Writer) laneMemory(room int64) int64 {
	if !w.begun || !w.feeding {
		return 0
	}
	return room/laneShare + room/flightShare + w.fedSize
}

// feedIfDue calls feed once the buffer has enough rows.
func (w *Writer) feedIfDue(ctx context.Context, room int64) error {
	if size := w.buffer.Size(); size < room/laterFeeds || !w.begun && size < room/firstFeed {
		return nil
	}
	return w.feed(ctx, room)
}

// feedLast gives the last rows to the lanes, if those have the earlier ones, and waits until they have taken them.
func (w *Writer) feedLast(ctx context.Context, room int64) error {
	if !w.begun {
		return nil
	}
	return cmp.Or(w.feed(ctx, room), w.awaitFeed())
}

// feed starts to move the buffer's rows into lanes. If they cannot all go there, it leaves them, and stops the feeding.
func (w *Writer) feed(ctx context.Context, room int64) error {
	if !w.feeding || w.buffer.Len() == 0 {
		return nil
	}
	buffered, err := w.buffered()
	if err = cmp.Or(err, w.awaitFeed()); err != nil {
		return err
	}
	if w.begun && !w.fits || len(buffered) > w.lanes.Most(room/laneShare) || w.partitions.full() || w.buffer.Size() > room/largestFeed ||
		w.lanes.Records() > room/recordShare || slices.ContainsFunc(buffered, (*partition).parked) {
		w.partitions.takeExcess()
		for _, p := range buffered {
			p.rows = nil
		}
		return w.stopFeeding()
	}
	for _, p := range buffered {
		if p.lane == nil {
			p.lane = w.lanes.Add()
		}
		p.lane.Rows, p.rows = p.rows, nil
	}
	w.buffer, w.fed, w.fedSize, w.begun = w.fed, w.buffer, w.buffer.Size(), true
	w.inFlight.Go(func() (err error) {
		defer w.fed.Recycle()
		w.fits, err = w.lanes.Feed(ctx, w.fed, room/laneShare)
		return err
	})
	return nil
}

func (f *feeder) awaitFeed() error { return f.inFlight.Wait() }

func (f *feeder) stopFeeding() error {
	if !f.feeding {
		return nil
	}
	f.feeding = false
	if err := f.awaitFeed(); err != nil {
		return err
	}
	return f.lanes.Park()
}

func (f *feeder) closeLanes() {
	_ = f.awaitFeed() // The rows are written by now, or are not wanted.
	f.lanes.Close()
}

func (p *partition) parked() bool { return p.lane != nil && p.lane.Parked() }

// leaveLane makes the partition's parked lane, if it has one, its first run.
func (p *partition) leaveLane() error {
	if p.lane == nil {
		return nil
	}
	run, err := p.lane.Run()
	p.lane, p.runs = nil, append(p.runs, run)
	return err
}

// finishLane returns the job that writes a partition whose rows are all in its lane.
func (w *Writer) finishLane(p *partition) job {
	return func(ctx context.Context, b *budget.Budget) error { return w.lanes.Finish(ctx, b, p.lane, p.output) }
}
