// Package footer encodes and decodes Parquet's Thrift structures: the footer, page headers and page indexes.
//
// Decoding keeps only what is needed to find and read pages, so a decoded footer must not be encoded again.
// A Struct keeps everything.
package footer

// Magic starts and ends every Parquet file.
const Magic = "PAR1"

// Type is a physical type.
type Type int32

// The physical types.
const (
	Boolean Type = iota
	Int32
	Int64
	Int96
	Float
	Double
	ByteArray
	FixedLenByteArray
)

// Repetition says how often a field occurs in its parent.
type Repetition int32

// The repetitions.
const (
	Required Repetition = iota
	Optional
	Repeated
)

// Encoding is the encoding of a page's values or levels.
type Encoding int32

// The encodings that Nilas's own page loop knows.
const (
	Plain           Encoding = 0
	PlainDictionary Encoding = 2
	RLE             Encoding = 3
	BitPacked       Encoding = 4
	RLEDictionary   Encoding = 8
)

// Codec is a compression codec.
type Codec int32

// The codecs that Nilas's own page loop knows.
const (
	Uncompressed Codec = 0
	Snappy       Codec = 1
	Gzip         Codec = 2
	Brotli       Codec = 4
	Zstd         Codec = 6
	LZ4Raw       Codec = 7
)

// Kind is a logical type, numbered as in the LogicalType union.
type Kind int

// The logical types that Iceberg uses.
const (
	String    Kind = 1
	Map       Kind = 2
	List      Kind = 3
	Decimal   Kind = 5
	Date      Kind = 6
	Time      Kind = 7
	Timestamp Kind = 8
	Integer   Kind = 10
	UUID      Kind = 14
)

// Unit is the unit of a time or timestamp.
type Unit int

// The units.
const (
	Millis Unit = iota + 1
	Micros
	Nanos
)

// Logical is a logical type. The zero value is none.
type Logical struct {
	Kind             Kind
	Precision, Scale int32
	Unit             Unit
	UTC              bool
	Unsigned         bool
}

// Element is a node of the schema, which is listed depth first from its root.
type Element struct {
	Name       string
	Repetition Repetition
	// Children is 0 for a leaf, which alone has Type and Length.
	Children int32
	Type     Type
	Length   int32
	Logical  Logical
	// ID is the field id, if HasID.
	ID    int32
	HasID bool
}

// File is a footer.
type File struct {
	Schema    []Element
	Rows      int64
	Groups    []RowGroup
	CreatedBy string
	// Encrypted is set on a footer in the clear whose columns are encrypted.
	Encrypted bool
}

// RowGroup has one chunk for each leaf of the schema, in the schema's order.
type RowGroup struct {
	Rows    int64
	Chunks  []Chunk
	Sorting []SortingColumn
}

// SortingColumn is one key by which the rows of a row group are sorted.
type SortingColumn struct {
	Column     int32
	Descending bool
	NullsFirst bool
}

// Span is a range of a file. One of length 0 is absent.
type Span struct {
	Offset int64
	Length int32
}

// Chunk describes a column chunk.
type Chunk struct {
	Type  Type
	Codec Codec
	// Path is written but not decoded.
	Path []string
	// Stats is nil without a null count. Bounds and ColumnIndex are decoded only if they follow the order of the type.
	Stats *Statistics
	// Encodings has bit 1<<e set for each Encoding e in use.
	Encodings uint32
	Pages     []PageCount
	// Values counts levels, nulls included.
	Values           int64
	UncompressedSize int64
	CompressedSize   int64
	DataOffset       int64
	// DictionaryOffset is 0 without a dictionary page.
	DictionaryOffset int64
	OffsetIndex      Span
	ColumnIndex      Span
	// External is set if the pages lie in another file.
	External bool
}

// Start is the offset of the chunk's first page.
func (c *Chunk) Start() int64 {
	if c.DictionaryOffset > 0 && (c.DictionaryOffset < c.DataOffset || c.DataOffset == 0) {
		return c.DictionaryOffset
	}
	return c.DataOffset
}

// PageCount counts a chunk's pages of one type and encoding.
type PageCount struct {
	Type     PageType
	Encoding Encoding
	Count    int32
}

// Statistics describe a chunk's values. Min and Max are both nil where there are none.
type Statistics struct {
	Nulls              int64
	Min, Max           []byte
	MinExact, MaxExact bool
	// NaNs is the number of NaNs among floats, if HasNaNCount.
	NaNs        int64
	HasNaNCount bool
}

// Converted types are what logical types were called before there was a union for them. Old readers
// need them, and old writers give nothing else.
var convertedTypes = map[Logical]int32{
	{Kind: String}:                  0,
	{Kind: Map}:                     1,
	{Kind: List}:                    3,
	{Kind: Decimal}:                 5,
	{Kind: Date}:                    6,
	{Kind: Time, Unit: Millis}:      7,
	{Kind: Time, Unit: Micros}:      8,
	{Kind: Timestamp, Unit: Millis}: 9,
	{Kind: Timestamp, Unit: Micros}: 10,
}
