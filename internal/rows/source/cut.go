package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

const (
	// idleAfter is the silence that ends a segment which has no time limit.
	idleAfter = 2 * time.Second
	// maxSegment bounds the spill file of a stream that has a backlog.
	maxSegment = 1 << 30
	// drainFor is how long a stream is still read after Stop, for what its producer has already written.
	drainFor = 300 * time.Millisecond
	// signalLag is how long Stop may come after the end of the input, when one signal ends the producer too.
	signalLag = 100 * time.Millisecond
)

// Pace says where a stream is cut into segments.
type Pace struct {
	// Every is how long a segment lasts from its first record, and Rows how many records it has. Zero is no limit.
	Every time.Duration
	Rows  int64
	// Stop ends the stream. The whole records that have arrived make its last segment.
	Stop <-chan struct{}
}

// Cut yields the records of the source as segments: sources that can be read any number of times, until the next is
// yielded. A segment ends when it is due, whether or not more input comes. There is at least one, unless an error comes
// first. A segment is held in half of the source's budget, and spills beyond that. It is read within reading.
func (s *Source) Cut(ctx context.Context, pace Pace, reading *budget.Budget) iter.Seq2[*Source, error] {
	return s.segments(ctx, pace, reading, s.feed)
}

// CutBatches is Cut for Arrow batches. It may end while the iterator is waiting for a batch, which it then drops.
func CutBatches(
	ctx context.Context, c Config, batches iter.Seq2[arrow.RecordBatch, error], pace Pace, reading *budget.Budget,
) (iter.Seq2[*Source, error], error) {
	s, err := newSource(c)
	if err != nil {
		return nil, err
	}
	return s.segments(ctx, pace, reading, func(ctx context.Context, send func(chunk) bool) error { return feedBatches(ctx, batches, send) }), nil
}

// Start says where in the input a segment starts.
func (s *Source) Start() string {
	if s.messages != nil {
		return "the first message after the table's stored offsets"
	}
	if len(s.files) == 0 {
		return "the end of the input"
	}
	p := s.files[0].part
	if p.arrow != nil {
		return fmt.Sprintf("%s, row %d", p.header.path, p.first+1)
	}
	return p.header.place(p.first)
}

// cutter gathers chunks into segments.
type cutter struct {
	Pace
	source *Source
	// reading is the budget of the segments.
	reading *budget.Budget
	yield   func(*Source, error) bool
	due     *time.Timer
	// yielded says whether there has been a segment.
	yielded bool

	stash       *budget.Stash
	files       []*file
	rows, bytes int64
}

func (s *Source) segments(
	ctx context.Context, pace Pace, forSegments *budget.Budget, feed func(context.Context, func(chunk) bool) error,
) iter.Seq2[*Source, error] {
	return func(yield func(*Source, error) bool) {
		c := &cutter{Pace: pace, source: s, reading: forSegments, yield: yield, due: time.NewTimer(time.Hour)}
		c.reset()
		defer func() { c.stash.Close() }()

		reading, endReading := context.WithCancel(ctx)
		chunks, abandoned := make(chan chunk), make(chan struct{})
		var failure error
		go func() {
			defer close(chunks)
			err := errs.Catch(func() error {
				return feed(reading, func(ch chunk) bool {
					select {
					case chunks <- ch:
						return true
					case <-abandoned:
						return false
					}
				})
			})
			if reading.Err() == nil {
				failure = err
			}
		}()
		defer func() {
			endReading()
			close(abandoned)
			for range chunks {
			}
		}()

		for stop, more := pace.Stop, true; more; {
			select {
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			case <-stop:
				stop = nil
				defer time.AfterFunc(drainFor, endReading).Stop()
			case <-c.due.C:
				more = c.flush()
			case ch, ok := <-chunks:
				if !ok {
					c.end(cmp.Or(ctx.Err(), failure))
					return
				}
				more = c.add(ch)
			}
		}
	}
}

// end yields the last segment, and then the failure if there is one.
func (c *cutter) end(failure error) {
	if (len(c.files) > 0 || !c.yielded && failure == nil) && !c.flush() {
		return
	}
	if failure != nil {
		c.yield(nil, failure)
	}
}

func (c *cutter) reset() {
	b := c.source.config.Budget
	c.due.Stop()
	c.stash, c.files, c.rows, c.bytes = b.Stash(b.Limit()/2), nil, 0, 0
}

// flush yields the segment, and reports whether to go on.
func (c *cutter) flush() bool {
	s := c.source
	segment := &Source{config: s.config, settings: s.settings, buffers: s.buffers, warned: s.warned, earlier: s.earlier,
		listing: listing{files: c.files, keys: s.keys}}
	segment.config.Budget = c.reading
	more := c.yield(segment, nil)
	s.earlier, c.yielded = cmp.Or(segment.shape, s.earlier), true
	c.stash.Close()
	c.reset()
	return more
}

// room returns how many more records the segment takes, or 0 for any number. After Stop the limit is lifted, so that
// the rest of the input takes a single commit.
func (c *cutter) room() int64 {
	select {
	case <-c.Stop:
		return 0
	default:
		return max(0, c.Rows-c.rows)
	}
}

// stopsSoon reports whether the input ended because the stream is being stopped.
func (p Pace) stopsSoon() bool {
	if p.Stop == nil {
		return false
	}
	select {
	case <-p.Stop:
		return true
	case <-time.After(signalLag):
		return false
	}
}

func (c *cutter) add(ch chunk) bool {
	defer ch.release()
	for _, text := range ch.warnings {
		c.source.warn(text)
	}
	switch {
	case (ch.apart || ch.unended) && c.stopsSoon():
		c.end(nil)
		return false
	case ch.unended:
		c.end(errs.Invalid("%s: the input ends within the line, so %q may be cut short and was not loaded; in a stream, the last line of CSV needs its line end too",
			ch.header.place(ch.first), excerpt(string(ch.text))))
		return false
	case ch.apart && len(c.files) > 0 && !c.flush():
		return false
	}
	for !ch.empty() {
		if len(c.files) == 0 || c.Every == 0 {
			c.due.Reset(cmp.Or(c.Every, idleAfter))
		}
		room := c.room()
		rows, err := c.partFor(&ch).take(&ch, room)
		if err != nil {
			c.yield(nil, err)
			return false
		}
		if c.rows += rows; (room > 0 && rows == room || c.bytes >= maxSegment) && !c.flush() {
			return false
		}
	}
	return true
}

func (c *cutter) partFor(ch *chunk) *part {
	if n := len(c.files); n > 0 && c.files[n-1].part.header == ch.header {
		return c.files[n-1].part
	}
	f := &file{path: ch.header.path, constants: ch.header.constants}
	f.part = &part{cutter: c, file: f, header: ch.header, first: ch.first}
	c.files = append(c.files, f)
	return f.part
}

// part is what a segment has of one file: UTF-8 text from the start of a record on, or an Arrow IPC stream.
type part struct {
	cutter *cutter
	file   *file
	header *header
	// first is the line that the text starts in, or the number of rows before the batches.
	first  int64
	pieces []budget.Piece
	arrow  *ipc.Writer
	buf    bytes.Buffer
}

func (p *part) put(data []byte) error {
	piece, err := p.cutter.stash.Put(data)
	p.pieces = append(p.pieces, piece)
	p.file.size += int64(len(data))
	p.cutter.bytes += int64(len(data))
	return err
}

// take moves up to limit records from the front of a chunk to the part, or any number if limit is 0. In that case it
// does not count the records of text.
func (p *part) take(ch *chunk, limit int64) (rows int64, err error) {
	if ch.batch == nil {
		n := len(ch.text)
		if limit > 0 {
			// If fewer than limit records are found, any text after them is taken too, so that reading reports its
			// fault.
			if n, rows = ch.header.layout.Take(ch.text, limit); rows < limit {
				n = len(ch.text)
			}
		}
		taken := ch.text[:n]
		ch.text, ch.first = ch.text[n:], ch.first+textio.Lines(taken)
		return rows, p.put(taken)
	}
	if rows = min(ch.batch.NumRows()-ch.taken, ch.stride); limit > 0 {
		rows = min(rows, limit)
	}
	if p.arrow == nil {
		p.arrow = ipc.NewWriter(&p.buf, ipc.WithSchema(ch.batch.Schema()))
	}
	slice := ch.batch.NewSlice(ch.taken, ch.taken+rows)
	defer slice.Release()
	ch.taken, ch.first = ch.taken+rows, ch.first+rows
	defer p.buf.Reset()
	if err := p.arrow.Write(slice); err != nil {
		return 0, err
	}
	return rows, p.put(p.buf.Bytes())
}

// open returns the part as an input. It reuses the header that was read from the start of the file.
func (p *part) open(s *Source, piece piece) (in *input, err error) {
	h := *p.header
	h.piece, h.warnings = piece, nil
	readers := make([]io.Reader, len(p.pieces))
	for i, stashed := range p.pieces {
		readers[i] = stashed.Reader()
	}
	in = &input{source: s, header: &h, stored: counter{Reader: io.MultiReader(readers...)}}
	if p.arrow != nil {
		h.kind, h.rowsBefore = s.formats.named("arrow"), p.first
		in.text, err = textio.Open(&in.stored, nil, s.buffers)
		return in, err
	}
	in.text = textio.Resume(&in.stored, s.buffers)
	in.text.Line = p.first
	return in, nil
}
