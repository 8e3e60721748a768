package changes

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// A batch of output ends at either limit, but not within an update.
const (
	batchRows  = 16384
	batchBytes = 1 << 20
)

// pairer matches the rows that left in a commit with those that arrived.
type pairer struct {
	commit  *commit
	encoder encoder
	// rows holds both sides, and inserts those that wait for the end.
	rows, inserts *sort.Records

	// The batch that is being built, and the bytes in it.
	kinds   *array.StringBuilder
	columns []array.Builder
	size    int
}

// newPairer returns a pairer that holds three eighths of b until it is closed.
func newPairer(c *commit, b *budget.Budget) *pairer {
	writer := rowcodec.Writer{OneNaN: true, Variants: new(variant.Normalizer)}
	p := &pairer{
		commit: c, encoder: encoder{fields: c.query.Output.Fields(), values: c.values, writer: writer},
		rows: sort.SplitRecords(b, b.Limit()/32*9, nil), inserts: sort.SplitRecords(b, b.Limit()/32*3, nil),
		kinds: array.NewStringBuilder(memory.DefaultAllocator),
	}
	if c.identified() {
		p.encoder.keys = c.keys
	}
	for i, source := range c.sources {
		if source >= 0 {
			p.columns = append(p.columns, array.NewBuilder(memory.DefaultAllocator, c.arrow.Field(i).Type))
		}
	}
	return p
}

func (p *pairer) close() {
	p.rows.Close()
	p.inserts.Close()
}

func (p *pairer) add(s side, batch arrow.RecordBatch) error {
	columns := batch.Columns()
	for row := range int(batch.NumRows()) {
		if err := p.rows.Add(p.encoder.record(s, columns, row)); err != nil {
			return err
		}
	}
	return nil
}

// finish emits the deletes and updates, and then the inserts: a consumer that knows a key which the table does not
// must not see a row's new version before the old one goes.
func (p *pairer) finish(ctx context.Context) error {
	err := p.match(ctx, func(kind string, r record) error {
		if kind == Insert {
			return p.inserts.Add(r)
		}
		return p.write(kind, r)
	})
	if err == nil {
		err = p.inserts.Drain(ctx, func(_ uint64, r []byte) error { return p.write(Insert, r) })
	}
	if err != nil {
		return err
	}
	return p.flush()
}

// match goes through the changes in the order of their identities.
func (p *pairer) match(ctx context.Context, visit func(kind string, r record) error) error {
	// single waits to see whether the next row is its other version.
	var single record
	release := func() error {
		if len(single) == 0 {
			return nil
		}
		return visit([...]string{left: Delete, arrived: Insert}[single.side()], single)
	}
	err := p.net(ctx, func(r record) error {
		if len(single) == 0 || single.side() == r.side() || len(r.identity()) == 0 || !bytes.Equal(single.identity(), r.identity()) {
			err := release()
			single = append(single[:0], r...)
			return err
		}
		before, after := single, r
		if single = single[:0]; r.side() == left {
			before, after = after, before
		}
		if err := visit(UpdateBefore, before); err != nil {
			return err
		}
		return visit(UpdateAfter, after)
	})
	if err != nil {
		return err
	}
	return release()
}

// net goes through the records that are left when equal rows of both sides have cancelled out.
func (p *pairer) net(ctx context.Context, visit func(record) error) error {
	// Of equal rows, those that left come first. gone counts the ones that have not arrived again.
	var last record
	gone := 0
	release := func() error {
		for ; gone > 0; gone-- {
			if err := visit(last); err != nil {
				return err
			}
		}
		return nil
	}
	err := p.rows.Drain(ctx, func(_ uint64, data []byte) error {
		r := record(data)
		if gone > 0 && !bytes.Equal(r.row(), last.row()) {
			if err := release(); err != nil {
				return err
			}
		}
		switch {
		case r.side() == left:
			last, gone = append(last[:0], r...), gone+1
		case gone > 0:
			gone--
		default:
			return visit(r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return release()
}

func (p *pairer) write(kind string, r record) error {
	p.kinds.Append(kind)
	rowcodec.BuildRow(p.columns, r.values())
	// A null takes one byte of a record, and up to 16 of a batch.
	if p.size += len(r) + 16*len(p.columns); kind == UpdateBefore || p.size < batchBytes && p.kinds.Len() < batchRows {
		return nil
	}
	return p.flush()
}

func (p *pairer) flush() error {
	if p.kinds.Len() == 0 {
		return nil
	}
	values := make([]arrow.Array, len(p.columns))
	for i, column := range p.columns {
		values[i] = column.NewArray()
	}
	p.size = 0
	return p.commit.output(p.kinds.NewArray(), values)
}
