package upsert

import (
	"context"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/schema"
)

// live holds the rows that a search has found, with null in each cell that the engine does not need. A key may have
// several, as after another engine's append.
type live struct {
	*rules
	*lookup.Search
	rows *sort.Records
	// sources has the column of the search's batches for each cell, and rowID that of the row ids, or -1.
	sources []int
	rowID   int
	// hasCells is set if any cell is needed beside the sequence field.
	hasCells bool
	writer   versionWriter
}

// needs reports whether folding can depend on a live row's value in column i.
func (in *input) needs(i int) bool {
	switch {
	case i == in.sequence || in.unchanged != nil && in.unchanged[i] || in.events != nil && i == in.events.positions:
		return true
	case !in.combines():
		return false
	case in.sequence >= 0:
		return true // The row may be newer than a record.
	}
	function := in.function(in.fields[i])
	return function != props.Last && (function != props.LastNonNull || i >= len(in.complete) || !in.complete[i])
}

func (u *Upsert) newLive(lineage bool) (_ *live, err error) {
	l := &live{rules: &u.rules, rowID: -1, hasCells: u.combines() || u.input.unchanged != nil}
	config := lookup.Config{
		Keys: u.input.keys, Found: l.add, Budget: u.work,
		Progress: func(done, total int64) { u.Progress("looking up keys", done, total) },
	}
	var fields []iceberg.NestedField
	for i, f := range u.fields {
		l.sources = append(l.sources, -1)
		if u.input.needs(i) {
			l.sources[i], fields = len(fields), append(fields, f)
			config.Wide = config.Wide || i != u.sequence
		} else {
			fields = append(fields, schema.Narrow([]iceberg.NestedField{f}, u.key.IDs())...)
		}
	}
	if lineage {
		l.rowID, fields = len(fields), append(fields, schema.Unclaimed(iceberg.NewSchema(0, fields...), iceberg.RowID()))
	}
	config.Columns = iceberg.NewSchema(0, fields...)
	if l.Search, err = lookup.NewSearch(config); err != nil {
		return nil, err
	}
	l.rows = u.sorter(liveShare)
	return l, nil
}

func (l *live) versions(ctx context.Context) *versions { return (&versions{live: l}).open(ctx, l.rows) }

// close may be called on nil.
func (l *live) close() {
	if l != nil {
		l.Close()
		l.rows.Close()
	}
}

func (l *live) add(f *lookup.File, batch arrow.RecordBatch, rows []int, positions []int64) error {
	column := func(source int) arrow.Array {
		if source < 0 {
			return nil
		}
		return batch.Column(source)
	}
	keys, arrays := l.key.In(batch), []arrow.Array{column(l.rowID)}
	if l.hasCells {
		for _, source := range l.sources {
			arrays = append(arrays, column(source))
		}
	}
	var sequence arrow.Array
	if l.sequence >= 0 {
		sequence = column(l.sources[l.sequence])
	}
	for _, row := range rows {
		if !l.writer.begin(l.rules, keys, sequence, row, f.SequenceNumber) {
			continue
		}
		l.writer.place(f.ID, positions[row])
		for _, arr := range arrays {
			l.writer.cell(arr, row)
		}
		if err := l.writer.addTo(l.rows, l.budget); err != nil {
			return err
		}
	}
	return nil
}

func positionAt(place []byte) int64 { return int64(binary.BigEndian.Uint64(place[fileIDSize:])) }

// fileAt returns the file of a place, or nil if the row no longer counts.
func (l *live) fileAt(place []byte) *lookup.File { return l.File(int(binary.BigEndian.Uint32(place))) }
