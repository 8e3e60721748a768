package write

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// stats describe a page, a chunk or a file's column.
type stats struct {
	// levels counts values and nulls.
	levels, nulls, nans int64
	// min and max are stored values, nil if every value is null or NaN.
	min, max []byte
	// loose is set if the bounds may have been cut short already.
	loose bool
	// unbounded is set if some values were not looked at. There are no bounds then.
	unbounded bool
}

func compare(l *column.Leaf, a, b []byte) int { return sortkey.Key{Kind: l.Kind}.Compare(a, b) }

// extend widens the bounds to v, which it does not copy.
func (s *stats) extend(l *column.Leaf, v []byte) {
	switch {
	case s.min == nil:
		s.min, s.max = v, v
	case compare(l, v, s.max) > 0:
		s.max = v
	case compare(l, v, s.min) < 0:
		s.min = v
	}
}

func (s *stats) add(l *column.Leaf, other stats) {
	s.levels += other.levels
	s.nulls += other.nulls
	s.nans += other.nans
	s.loose = s.loose || other.loose
	if s.unbounded = s.unbounded || other.unbounded; s.unbounded {
		s.min, s.max = nil, nil
	} else if other.min != nil {
		s.extend(l, other.min)
		s.extend(l, other.max)
	}
}

// largeValue is the mean size from which a page's values are documents or media, which nobody looks up by range.
const largeValue = 16 << 10

// boundless reports whether a page of so many values, with that size in PLAIN, goes without bounds.
func boundless(l *column.Leaf, m props.Metrics, values, size int) bool {
	asked := l.Key || m.Bounds && m.Width == 0
	return l.Vector || l.Opaque || m.Withheld || size >= values*largeValue && !asked
}

// measure returns a page's statistics, which share no memory with it.
func measure(l *column.Leaf, p *column.Page, m props.Metrics) stats {
	values := l.Values(p)
	s := stats{levels: int64(p.Levels()), nulls: int64(p.Levels() - values)}
	switch {
	case values > 0 && boundless(l, m, values, len(p.Data)):
		s.unbounded = true
	case p.Dict != nil:
		s.measureIndexed(l, p)
	default:
		s.measurePlain(l, p.Data)
	}
	return s
}

func (s *stats) measurePlain(l *column.Leaf, data []byte) {
	switch {
	case len(data) == 0:
	case l.Element.Type == format.Int32:
		s.min, s.max = integerBounds[int32](data)
	case l.Element.Type == format.Int64:
		s.min, s.max = integerBounds[int64](data)
	case l.Element.Type == format.Float:
		s.min, s.max, s.nans = floatBounds(data, int32(math.MaxInt32), int32(math.Float32bits(float32(math.Inf(1)))))
	case l.Element.Type == format.Double:
		s.min, s.max, s.nans = floatBounds(data, int64(math.MaxInt64), int64(math.Float64bits(math.Inf(1))))
	default:
		s.measureBytes(l, data)
		s.min, s.max = bytes.Clone(s.min), bytes.Clone(s.max)
	}
}

func (s *stats) measureIndexed(l *column.Leaf, p *column.Page) {
	var values []byte
	if l.Width == 4 || l.Width == 8 {
		values = p.Dict.AppendPlain(nil, p.Index)
	} else {
		values = distinctValues(p)
	}
	s.measurePlain(l, values)
	column.Give(values)
}

// distinctValues returns each of an indexed page's values once, as PLAIN in a pooled buffer.
func distinctValues(p *column.Page) []byte {
	used := make([]uint64, p.Dict.Count/64+1)
	for _, i := range p.Index {
		used[uint32(i)/64] |= 1 << (uint32(i) % 64)
	}
	values := column.Take[byte](8 * len(p.Index))
	for i, word := range used {
		for ; word != 0; word &= word - 1 {
			v := p.Dict.At(int32(64*i + bits.TrailingZeros64(word)))
			values = append(column.Grow(values, len(v)), v...)
		}
	}
	return values
}

func (s *stats) measureBytes(l *column.Leaf, data []byte) {
	// Most values lie inside the bounds by their first eight bytes.
	var low, high uint64
	for len(data) > 0 {
		size := l.Size(data)
		v := l.Bare(data[:size])
		data = data[size:]
		if first := firstBytes(v); first <= low || first >= high {
			if s.extend(l, v); l.Kind == sortkey.Bytes {
				low, high = firstBytes(s.min), firstBytes(s.max)
			}
		}
	}
}

// firstBytes returns the first eight bytes of v, padded with zeros, as a number that sorts as they do.
func firstBytes(v []byte) uint64 {
	if len(v) >= 8 {
		return binary.BigEndian.Uint64(v)
	}
	var padded [8]byte
	copy(padded[:], v)
	return binary.BigEndian.Uint64(padded[:])
}

func stored[T int32 | int64](v T) []byte { return unsafecast.Slice[byte]([]T{v}) }

func integerBounds[T int32 | int64](data []byte) (lower, upper []byte) {
	values := unsafecast.Slice[T](data)
	low, high := values[0], values[0]
	for _, v := range values {
		low, high = min(low, v), max(high, v)
	}
	return stored(low), stored(high)
}

// floatBounds works on the bits of floats. Flipping the magnitude of the negative ones makes them sort
// as integers, with -0 before +0.
func floatBounds[T int32 | int64](data []byte, magnitude, infinity T) (lower, upper []byte, nans int64) {
	flip := func(v T) T {
		if v < 0 {
			v ^= magnitude
		}
		return v
	}
	low, high := magnitude, ^magnitude
	for _, v := range unsafecast.Slice[T](data) {
		if v&magnitude > infinity {
			nans++
			continue
		}
		low, high = min(low, flip(v)), max(high, flip(v))
	}
	if low > high {
		return nil, nil, nans
	}
	return stored(flip(low)), stored(flip(high)), nans
}

// footerBoundLength is how many characters or bytes of a bound the footer and the page index keep.
const footerBoundLength = 64

// shorten cuts the bounds of strings and binary to a length, and so lets go of the whole values.
func (s *stats) shorten(l *column.Leaf, length int) {
	if l.Width > 0 || s.min == nil {
		return
	}
	if lower := schema.TruncateLower(l.Type, s.min, length); lower != nil && !bytes.Equal(lower, s.min) {
		s.min, s.loose = bytes.Clone(lower), true
	}
	if upper := schema.TruncateUpper(l.Type, s.max, length); upper != nil && !bytes.Equal(upper, s.max) {
		s.max, s.loose = bytes.Clone(upper), true
	}
}

// forFooter returns the statistics as Parquet wants them.
func (s *stats) forFooter(l *column.Leaf) format.Statistics {
	short := *s
	short.shorten(l, footerBoundLength)
	f := format.Statistics{Nulls: s.nulls, Min: short.min, Max: short.max}
	f.NaNs, f.HasNaNCount = s.nans, l.Kind == sortkey.Float && !s.unbounded
	if s.min != nil && l.Kind == sortkey.Float {
		// A zero bound must admit both zeros.
		f.Min, f.Max = withZeroSign(s.min, 0x80), withZeroSign(s.max, 0)
	}
	f.MinExact, f.MaxExact = !s.loose && bytes.Equal(f.Min, s.min), !s.loose && bytes.Equal(f.Max, s.max)
	return f
}

func withZeroSign(v []byte, sign byte) []byte {
	if schema.AsDouble(v) != 0 {
		return v
	}
	return append(make([]byte, len(v)-1), sign)
}

// forManifest returns, as Iceberg wants them, a file's statistics of a leaf outside lists and maps.
func (s *stats) forManifest(l *column.Leaf, size int64, m props.Metrics) schema.ColumnStats {
	c := schema.ColumnStats{ID: l.ID, Size: size, Values: s.levels, Nulls: s.nulls, NaNs: schema.Unknown}
	if l.Kind == sortkey.Float && !s.unbounded {
		c.NaNs = s.nans
	}
	if m.Bounds && s.min != nil {
		c.Lower = bytes.Clone(schema.TruncateLower(l.Type, l.Value(new([16]byte), s.min), m.Width))
		c.Upper = bytes.Clone(schema.TruncateUpper(l.Type, l.Value(new([16]byte), s.max), m.Width))
	}
	return c
}
