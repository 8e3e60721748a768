package source

import (
	"bytes"
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// chunk is whole records on their way into a segment, not yet converted: text, or a batch.
type chunk struct {
	header *header
	// first is the line that text starts in, or the number of rows before those left of batch.
	first    int64
	warnings []string

	text  []byte
	block *textio.Block
	// apart marks a record that is known to be bad. It starts a new segment, so that the good ones before it are
	// loaded.
	apart bool
	// unended marks the last line of a pipe's CSV if it lacks its end. Unlike JSON, it may be cut short and look whole.
	unended bool

	batch arrow.RecordBatch
	// taken counts the rows of batch that are in segments already. stride is the number of rows that make about a
	// block.
	taken, stride int64
}

func (ch *chunk) empty() bool {
	return len(ch.text) == 0 && (ch.batch == nil || ch.taken == ch.batch.NumRows())
}

func (ch *chunk) release() {
	if ch.block != nil {
		ch.block.Release()
	}
	if ch.batch != nil {
		ch.batch.Release()
	}
}

func batchChunk(h *header, batch arrow.RecordBatch, first int64) chunk {
	const blockBytes, leastRows = 1 << 20, 256 // leastRows is needed because a slice reports the size of its whole batch
	batch.Retain()
	size := uint64(1)
	for _, column := range batch.Columns() {
		size += column.Data().SizeInBytes()
	}
	stride := max(leastRows, batch.NumRows()*blockBytes/int64(size))
	return chunk{header: h, batch: batch, first: first, stride: stride}
}

// feed sends the records of all files as they arrive, until send refuses or ctx ends.
func (s *Source) feed(ctx context.Context, send func(chunk) bool) error {
	for _, p := range whole(s.files) {
		in, err := s.open(ctx, p)
		if err != nil {
			return err
		}
		if in.layout == nil {
			err = in.feedTyped(ctx, send)
		} else {
			in.forget()
			err = in.feedText(ctx, send)
		}
		if in.close(); err != nil {
			return err
		}
	}
	return nil
}

// forget stops keeping a stream, which will not be read again.
func (in *input) forget() {
	if in.stream != nil {
		in.stream.forget = true
	}
}

func (in *input) feedTyped(ctx context.Context, send func(chunk) bool) error {
	f, err := in.batches(ctx)
	if err != nil || f == nil {
		return err
	}
	in.forget()
	sc, err := f.Schema()
	if err != nil {
		return err
	}
	all := make([]int, sc.NumFields())
	for i := range all {
		all[i] = i
	}
	for batch, err := range f.Read(ctx, format.Selection{Columns: all}) {
		if err != nil {
			return err
		}
		if !send(batchChunk(in.header, batch.RecordBatch, batch.First)) {
			return context.Canceled
		}
	}
	return nil
}

func (in *input) feedText(ctx context.Context, send func(chunk) bool) error {
	h := *in.header
	h.layout = h.layout.Loose()
	for {
		b, r, err := in.next()
		if err != nil {
			// Whole records may be waiting for their block to fill.
			head, _ := in.text.Head()
			b = textio.Block{Data: bytes.Clone(head[:in.layout.Cut(head, !in.started)]), Line: in.text.Line, First: !in.started}
		}
		in.started = true
		good, fault := in.layout.Loosen(&b)
		ch := chunk{header: &h, first: b.Line, warnings: r.warnings, text: b.Data[:good]}
		var rest chunk
		if b.Last {
			// A last record that lacks its end is set apart, unless it looks whole and comes from a stored file.
			if start, looksWhole := in.layout.Unfinished(ch.text); start < good && (!looksWhole || in.stream != nil) {
				rest = ch.split(start)
				rest.apart, rest.unended = !looksWhole, looksWhole
			}
		}
		last := b.Last
		if err == nil {
			ch.block = &b
		}
		switch {
		case !send(ch) || !send(rest):
			return context.Canceled
		case fault != nil:
			return in.locate(fault)
		case err != nil || last:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
}

// split removes the text from start on, and returns it as a chunk of its own.
func (ch *chunk) split(start int) chunk {
	rest := chunk{header: ch.header, first: ch.first + textio.Lines(ch.text[:start]), text: bytes.Clone(ch.text[start:])}
	ch.text = ch.text[:start]
	return rest
}

// feedBatches is feed for an iterator, whose wait nothing can interrupt.
func feedBatches(ctx context.Context, batches iter.Seq2[arrow.RecordBatch, error], send func(chunk) bool) error {
	h := &header{piece: piece{file: &file{path: "the Arrow input"}}}
	arrived, ended := make(chan chunk), make(chan error, 1)
	read := func() error {
		var rows int64
		for batch, err := range batches {
			if err != nil {
				return err
			}
			ch := batchChunk(h, batch, rows)
			rows += batch.NumRows()
			select {
			case arrived <- ch:
			case <-ctx.Done():
				ch.release()
				return nil
			}
		}
		return nil
	}
	go func() { ended <- errs.Catch(read) }()
	for {
		select {
		case ch := <-arrived:
			if !send(ch) {
				ch.release()
				return context.Canceled
			}
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
