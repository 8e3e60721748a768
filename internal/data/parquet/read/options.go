package read

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
)

// Options say what to read of a file.
type Options struct {
	// Schema is that of the batches. Without fields, they only count rows.
	Schema *iceberg.Schema
	// Extra fields follow those of Schema. They may repeat its ids, to read more of one of its structs.
	Extra []iceberg.NestedField
	// ByName is for a file that belongs to no table. Ids are ignored, names must be equal, and
	// nanoseconds that do not fit their type are an error instead of being cut as Iceberg cuts them.
	ByName bool
	// CutNanos cuts nanoseconds in spite of ByName.
	CutNanos bool
	// Mapping gives ids to the fields that have none.
	Mapping iceberg.NameMapping
	// Retyped maps the ids of fields that were converted to another type to the ids that they have now. It is an error if a
	// wanted field is in the file only under such an earlier id, since its values would be read as nulls.
	Retyped map[int]int
	// unconverted, unless nil, records the earlier id of each such field, which is then no error.
	unconverted map[int]int
	// Constants stand in, by field id, for primitives that the file lacks.
	Constants map[int]schema.Value
	// Counters fill, by field id, the nulls of optional top-level longs, which the file may lack altogether.
	Counters map[int]*Counter

	// Offset and Length choose the row groups that start within that range. Length 0 reaches to the end.
	Offset, Length int64
	// If Parts is not 0, the rows of each row group are divided evenly into that many parts, and only number Part is
	// read. Parts are counted from 0.
	Part, Parts int64
	// Filter skips the row groups and pages in which no row can match, by the columns that are in Schema. Other rows
	// that do not match are returned.
	Filter *filter.Filter
	// Tested, if set, are the fields that Filter reads, which are primitives or structs of such. They need not be in
	// Schema, and only the rows that match are returned.
	Tested []iceberg.NestedField
	// Positions, if set, are the only rows of the file to return. Deleted, if set, are rows to leave out.
	Positions, Deleted *roaring64.Bitmap
	// Amend, if set, corrects statistics by what the caller knows, such as that a column has no NaN.
	Amend func(schema.ColumnStats) schema.ColumnStats
	// Audit fails the reading if a page does not begin at the row that its page index says, or if a variant is malformed.
	Audit bool
	// Tally, if set, counts what was pruned.
	Tally *Tally

	// BatchBytes bounds a batch of more than one row. The default is 1 MiB.
	BatchBytes int
	// Reserved is the part of the file's budget that the caller uses for other things meanwhile.
	Reserved int64
	// Busy, if set, reports whether the caller has work for all cores, so that decoding ahead would gain nothing.
	Busy func() bool
	// Grow, if set, is told what the reader is about to hold in all. It may wait, or refuse with an error,
	// and is called from several goroutines.
	Grow func(total int64) error
}

// Counter gives the row at a position in the file the value First + Step*position.
type Counter struct{ First, Step int64 }

// Lineage returns the counters of a file whose rows inherit their ids and their sequence number. It returns none
// if firstRowID is nil.
func Lineage(firstRowID *int64, sequenceNumber int64) map[int]*Counter {
	counters := map[int]*Counter{}
	if firstRowID != nil {
		counters[iceberg.RowIDFieldID] = &Counter{First: *firstRowID, Step: 1}
		counters[iceberg.LastUpdatedSequenceNumberFieldID] = &Counter{First: sequenceNumber}
	}
	return counters
}
