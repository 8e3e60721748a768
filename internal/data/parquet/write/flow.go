package write

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
)

// flow takes the pages of a row group to its file as they are finished. It serves where the columns are written in their
// order, so that only the pages of a chunk whose dictionary is still growing have to wait.
type flow struct {
	queue chan *slot
	// room holds the writer back when the file is slower. It has half of memory.
	room   *semaphore.Weighted
	memory int64
	// held is the size of the buffers that wait. A page for which there is no memory waits in the draft's stash.
	held atomic.Int64
}

// slot is a page on its way to a file.
type slot struct {
	piece *budget.Piece
	// buffer is the pooled memory that the piece lies in, if it does.
	buffer []byte
	// size is a guess, and done is closed once the page is stored or has failed.
	size int64
	done chan struct{}
}

// Flow calls fill, which writes all columns of the draft's only row group in their order and from one goroutine, and adds
// the row group to a file meanwhile. The pages in between take memory.
func (d *Draft) Flow(file *FileWriter, memory int64, fill func() error) error {
	const mostPages = 4096
	f := &flow{queue: make(chan *slot, mostPages), room: semaphore.NewWeighted(memory / 2), memory: memory}
	d.flow = f
	var emitting errgroup.Group
	emitting.Go(func() error {
		for s := range f.queue {
			<-s.done
			if d.failure() == nil {
				d.fail(errs.Catch(func() error { return file.send(*s.piece) }))
			}
			*s.piece = s.piece.Emptied()
			f.held.Add(-int64(cap(s.buffer)))
			column.Give(s.buffer)
			f.room.Release(s.size)
		}
		return d.failure()
	})
	err := fill()
	close(f.queue)
	if failure := emitting.Wait(); err == nil {
		err = failure
	}
	if err != nil {
		return err
	}
	d.groups[0].sent = true
	return file.Add(d.groups[0])
}

// keep stores a page in its slot, and takes over its buffer.
func (d *Draft) keep(s *slot, page column.Sealed) (err error) {
	if f, size := d.flow, int64(cap(page.Buffer)); f != nil {
		if f.held.Add(size) <= f.memory {
			*s.piece, s.buffer = budget.InMemory(page.Bytes), page.Buffer
			return nil
		}
		f.held.Add(-size)
	}
	*s.piece, err = d.stash.Put(page.Bytes)
	column.Give(page.Buffer)
	return err
}

// send queues the pages that come next in the file.
func (f *flow) send(slots ...*slot) {
	for _, s := range slots {
		s.size = min(s.size, f.memory/2)
		_ = f.room.Acquire(context.Background(), s.size) // only a context can make it fail
		f.queue <- s
	}
}
