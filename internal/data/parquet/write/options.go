package write

import (
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"

	"github.com/apache/iceberg-go"
)

// Options say how pages are cut and stored.
type Options struct {
	Codec codec.Codec
	// A page ends with the row that takes it to PageBytes or PageRows.
	PageBytes, PageRows int
	// DictionaryBytes is the size at which a chunk's dictionary overflows.
	DictionaryBytes int
	// Metrics says, by field id, what a manifest entry records.
	Metrics map[int]props.Metrics
	// BloomRates has, by field id, the share of false positives of each Bloom filter. No filter is larger than
	// BloomBytes.
	BloomRates map[int]float64
	BloomBytes int
	// Habits may be nil.
	Habits *Habits
}

// largestSetting keeps pages and dictionaries well inside what Parquet's 32-bit sizes can describe.
const largestSetting = 256 << 20

// largestBloom is the size of the largest Bloom filter that Java reads.
const largestBloom = 128 << 20

// NewOptions returns the options that a table's properties ask for.
func NewOptions(w props.Write, sc *iceberg.Schema, order schema.SortOrder) (*Options, error) {
	c, err := codec.Named(w.Codec, w.Level)
	o := &Options{
		Codec: c, PageBytes: min(w.PageSize, largestSetting), PageRows: min(w.PageRowLimit, largestSetting/16),
		DictionaryBytes: min(w.DictSize, largestSetting), Metrics: w.Metrics(sc, order), BloomRates: w.BloomRates(sc),
	}
	if len(o.BloomRates) > 0 {
		o.BloomBytes = min(w.BloomSize, largestBloom)
	}
	return o, err
}

// ColumnMemory is about the most that an open ColumnWriter holds: a page, a dictionary and its set of values, and the
// Bloom filters of this chunk and the last.
func (o *Options) ColumnMemory() int64 {
	return int64(o.PageBytes) + 6*int64(o.DictionaryBytes) + 2*int64(o.BloomBytes)
}
