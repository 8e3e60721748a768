package column

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/nilas-io/nilas/internal/errs"
)

// Source yields the pages of some leaves of a layout, given by their positions: all pages of the first leaf, then all
// of the second, and so on. No page is empty. The pages are granted by m, and the caller releases them.
type Source func(ctx context.Context, leaves []int, m *Meter) iter.Seq2[*Page, error]

// Concat returns the source that has the rows of parts, end to end.
func Concat(parts ...Source) Source {
	if len(parts) == 1 {
		return parts[0]
	}
	return func(ctx context.Context, leaves []int, m *Meter) iter.Seq2[*Page, error] {
		return func(yield func(*Page, error) bool) {
			for i := range leaves {
				for _, part := range parts {
					for p, err := range part(ctx, leaves[i:i+1], m) {
						if !yield(p, err) || err != nil {
							return
						}
					}
				}
			}
		}
	}
}

var errDrained = errors.New("it has fewer rows than were expected")

// Feed reads leaves of a source on a goroutine of its own, a page ahead of their consumer unless the page
// that is in use takes much of the memory.
type Feed struct {
	// Name is the source's, for errors.
	Name   string
	Source Source
	Leaves []int
	// Small promises that there is memory for all the pages at once. They are then read in one go, which costs less than
	// a goroutine that hands each over.
	Small bool

	// ready are the pages of a small feed, once pages is closed.
	ready []*Page
	ctx   context.Context
	pages chan fed
	// current is the page that the consumer is using.
	current fed
}

// fed is a page on its way to the consumer. If released is not nil, the feed reads no further until the consumer has
// released the page and closed that channel.
type fed struct {
	page     *Page
	released chan struct{}
}

// Consume runs the feeds while use reads them. It fails unless use reads every one to its end.
func Consume(ctx context.Context, feeds []*Feed, m *Meter, use func() error) error {
	running, ctx := errs.NewGroup(ctx)
	small := make(chan *Feed, len(feeds))
	for _, f := range feeds {
		if f.ctx, f.pages = ctx, make(chan fed); f.Small {
			small <- f
		} else {
			running.Go(func() error { return f.run(m) })
		}
	}
	close(small)
	for range min(len(small), runtime.GOMAXPROCS(0)) {
		running.Go(func() error {
			for f := range small {
				if err := f.readAll(m); err != nil {
					return err
				}
			}
			return nil
		})
	}
	running.Go(func() error {
		if err := use(); err != nil {
			return err
		}
		for _, f := range feeds {
			if _, err := f.Next(); err == nil {
				return fmt.Errorf("%s: it has more rows than were expected", f.Name)
			} else if !errors.Is(err, errDrained) {
				return err
			}
		}
		return nil
	})
	return running.Wait()
}

func (f *Feed) readAll(m *Meter) error {
	f.ready = make([]*Page, 0, len(f.Leaves))
	for p, err := range f.Source(f.ctx, f.Leaves, m) {
		if err != nil {
			return err
		}
		f.ready = append(f.ready, p)
	}
	close(f.pages)
	return f.ctx.Err()
}

func (f *Feed) run(m *Meter) error {
	for p, err := range f.Source(f.ctx, f.Leaves, m) {
		if err != nil {
			return err
		}
		next := fed{page: p}
		if max(p.Footprint(), p.held) > max(m.Limit/8, leastSpilled) {
			next.released = make(chan struct{})
		}
		select {
		case f.pages <- next:
		case <-f.ctx.Done():
			return f.ctx.Err()
		}
		if next.released != nil {
			select {
			case <-next.released:
			case <-f.ctx.Done():
				return f.ctx.Err()
			}
		}
	}
	close(f.pages)
	return nil
}

// Next returns the next page, which ends the life of the one before.
func (f *Feed) Next() (*Page, error) {
	if f.current.page.Release(); f.current.released != nil {
		close(f.current.released)
	}
	f.current = fed{}
	select {
	case next, ok := <-f.pages:
		if !ok && len(f.ready) > 0 {
			next, f.ready, ok = fed{page: f.ready[0]}, f.ready[1:], true
		}
		if f.current = next; !ok {
			return nil, fmt.Errorf("%s: %w", f.Name, errDrained)
		}
		return next.page, nil
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
}

// Current returns the page that Next returned last.
func (f *Feed) Current() (*Page, error) { return f.current.page, nil }
