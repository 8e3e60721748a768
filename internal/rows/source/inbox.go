package source

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Inbox gathers the messages of one table, unparsed, until they are taken as a segment. It is not safe for concurrent
// use, but it may be filled while a segment that was taken is being read. Its segments are read one at a time.
type Inbox struct {
	source *Source
	name   string
	memory int64
	// earlier is the shape of the last segment that was closed.
	earlier atomic.Pointer[infer.Shape]

	// partitions lists all that the inbox has met, index finds their places, and latest is the place last asked for.
	partitions []message.Partition
	index      map[message.Partition]int
	latest     int
	// next has, for each partition, the offset before which all messages have been added or passed, in any segment.
	next []int64
	// moved is set if next has changed since the last segment.
	moved bool

	// The frames of the coming segment are in pieces, and then in pending.
	stash       *budget.Stash
	pieces      []budget.Piece
	pending     []byte
	count, size int64
	// shared, if set, is the caller's stash, which takes the pieces instead.
	shared *budget.Stash
}

// NewInbox returns an empty inbox, which errors call by name. Each segment holds up to memory bytes, which the caller
// has set aside, and spills the rest. Segments are read within c.Budget, or within another budget of its size. The
// caller closes the inbox.
func NewInbox(c Config, name string, memory int64) (*Inbox, error) {
	s, err := newSource(c)
	if err != nil {
		return nil, err
	}
	if k := s.formats.chosen; k != nil && !k.isText() {
		return nil, errs.Invalid("{InputOptions.Format} is %s, but messages are read as json, csv, tsv or %s", c.Format, debeziumFormat)
	}
	if c.Encoding != "" {
		return nil, errs.Invalid("messages are read as UTF-8: leave {InputOptions.Encoding} out")
	}
	if _, isCSV := s.csvFormat(); isCSV {
		s.config.NoHeader = true
	}
	return &Inbox{source: s, name: name, memory: memory, index: map[message.Partition]int{}, stash: c.Budget.Stash(memory)}, nil
}

// KeepIn makes the inbox keep the coming segment in a stash that it shares with others. The caller closes that after the
// segment.
func (in *Inbox) KeepIn(shared *budget.Stash) { in.shared = shared }

// HasEvents reports whether the messages are change events, and not rows.
func (in *Inbox) HasEvents() bool { return in.source.HasEvents() }

// Add copies a message into the coming segment. The messages of a partition must come in order.
func (in *Inbox) Add(_ context.Context, m *message.Message) error {
	before := len(in.pending)
	in.pending = message.AppendFrame(in.pending, in.pass(m.Partition, m.Offset+1), m)
	in.count, in.size = in.count+1, in.size+int64(len(in.pending)-before)
	if int64(len(in.pending)) < min(in.memory/8, 256<<10) {
		return nil
	}
	return in.flush()
}

// Pass notes that the table needs no further message of a partition before the offset next. The commit of the coming
// segment stores that, so that the stream resumes there.
func (in *Inbox) Pass(p message.Partition, next int64) { in.pass(p, next) }

func (in *Inbox) pass(p message.Partition, next int64) (place int) {
	if len(in.partitions) == 0 || in.partitions[in.latest] != p {
		var known bool
		if in.latest, known = in.index[p]; !known {
			in.latest, in.index[p] = len(in.partitions), len(in.partitions)
			in.partitions, in.next = append(in.partitions, p), append(in.next, -1)
		}
	}
	if next > in.next[in.latest] {
		in.next[in.latest], in.moved = next, true
	}
	return in.latest
}

func (in *Inbox) flush() error {
	if len(in.pending) == 0 {
		return nil
	}
	piece, err := cmp.Or(in.shared, in.stash).Put(in.pending)
	if err != nil {
		return err // The frames stay pending, so that no segment has their offsets without them.
	}
	in.pieces, in.pending = append(in.pieces, piece), in.pending[:0]
	if int64(cap(in.pending)) > in.memory/2 {
		in.pending = nil
	}
	return nil
}

// Len is the number of messages in the coming segment.
func (in *Inbox) Len() int64 { return in.count }

// Size is the number of bytes in the coming segment.
func (in *Inbox) Size() int64 { return in.size }

// IsEmpty reports whether the coming segment has neither a message nor an offset that the last one lacked.
func (in *Inbox) IsEmpty() bool { return in.count == 0 && !in.moved }

// Take returns the messages since the last call as a segment: a source that can be read any number of times. The caller
// closes it.
func (in *Inbox) Take() (*Source, error) {
	if err := in.flush(); err != nil {
		return nil, err
	}
	s := in.source
	segment := &Source{config: s.config, settings: s.settings, buffers: s.buffers, warned: s.warned, earlier: in.earlier.Load()}
	m := &Messages{Reached: map[message.Partition]int64{}, inbox: in, segment: segment, stash: in.stash}
	m.Partitions, m.NewDecoder, segment.messages = slices.Clip(in.partitions), segment.decoder, m
	for p, i := range in.index {
		if p.Topic != "" {
			m.Reached[p] = in.next[i] - 1
		}
	}
	if in.count > 0 {
		f := &file{path: in.name, size: in.size}
		f.part = &part{file: f, header: &header{piece: piece{file: f}, layout: &m.Layout}, pieces: in.pieces}
		segment.files = []*file{f}
	}
	in.stash, in.shared, in.pieces, in.pending = s.config.Budget.Stash(in.memory), nil, nil, nil
	in.count, in.size, in.moved = 0, 0, false
	return segment, nil
}

// Close drops the messages that were not taken.
func (in *Inbox) Close() { in.stash.Close() }
