package lookup

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// ErrRepeated is matched by the error that names a key which more than one row has.
var ErrRepeated = errors.New("a key is repeated")

// Distinct checks that no new row shares its key with another new row, or with a row that stays in the table. It sorts
// the keys by their hash, and spills what does not fit.
type Distinct struct {
	key    Key
	budget *budget.Budget
	// records has each key, followed by the origin of its row and a serial number. The origin is 0 for a new row, and
	// else the id of the file that it was found in, plus 1.
	records *sort.Records
	record  []byte
	serial  uint64
	// set is nil if the table is not to be searched, and search is nil until it has been.
	set    *Set
	search *Search
	// forSet and forSearch are the parts of the budget that set and search use.
	forSet, forSearch *budget.Budget
}

const originSize, tailSize = 4, 4 + 8

// NewDistinct returns a check without rows. It holds an eighth of b's limit, and takes half while it reads files.
// CheckIn may be called only if search is set. The caller closes the check.
func NewDistinct(key Key, b *budget.Budget, search bool) *Distinct {
	d, memory := &Distinct{key: key, budget: b}, b.Limit()/8
	if search {
		memory /= 2
		d.forSet = b.Split(memory)
		d.set = NewSet(key, d.forSet)
	}
	d.records = sort.SplitRecords(b, memory, func(record []byte) uint64 { return maphash.Bytes(seed, record[:len(record)-tailSize]) })
	return d
}

// Close frees the memory and what was spilled. It may be called on nil.
func (d *Distinct) Close() {
	if d == nil {
		return
	}
	d.forSet.Close()
	d.forSearch.Close()
	if d.records.Close(); d.set != nil {
		d.set.Close()
	}
	if d.search != nil {
		d.search.Close()
	}
}

// Add takes the new rows of a canonical batch.
func (d *Distinct) Add(batch arrow.RecordBatch) error {
	keys := d.key.In(batch)
	for row := range int(batch.NumRows()) {
		if err := d.add(keys, row, 0); err != nil {
			return err
		}
	}
	if d.set == nil {
		return nil
	}
	return d.set.Add(batch)
}

func (d *Distinct) add(keys *Keys, row, origin int) error {
	d.record = d.record[:0]
	for column := range d.key {
		d.record = schema.AppendKey(d.record, keys.value(column, row))
	}
	d.serial++
	d.record = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(d.record, uint32(origin)), d.serial)
	return d.records.Add(d.record)
}

// AddFiles takes the live rows of some files as new rows. It reads only the key's columns.
func (d *Distinct) AddFiles(ctx context.Context, at *scan.Table, tasks iter.Seq2[scan.Task, error]) error {
	q, err := scan.Bind(iceberg.NewSchema(0, schema.Narrow(at.Columns.Fields(), d.key.IDs())...), scan.Selection{}, nil)
	if err != nil {
		return err
	}
	reading := d.budget.Split(d.budget.Limit() / 2)
	defer reading.Close()
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()
	return seq.Each(reader.ReadTasks(ctx, at, q, tasks, nil), d.Add)
}

// NewDistinctFiles returns a check that is ready for CheckIn, whose new rows are those of files that the table does not
// have yet. It fails if those rows repeat a key. It returns nil for a table without a key.
func NewDistinctFiles(ctx context.Context, at *scan.Table, files []schema.DataFile, b *budget.Budget) (*Distinct, error) {
	key, err := KeyOf(at.Columns)
	if err != nil || len(key) == 0 {
		return nil, err
	}
	d := NewDistinct(key, b, true)
	err = d.AddFiles(ctx, at, seq.Map(seq.Of(files...), func(f schema.DataFile) (scan.Task, error) {
		return scan.Task{Entry: manifest.Entry{File: f}, Match: filter.All}, nil
	}))
	if err == nil {
		err = d.Check(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Check fails if a new row has the key of another new row, or of a row that CheckIn has found.
func (d *Distinct) Check(ctx context.Context) error {
	// The new rows of a key come before those that were found, and last is the key of the latest new row.
	var last []byte
	for record, err := range d.records.All(ctx) {
		if err != nil {
			return err
		}
		key := record[:len(record)-tailSize]
		origin := int(binary.BigEndian.Uint32(record[len(key):][:originSize]))
		switch repeated := bytes.Equal(key, last); {
		case origin == 0 && !repeated:
			last = append(last[:0], key...)
		case origin == 0:
			return d.repeated(key, "more than one row has the key %s")
		case repeated && d.search.File(origin-1) != nil:
			return d.repeated(key, "a new row has the key %s, and so has a row that stays in the table")
		}
	}
	return nil
}

func (d *Distinct) repeated(key []byte, format string) error {
	text := d.key.describe(func(int) (v schema.Value) {
		v, key = schema.CutKey(key)
		return v
	})
	return errs.Mark(ErrRepeated, "%w", errs.Invalid(format, text))
}

// Leaving describes the rows that leave a table in the commit that adds the new ones. The zero value is no rows.
type Leaving struct {
	// File reports whether all rows of a file leave.
	File func(*scan.Task) bool
	// Spares tells which rows of a batch stay. It reads the columns with the given IDs.
	Spares func(arrow.RecordBatch) ([]bool, error)
	IDs    []int
}

// CheckIn fails if a row that stays in a version of the table has the key of a new row. A further call, with the same
// rows leaving, reads only what differs in its version. No rows can be added after the first.
func (d *Distinct) CheckIn(ctx context.Context, at *scan.Table, leaving Leaving) (err error) {
	if d.search == nil {
		if err := d.set.Finish(); err != nil {
			return err
		}
		d.forSearch = d.budget.Split(d.budget.Limit() / 2)
		d.search, err = NewSearch(Config{
			Keys: d.set, Skip: leaving.File, Budget: d.forSearch, Progress: func(_, _ int64) {},
			Columns: iceberg.NewSchema(0, schema.Narrow(at.Columns.Fields(), append(d.key.IDs(), leaving.IDs...))...),
			Found: func(f *File, batch arrow.RecordBatch, rows []int, _ []int64) error {
				return d.addFound(f, batch, rows, leaving)
			},
		})
		if err != nil {
			return err
		}
	}
	if changed, err := d.search.Look(ctx, at); err != nil || !changed {
		return err
	}
	return d.Check(ctx)
}

func (d *Distinct) addFound(f *File, batch arrow.RecordBatch, rows []int, leaving Leaving) (err error) {
	var stays []bool
	if leaving.Spares != nil {
		if stays, err = leaving.Spares(batch); err != nil {
			return err
		}
	}
	keys := d.key.In(batch)
	for _, row := range rows {
		if err == nil && (stays == nil || stays[row]) {
			err = d.add(keys, row, f.ID+1)
		}
	}
	return err
}

// CheckTable fails if two rows of a snapshot have the same key, which is that of the snapshot's Columns.
func CheckTable(ctx context.Context, at *scan.Table, b *budget.Budget) error {
	key, err := KeyOf(at.Columns)
	if err != nil || len(key) == 0 {
		return err
	}
	d := NewDistinct(key, b, false)
	defer d.Close()
	if err := d.AddFiles(ctx, at, at.Plan(ctx, nil, nil)); err != nil {
		return err
	}
	return d.Check(ctx)
}
