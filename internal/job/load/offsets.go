package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// maxPartitions bounds what every commit has to store.
const maxPartitions = 10_000

// sieve drops the rows of one attempt that the table has already, and notes the offsets of the others.
type sieve struct {
	job   *Job
	state *checkpoint.State
	// partitions has the stream's partitions that the job has met, by name.
	partitions map[string]*partition
	skipped    int64

	// offset and by are the places of the stream's columns in the rows, and types are the types of by.
	offset        int
	by            []int
	types         []iceberg.Type
	fingerprinter *fingerprinter
	// op is the place of the op of change events, or -1. moved is set between the two rows of a changed key.
	op    int
	moved bool
}

// stored returns what the table remembers, if the job needs that.
func (j *Job) stored(ctx context.Context) (*checkpoint.State, error) {
	switch {
	case j.Offsets.Column == "" && len(j.Offsets.By) > 0:
		return nil, errs.Invalid("{WriteOptions.OffsetBy} needs {WriteOptions.OffsetColumn}")
	case j.Offsets.Column == "" && j.topics == nil && (j.NewStream || j.TrustOffsets && j.OpColumn != debezium.OpColumn):
		return nil, errs.Invalid("{WriteOptions.NewStream} and {WriteOptions.UnsafeTrustOffsets} need {WriteOptions.OffsetColumn}")
	case j.Offsets.Column != "" && j.Mode.overwrites():
		return nil, errs.Invalid("an overwrite cannot take {WriteOptions.OffsetColumn}: it would remove the rows that it skips as replayed")
	case j.Table == nil || j.Offsets.Column == "" && j.IdempotencyKey == "" && j.topics == nil:
		return &checkpoint.State{}, checkpoint.CheckKey(j.IdempotencyKey)
	}
	state, err := checkpoint.Read(ctx, j.Table)
	return state, cmp.Or(checkpoint.CheckKey(j.IdempotencyKey), err)
}

// newSieve checks the stream's position against what the table has stored.
func (j *Job) newSieve(state *checkpoint.State) (*sieve, error) {
	s := &sieve{job: j, state: state, partitions: map[string]*partition{}}
	if j.Offsets.Column != "" && len(state.Streams) > 0 && state.Highest(j.Offsets) == nil && !j.NewStream && len(j.position) == 0 {
		return nil, j.unknownStream(state)
	}
	for _, name := range slices.Sorted(maps.Keys(j.position)) {
		p := s.partition(name)
		p.progress, p.met = j.position[name], true
		if p.hasPassed && (!p.isStored || p.stored < p.passed) {
			return nil, errs.Mark(errStale, "%w", errs.Mark(errs.ErrConflict, "table %s was rolled back and no longer has the rows up to offset %d%s, "+
				"which this stream has passed: start it again from the offsets that 'nilas inspect' shows", j.Name, p.passed, s.inPartition(name)))
		}
		// Another writer of the same stream may meanwhile have stored the progress that this job has not committed.
		p.restarted = p.restarted && (p.mark == nil || p.mark.First != p.next.First)
		p.unsaved = p.unsaved && (p.restarted || !p.isStored || p.stored < p.last)
	}
	return s, nil
}

// unknownStream refuses offset columns that the table has no offsets for, although it has some for others.
func (j *Job) unknownStream(state *checkpoint.State) error {
	var others []string
	for _, o := range state.Streams {
		others = append(others, o.String())
	}
	text := errs.Sprintf("table %s has offsets for %s, but none for %s, so replayed rows would be added again. "+
		"Give the same options, or add {WriteOptions.NewStream} if this is another stream", j.Name, strings.Join(others, " and for "), j.Offsets)
	if only := state.Streams[0]; len(others) == 1 && len(only.By) == len(j.Offsets.By) && !only.Is(checkpoint.Kafka) {
		renamed := *state
		only.Stream = j.Offsets
		renamed.Streams = []checkpoint.Offsets{only}
		text += ". If only the names of the columns have changed, carry the offsets over with: " + checkpoint.Command(j.Table, renamed)
	}
	return errs.Invalid("%s", text)
}

// partition returns the state of a partition, which starts as what the table has stored.
func (s *sieve) partition(name string) *partition {
	p := s.partitions[name]
	if p == nil {
		p = &partition{name: name, lastRow: -1}
		p.stored, p.isStored = s.state.Highest(s.job.Offsets)[name]
		// A rollback may have undone all the records that a mark is about.
		if m, marked := s.state.Marks(s.job.Offsets)[name]; marked && p.isStored && m.First.Offset <= p.stored {
			p.mark = &m
		}
		s.partitions[name] = p
	}
	return p
}

// record returns what the attempt's commit is to remember.
func (s *sieve) record() *checkpoint.Record {
	if m := s.job.messages; m != nil && len(m.Reached) > 0 {
		return s.job.messageRecord(s.state)
	}
	r := &checkpoint.Record{
		Key: s.job.IdempotencyKey, Stream: s.job.Offsets, Seen: s.state.Highest(s.job.Offsets),
		Reached: map[string]int64{}, Marks: map[string]checkpoint.Mark{}, Restarted: map[string]bool{},
	}
	for name, p := range s.partitions {
		if p.unsaved {
			r.Reached[name], r.Marks[name], r.Restarted[name] = p.last, p.next, p.restarted
		}
	}
	return r
}

// replays counts the records that were skipped because the table has them.
func (s *sieve) replays() int64 {
	if m := s.job.messages; m != nil {
		return s.skipped + m.Skipped()
	}
	return s.skipped
}

// settle completes the result of an attempt that succeeded, with a commit or without, and returns the position after it.
func (s *sieve) settle(res *Result) position {
	res.Skipped, res.Offsets = s.replays(), map[string]int64{}
	maps.Copy(res.Offsets, s.state.Highest(s.job.Offsets))
	after := position{}
	for name, p := range s.partitions {
		if p.unsaved && res.SnapshotID != nil {
			p.passed, p.hasPassed, p.unsaved, p.restarted = p.last, true, false, false
			res.Offsets[name] = p.last
		}
		after[name] = p.progress
	}
	return after
}

// columns returns what to read the input as, so that it gives sc and the offsets. sc starts with the table's columns.
func (s *sieve) columns(ctx context.Context, in input.Input, sc, table *iceberg.Schema) (*iceberg.Schema, error) {
	if s.job.Offsets.Column == "" {
		return sc, nil
	}
	s.fingerprinter = newFingerprinter(table, in.HasEvents(), s.job.Rest)
	fields, lastID := sc.Fields(), sc.HighestFieldID()
	for n, name := range append([]string{s.job.Offsets.Column}, s.job.Offsets.By...) {
		option := errs.Spell("{WriteOptions.OffsetBy}")
		if n == 0 {
			option = errs.Spell("{WriteOptions.OffsetColumn}")
		}
		i, missing := columns.NewNames(fields).Find(name)
		if missing != nil {
			t, err := unstoredType(ctx, in, name)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", option, err)
			}
			if n == 0 {
				t = iceberg.PrimitiveTypes.Int64
			}
			lastID++
			i, fields = len(fields), append(fields, iceberg.NestedField{ID: lastID, Name: name, Type: t})
		}
		f := &fields[i]
		f.Required, f.WriteDefault = true, nil
		switch kind := schema.KindOf(f.Type); {
		case n == 0 && (kind == schema.Int || kind == schema.Long):
			s.offset = i
		case n == 0:
			return nil, errs.Invalid("{WriteOptions.OffsetColumn} %s has the type %s, but offsets are whole numbers; for a new table, give {Definition.Schema} '%[1]s long'",
				name, schema.TypeName(f.Type))
		case kind == schema.Other || i == s.offset:
			return nil, errs.Invalid("{WriteOptions.OffsetBy} %s must be a column of a primitive type, and another than the offset's", name)
		default:
			s.by, s.types = append(s.by, i), append(s.types, f.Type)
		}
	}
	if s.op = -1; in.HasEvents() {
		s.op, _ = columns.NewNames(fields).Find(debezium.OpColumn)
	}
	return iceberg.NewSchema(0, fields...), nil
}

// unstoredType returns the type in which to read a column that the table lacks.
func unstoredType(ctx context.Context, in input.Input, name string) (iceberg.Type, error) {
	if in.HasEvents() {
		return iceberg.PrimitiveTypes.String, nil
	}
	sc, err := in.Peek(ctx)
	if errors.Is(err, source.ErrEmpty) {
		return iceberg.PrimitiveTypes.String, nil
	}
	if err != nil {
		return nil, err
	}
	i, err := columns.NewNames(sc.Fields()).Find(name)
	if err != nil {
		return nil, errs.Invalid("neither the table nor the input has a column %q", name)
	}
	return sc.Field(i).Type, nil
}

// sift hands each run of new rows in a batch to take, as its start and end.
func (s *sieve) sift(batch arrow.RecordBatch, take func(from, to int) error) error {
	rows := int(batch.NumRows())
	if s.job.Offsets.Column == "" {
		return take(0, rows)
	}
	byKey := map[string]*partition{}
	by := make([]arrow.Array, len(s.by))
	for n, i := range s.by {
		by[n] = batch.Column(i)
	}
	var cells rowcodec.Writer
	var key []byte
	value, from := make([]byte, 0, 8), 0
	for row := range rows {
		key, _ = cells.AppendRow(key[:0], by, row)
		p := byKey[string(key)]
		if p == nil {
			p = s.partitionOf(batch, row)
			byKey[string(key)] = p
		}
		r := record{batch, row, schema.AsLong(schema.ValueAt(value, batch.Column(s.offset), row))}
		// The two rows of a changed key share a batch, and the second stands for their event.
		moved := s.op >= 0 && debezium.Leads(batch.Column(s.op).ValueStr(row))
		if moved {
			r.row++
		}
		replayed, err := s.admit(p, r)
		if s.moved = moved; err == nil && replayed {
			err, from = take(from, row), row+1
		}
		if err != nil {
			return err
		}
	}
	for _, p := range byKey {
		if p.lastRow >= 0 {
			p.next.Last, p.lastRow = checkpoint.Witness{Offset: p.last, Print: s.fingerprinter.take(batch, p.lastRow)}, -1
		}
	}
	if len(s.partitions) > maxPartitions || len(s.state.Highest(s.job.Offsets)) > maxPartitions {
		return errs.Invalid("{WriteOptions.OffsetBy} %s has more than %d values, which is the limit: it names a stream's partitions, such as Kafka's",
			strings.Join(s.job.Offsets.By, ","), maxPartitions)
	}
	return take(from, rows)
}

func (s *sieve) partitionOf(batch arrow.RecordBatch, row int) *partition {
	values := make([]string, len(s.by))
	for n, i := range s.by {
		values[n] = schema.Format(s.types[n], schema.ValueAt(nil, batch.Column(i), row))
	}
	return s.partition(checkpoint.Partition(values...))
}
