package export

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// chunkSize is how much text a partition gathers for one write.
const chunkSize = 128 << 10

// dealer is a sink.Lines that gives each row to its partition, in the order in which the rows come.
//
// A partition gathers its rows into chunks. The first partitions keep a file open for those, as far as descriptors and
// memory allow. The chunks of all others wait in a sorter, and are written at the end, one partition after another.
type dealer struct {
	*target
	ctx     context.Context
	header  []byte
	fields  []partitionField
	project func(arrow.RecordBatch) arrow.RecordBatch

	// chunks and open are by the partition's key. held is the memory of the chunks.
	chunks         map[string]*sink.Piece
	held, mostHeld int
	open           map[string]*roller
	mostOpen       int
	releases       []func()

	// waiting has a record for each chunk: its key, its number, its text, the ends of its rows, and how many those are.
	waiting *sort.Records
	waited  uint64
	record  []byte
}

// partitionField finds a row's value of one field of the spec.
type partitionField struct {
	column schema.Column
	apply  func([]byte, schema.Value) schema.Value
	// check is nil unless apply can overflow.
	check func(schema.Value) error
}

// dealText stages partitioned text that needs no sorting.
func (t *target) dealText(ctx context.Context, b *budget.Budget, batches scan.Batches) (err error) {
	quarter := b.Limit() / 4
	d := &dealer{target: t, ctx: ctx, chunks: map[string]*sink.Piece{}, open: map[string]*roller{}}
	if d.project, err = t.projection(t.written.Fields()); err != nil {
		return err
	}
	for _, field := range t.spec.Fields() {
		column, _ := schema.ColumnByID(t.all, field.SourceID())
		apply, err := schema.Transformer(field.Transform, column.Type)
		if err != nil {
			return err
		}
		d.fields = append(d.fields, partitionField{column, apply, schema.OverflowCheck(field.Transform, column)})
	}
	perFile := int64(store.WriterMemory)
	if t.local {
		perFile = 4 << 10
	}
	d.mostHeld, d.mostOpen = int(b.Split(quarter/2).Limit()), int(max(b.Split(quarter+quarter/2).Limit()/perFile, 1))
	d.waiting = sort.SplitRecords(b, quarter, nil)
	defer d.close()
	if _, err := sink.Copy(ctx, d, sink.Config{Format: t.Format, Schema: t.written, Budget: b.Rest()}, batches); err != nil {
		return err
	}
	return d.finish()
}

func (d *dealer) Write(header []byte) (int, error) {
	d.header = append(d.header, header...)
	return len(header), nil
}

func (d *dealer) Keys(batch arrow.RecordBatch) (arrow.RecordBatch, func([]byte, int) ([]byte, error)) {
	columns := make([]rowcodec.Field, len(d.fields))
	for i, f := range d.fields {
		columns[i], _ = rowcodec.FieldOf(f.column, batch) // The spec takes no other kind of column.
	}
	scratch := make([]byte, 0, longestLevel)
	return d.project(batch), func(key []byte, row int) ([]byte, error) {
		for i := range columns {
			f, v := &d.fields[i], columns[i].Value(row)
			if f.check != nil {
				if err := f.check(v); err != nil {
					return nil, err
				}
			}
			key = schema.AppendKey(key, f.apply(scratch, v))
		}
		return key, nil
	}
}

func (d *dealer) WriteLines(p *sink.Piece) error {
	const perChunk = 200
	footprint := func(c *sink.Piece) int { return cap(c.Text) + 8*cap(c.Ends) }
	from, keyFrom := 0, 0
	for i, end := range p.Ends {
		key := p.Keys[keyFrom:p.KeyEnds[i]]
		c := d.chunks[string(key)]
		if c == nil {
			c = &sink.Piece{}
			d.chunks[string(key)], d.held = c, d.held+len(key)+perChunk
		}
		d.held -= footprint(c)
		c.Text = append(c.Text, p.Text[from:end]...)
		c.Ends = append(c.Ends, len(c.Text))
		d.held += footprint(c)
		from, keyFrom = end, p.KeyEnds[i]
		if len(c.Text) >= chunkSize {
			if err := d.flush(string(key), c); err != nil {
				return err
			}
		}
	}
	if d.held > d.mostHeld {
		return d.flushAll()
	}
	return nil
}

func (d *dealer) flushAll() error {
	for key, c := range d.chunks {
		if err := d.flush(key, c); err != nil {
			return err
		}
	}
	d.chunks, d.held = map[string]*sink.Piece{}, 0
	return nil
}

// flush empties a partition's chunk.
func (d *dealer) flush(key string, c *sink.Piece) error {
	if len(c.Ends) == 0 {
		return nil
	}
	defer func() { c.Text, c.Ends = c.Text[:0], c.Ends[:0] }()
	if r := d.open[key]; r != nil {
		return r.WriteLines(c)
	}
	p := d.partitionOfKey(key)
	if _, err := d.dirOf(p); err != nil { // A value that has no name stops the export before the rest is read.
		return err
	}
	// Once a chunk waits, no further partition is opened, as its rows might overtake those of the chunk.
	if d.waited == 0 && len(d.open) < d.mostOpen {
		if release, ok := merge.SpareFile(); ok {
			d.open[key], d.releases = d.newRoller(d.ctx, p, d.header), append(d.releases, release)
			return d.open[key].WriteLines(c)
		}
	}
	d.waited++
	record := append(binary.BigEndian.AppendUint64(schema.AppendKey(d.record[:0], []byte(key)), d.waited), c.Text...)
	for _, end := range c.Ends {
		record = binary.BigEndian.AppendUint32(record, uint32(end))
	}
	d.record = binary.BigEndian.AppendUint32(record, uint32(len(c.Ends)))
	return d.waiting.Add(d.record)
}

// cutChunk reads a record of flush into c, and returns its key.
func cutChunk(record []byte, c *sink.Piece) []byte {
	key, rest := schema.CutKey(record)
	last := len(rest) - 4
	first := last - 4*int(binary.BigEndian.Uint32(rest[last:]))
	c.Text, c.Ends = rest[8:first], c.Ends[:0]
	for end := range slices.Chunk(rest[first:last], 4) {
		c.Ends = append(c.Ends, int(binary.BigEndian.Uint32(end)))
	}
	return key
}

func (d *dealer) partitionOfKey(key string) schema.Partition {
	p, rest := make(schema.Partition, len(d.fields)), []byte(key)
	for i := range p {
		p[i], rest = schema.CutKey(rest)
	}
	return p
}

// finish ends the open files, and writes the chunks that wait. Files end side by side, since each may be an upload.
func (d *dealer) finish() error {
	if err := d.flushAll(); err != nil {
		return err
	}
	ending, failed := errs.NewGroup(d.ctx)
	ending.SetLimit(max(min(len(d.open)-1, 16), 1))
	end := func() {
		for key, r := range d.open {
			delete(d.open, key)
			ending.Go(r.commit)
		}
	}
	var c sink.Piece
	err := d.waiting.Drain(d.ctx, func(_ uint64, record []byte) error {
		key := string(cutChunk(record, &c))
		if d.open[key] == nil {
			end()
			d.open[key] = d.newRoller(d.ctx, d.partitionOfKey(key), d.header)
		}
		return cmp.Or(failed.Err(), d.open[key].WriteLines(&c))
	})
	if err == nil {
		end()
	}
	return cmp.Or(ending.Wait(), err)
}

func (d *dealer) close() {
	for _, r := range d.open {
		r.abort()
	}
	for _, release := range d.releases {
		release()
	}
	d.waiting.Close()
}
