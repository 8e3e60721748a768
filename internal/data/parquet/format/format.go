// Package format encodes and decodes Parquet's Thrift structures: the footer, page headers and page indexes.
//
// Decode keeps only what is needed to find, prune and read pages, and drops the statistics that cannot be relied on.
// So another writer's footer is never encoded again from a File. A Struct keeps every field, and serves for that.
package format

import "slices"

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

// The encodings.
const (
	Plain                Encoding = 0
	PlainDictionary      Encoding = 2
	RLE                  Encoding = 3
	BitPacked            Encoding = 4
	DeltaBinaryPacked    Encoding = 5
	DeltaLengthByteArray Encoding = 6
	DeltaByteArray       Encoding = 7
	RLEDictionary        Encoding = 8
	ByteStreamSplit      Encoding = 9
	ALP                  Encoding = 10
)

// CommonEncodings has the bits of the encodings that every reader takes. Writers list BIT_PACKED for the levels that a
// column lacks.
const CommonEncodings = 1<<Plain | 1<<PlainDictionary | 1<<RLE | 1<<BitPacked | 1<<RLEDictionary

// Codec is a compression codec.
type Codec int32

// The codecs. Under the deprecated LZ4, some writers stored Hadoop's frames and others bare blocks.
const (
	Uncompressed Codec = iota
	Snappy
	Gzip
	LZO
	Brotli
	LZ4
	Zstd
	LZ4Raw
)

// Kind is a logical type, numbered as in the LogicalType union.
type Kind int

// The logical types. Interval exists only as a converted type, and has the number that the union reserves for it.
const (
	String Kind = iota + 1
	Map
	List
	Enum
	Decimal
	Date
	Time
	Timestamp
	Interval
	Integer
	Null
	JSON
	BSON
	UUID
	Float16
	Variant
	Geometry
	Geography
)

// EdgeAlgorithms names the ways in which a Geography joins its points, by their numbers.
var EdgeAlgorithms = []string{"spherical", "vincenty", "thomas", "andoyer", "karney"}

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
	// Bits and Unsigned describe an Integer.
	Bits     int32
	Unsigned bool
	// CRS is that of a Geometry or Geography, or "" for the default. Edges is a Geography's place in EdgeAlgorithms.
	CRS   string
	Edges int32
}

// Element is a node of the schema, which is listed depth first from its root.
type Element struct {
	Name       string
	Repetition Repetition
	// Children is 0 for a leaf, which alone has Type and Length, and for a group that is Empty.
	Children int32
	Empty    bool
	Type     Type
	Length   int32
	Logical  Logical
	// ID is the field id, if HasID.
	ID    int32
	HasID bool
}

// IsLeaf reports whether the element is a column of values.
func (el *Element) IsLeaf() bool { return el.Children == 0 && !el.Empty }

// File is a footer.
type File struct {
	Schema    []Element
	Rows      int64
	Groups    []RowGroup
	CreatedBy string
	// KeyValues are the writer's notes. They are decoded but not written.
	KeyValues map[string]string
}

// RowGroup has one chunk for each leaf of the schema, in the schema's order, unless it has no rows.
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
	// Stats may be nil. Its bounds and ColumnIndex are decoded only if they can be relied on.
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
	// Bloom locates the Bloom filter. Old writers give it an offset but no length.
	Bloom Span
	// Overhang is how far past CompressedSize the pages may reach, in the files of writers that miscounted.
	Overhang int32
}

// Start is the offset of the chunk's first page.
func (c *Chunk) Start() int64 {
	if c.DictionaryOffset > 0 && (c.DictionaryOffset < c.DataOffset || c.DataOffset == 0) {
		return c.DictionaryOffset
	}
	return c.DataOffset
}

// End is an offset that none of the chunk's pages reaches past.
func (c *Chunk) End() int64 { return c.Start() + c.CompressedSize + int64(c.Overhang) }

// OnlyIndices reports whether the footer says that every data page of the chunk refers to its dictionary.
func (c *Chunk) OnlyIndices() bool {
	return len(c.Pages) > 0 && !slices.ContainsFunc(c.Pages, func(p PageCount) bool {
		return p.Type != DictionaryPage && !p.Encoding.Indexed()
	})
}

// PageCount counts a chunk's pages of one type and encoding.
type PageCount struct {
	Type     PageType
	Encoding Encoding
	Count    int32
}

// Statistics describe the values of a chunk or a page. Min and Max are both nil where there are no bounds.
type Statistics struct {
	// Nulls is negative if the writer did not count them.
	Nulls              int64
	Min, Max           []byte
	MinExact, MaxExact bool
	// NaNs is the number of NaNs among floats, if HasNaNCount.
	NaNs        int64
	HasNaNCount bool
	// signed marks bounds from the deprecated pair of fields, for which every type was compared as signed.
	signed bool
}

// Converted types are what logical types were called before there was a union for them. Old readers
// need them, and old writers give nothing else.
var convertedTypes = map[Logical]int32{
	{Kind: String}:                  0,
	{Kind: Map}:                     1,
	{Kind: List}:                    3,
	{Kind: Enum}:                    4,
	{Kind: Decimal}:                 5,
	{Kind: Date}:                    6,
	{Kind: Time, Unit: Millis}:      7,
	{Kind: Time, Unit: Micros}:      8,
	{Kind: Timestamp, Unit: Millis}: 9,
	{Kind: Timestamp, Unit: Micros}: 10,
	{Kind: JSON}:                    19,
	{Kind: BSON}:                    20,
	{Kind: Interval}:                21,
}
