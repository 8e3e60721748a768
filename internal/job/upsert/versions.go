package upsert

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// version is a record of the input or a live row. Each kind is kept in a sorter of its own, as bytes that put the
// versions of a key together and the oldest first:
//
//	record    key  sequence  arrival                            cells  sizes
//	event     key  sequence  arrival  kind  position            cells  sizes
//	live row  key  sequence  data sequence number  place  row id  cells  sizes
//
// The sequence is the value of the sequence field, if the table has one. The sizes are those of the first two parts.
type version struct {
	key, sequence []byte
	// cells is empty for a live row whose values do not matter. In an event that does not write, they hold the key.
	cells   []byte
	kind    kind
	arrival int64
	at      debezium.Position
	// place is nil for a record.
	place []byte
	rowID schema.Value
}

const (
	// A place is a file's id and a row's position, big-endian.
	fileIDSize, placeSize = 4, 4 + 8
	numberSize, sizesSize = 8, 4 + 4
	eventSize             = 1 + 8 + 8
)

// versionWriter lays out one version after another.
type versionWriter struct {
	cells             rowcodec.Writer
	bytes             []byte
	keyEnd, headerEnd int
}

// begin starts with the key, the sequence and the number that follows. It reports false for a key with a null.
func (w *versionWriter) begin(r *rules, keys *lookup.Keys, sequence arrow.Array, row int, number int64) (whole bool) {
	w.bytes, whole = keys.Append(w.bytes[:0], row)
	w.keyEnd = len(w.bytes)
	// A null, which only a live row or a snapshot's read can have, is lowest.
	if sequence != nil {
		w.bytes = w.cells.AppendOrdered(w.bytes, sortkey.Key{Kind: sortkey.KindOf(r.fields[r.sequence].Type)}, sequence, row)
	}
	w.headerEnd = len(w.bytes)
	w.bytes = binary.BigEndian.AppendUint64(w.bytes, uint64(number))
	return whole
}

func (w *versionWriter) place(file int, position int64) {
	w.bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(w.bytes, uint32(file)), uint64(position))
}

func (w *versionWriter) event(k kind, at debezium.Position) {
	w.bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(w.bytes, byte(k)), uint64(at.LSN)), uint64(at.Time))
}

// cell adds a null for a nil array.
func (w *versionWriter) cell(arr arrow.Array, row int) {
	if arr == nil {
		w.bytes = schema.AppendKey(w.bytes, nil)
	} else {
		w.bytes = w.cells.Append(w.bytes, arr, row)
	}
}

// Sorting, folding and writing hold rowCopies of a row at once, outside their shares of the budget. Those of a row up to
// smallRow count among the small objects.
const rowCopies, smallRow = 7, 1 << 20

// addTo ends the version and adds it to a sorter, unless the budget is too small for its copies.
func (w *versionWriter) addTo(s *sort.Records, b *budget.Budget) error {
	if size := int64(len(w.bytes)); size > smallRow && size*rowCopies > b.Limit() {
		return b.RowTooLarge("upserting one row", size, size*rowCopies, b.Limit())
	}
	w.bytes = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(w.bytes, uint32(w.keyEnd)), uint32(w.headerEnd-w.keyEnd))
	return s.Add(w.bytes)
}

// versions stands at one version of a sorter, whose bytes last until it moves.
type versions struct {
	version
	more bool
	err  error
	// size counts the bytes so far.
	size int64

	pull func() ([]byte, error, bool)
	stop func()
	// live is nil for records, and events is nil unless those are change events.
	live   *live
	events *events
	// probing lets the events through that only probe.
	probing bool
}

// open moves to the first version of a sorter.
func (v *versions) open(ctx context.Context, s *sort.Records) *versions {
	v.pull, v.stop = iter.Pull2(s.All(ctx))
	v.next()
	return v
}

// next skips the live rows and the events that no longer count.
func (v *versions) next() {
	for {
		data, err, more := v.pull()
		if v.more, v.err = more && err == nil, err; !v.more {
			return
		}
		v.size += int64(len(data))
		data, sizes := data[:len(data)-sizesSize], data[len(data)-sizesSize:]
		keyEnd := int(binary.LittleEndian.Uint32(sizes))
		headerEnd := keyEnd + int(binary.LittleEndian.Uint32(sizes[4:]))
		v.key, v.sequence, v.cells = data[:keyEnd], data[keyEnd:headerEnd], data[headerEnd+numberSize:]
		if v.arrival = int64(binary.BigEndian.Uint64(data[headerEnd:])); v.counts() {
			return
		}
	}
}

// counts reads what lies before the cells, and reports whether the version counts.
func (v *versions) counts() bool {
	switch {
	case v.live != nil:
		v.place = v.cells[:placeSize]
		v.rowID, v.cells = schema.CutKey(v.cells[placeSize:])
		return v.live.fileAt(v.place) != nil
	case v.events != nil:
		v.at = debezium.Position{LSN: int64(binary.BigEndian.Uint64(v.cells[1:])), Time: int64(binary.BigEndian.Uint64(v.cells[9:]))}
		v.kind, v.cells = kind(v.cells[0]), v.cells[eventSize:]
		return (v.kind != probes || v.probing) && v.events.outlasts(v.at, v.arrival)
	}
	if v.kind = writes; len(v.cells) == 0 {
		v.kind = removes
	}
	return true
}

func (v *versions) has(key []byte) bool { return v.more && bytes.Equal(v.key, key) }
