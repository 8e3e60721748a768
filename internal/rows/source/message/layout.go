package message

import (
	"math"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Decoder makes the rows of the messages of one block. It runs on a core of the budget, and so must not wait for
// anything. It may change the fields of a message, but not the bytes that they point to.
type Decoder interface {
	// Note adds what a message shows of the columns to shape, and passes over a bad message.
	Note(m *Message, r *infer.Reader, shape *infer.Shape)
	// Append adds the rows of a message to a builder, which is the same in every call. It sets Fault, Fatal or Skipped
	// in r. After a fault, the caller undoes what was appended.
	Append(m *Message, to *columns.Builder, r *format.Record)
}

// Layout reads blocks of frames. It implements format.Layout.
type Layout struct {
	// Partitions are those that the frames refer to by index.
	Partitions []Partition
	NewDecoder func() Decoder

	// through has, for each partition, the highest offset to skip.
	through []int64
	skipped atomic.Int64
}

// Skip makes later passes leave out each partition's messages up to and including the offset that stored returns for
// it, if it has one. It starts the count of Skipped anew.
func (l *Layout) Skip(stored func(Partition) (offset int64, has bool)) {
	l.through = make([]int64, len(l.Partitions))
	for i, p := range l.Partitions {
		l.through[i] = math.MinInt64
		if offset, has := stored(p); has {
			l.through[i] = offset
		}
	}
	l.skipped.Store(0)
}

// Skipped is the number of messages that converting has left out.
func (l *Layout) Skipped() int64 { return l.skipped.Load() }

// Place returns the partition and the offset of the message whose frame starts at a position in a block.
func (l *Layout) Place(b *textio.Block, position int) (*Partition, int64) {
	partition, offset := framePlace(b.Data[position:])
	return &l.Partitions[partition], offset
}

// Cut implements format.Layout.
func (l *Layout) Cut(frames []byte, _ bool) int {
	length, _ := l.Take(frames, math.MaxInt64)
	return length
}

// Take implements format.Layout.
func (*Layout) Take(frames []byte, limit int64) (length int, n int64) {
	for ; n < limit && len(frames)-length >= frameHead && frameLength(frames[length:]) <= len(frames)-length; n++ {
		length += frameLength(frames[length:])
	}
	return length, n
}

// ByLine implements format.Layout.
func (*Layout) ByLine() bool { return false }

// Footer implements format.Layout.
func (*Layout) Footer(b *textio.Block) (int, error) { return len(b.Data), nil }

// Loosen implements format.Layout.
func (*Layout) Loosen(b *textio.Block) (int, error) { return len(b.Data), nil }

// Loose implements format.Layout.
func (l *Layout) Loose() format.Layout { return l }

// Unfinished implements format.Layout.
func (*Layout) Unfinished(frames []byte) (int, bool) { return len(frames), false }

// Survey implements format.Layout. Reading reports the bad messages, also where they leave no columns to infer.
func (l *Layout) Survey(b *textio.Block, r *infer.Reader, shape *infer.Shape) (bool, error) {
	c := cursor{layout: l, frames: b.Data, decoder: l.NewDecoder()}
	for pruned := 0; len(shape.Fields) <= format.MaxColumns && c.advance(); {
		if c.decoder.Note(&c.message, r, shape); c.end-pruned > infer.PruneEvery {
			pruned = c.end
			shape.Prune()
		}
	}
	return false, nil
}

// Convert implements format.Layout.
func (l *Layout) Convert(b *textio.Block, to *columns.Builder) (format.Cursor, *columns.Error) {
	return &cursor{layout: l, frames: b.Data, decoder: l.NewDecoder(), builder: to}, nil
}

// cursor walks the messages of one block.
type cursor struct {
	layout  *Layout
	frames  []byte
	decoder Decoder
	builder *columns.Builder

	// message is the current one, and start and end are the bounds of its frame.
	message    Message
	start, end int
	skipped    int64
}

// advance moves to the next message that is not skipped, and reports whether there is one.
func (c *cursor) advance() bool {
	for ; c.end < len(c.frames); c.skipped++ {
		c.start, c.end = c.end, c.end+frameLength(c.frames[c.end:])
		frame := c.frames[c.start:c.end]
		if partition, offset := framePlace(frame); c.layout.through == nil || offset > c.layout.through[partition] {
			c.message.Partition, c.message.Offset = c.layout.Partitions[partition], offset
			readFrame(frame, &c.message)
			return true
		}
	}
	return false
}

// Next implements format.Cursor.
func (c *cursor) Next(r *format.Record) bool {
	if !c.advance() {
		c.layout.skipped.Add(c.skipped)
		return false
	}
	r.Offset, r.Text = c.start, c.message.Value
	c.decoder.Append(&c.message, c.builder, r)
	return true
}
