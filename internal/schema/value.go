package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// Kind is a type without its parameters, for switching on.
type Kind int

// The kinds of type. Other covers the nested and the opaque types.
const (
	Other Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Decimal
	Date
	Time
	Timestamp   // microseconds, with or without zone
	TimestampNs // nanoseconds, with or without zone
	String
	UUID
	Fixed
	Binary
)

// KindOf returns the kind of t.
func KindOf(t iceberg.Type) Kind {
	switch t.(type) {
	case iceberg.BooleanType:
		return Boolean
	case iceberg.Int32Type:
		return Int
	case iceberg.Int64Type:
		return Long
	case iceberg.Float32Type:
		return Float
	case iceberg.Float64Type:
		return Double
	case iceberg.DecimalType:
		return Decimal
	case iceberg.DateType:
		return Date
	case iceberg.TimeType:
		return Time
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return Timestamp
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return TimestampNs
	case iceberg.StringType:
		return String
	case iceberg.UUIDType:
		return UUID
	case iceberg.FixedType:
		return Fixed
	case iceberg.BinaryType:
		return Binary
	}
	return Other
}

// Zoned reports whether t is a timestamp with a zone.
func Zoned(t iceberg.Type) bool {
	return t == iceberg.PrimitiveTypes.TimestampTz || t == iceberg.PrimitiveTypes.TimestampTzNs
}

// Floating reports whether values of the kind can be NaN.
func (k Kind) Floating() bool { return k == Float || k == Double }

// PerSecond returns how many units of a time or timestamp make a second.
func (k Kind) PerSecond() int64 {
	if k == TimestampNs {
		return 1e9
	}
	return 1e6
}

// SecondsPerDay is the length of every day, since Iceberg has no leap seconds.
const SecondsPerDay = 86400

// IntValue returns an int or a date. Like every function here that takes dst, it overwrites dst, which may be nil.
func IntValue(dst []byte, n int32) Value { return binary.LittleEndian.AppendUint32(dst[:0], uint32(n)) }

// LongValue returns a long, a time or a timestamp.
func LongValue(dst []byte, n int64) Value {
	return binary.LittleEndian.AppendUint64(dst[:0], uint64(n))
}

// FloatValue returns a float.
func FloatValue(dst []byte, f float32) Value { return IntValue(dst, int32(math.Float32bits(f))) }

// DoubleValue returns a double.
func DoubleValue(dst []byte, f float64) Value { return LongValue(dst, int64(math.Float64bits(f))) }

// BoolValue returns a boolean.
func BoolValue(dst []byte, b bool) Value {
	if b {
		return append(dst[:0], 1)
	}
	return append(dst[:0], 0)
}

// BytesValue returns a copy of b that is not nil, even if it is empty.
func BytesValue[T string | []byte](dst []byte, b T) Value {
	if dst == nil && len(b) == 0 {
		return Value{}
	}
	return append(dst[:0], b...)
}

// DecimalValue returns an unscaled decimal in the fewest bytes.
func DecimalValue(dst []byte, n decimal128.Num) Value {
	var full [16]byte
	binary.BigEndian.PutUint64(full[:], uint64(n.HighBits()))
	binary.BigEndian.PutUint64(full[8:], n.LowBits())
	return append(dst[:0], shortest(full[:])...)
}

// shortest drops the bytes of a two's-complement number that only repeat its sign.
func shortest(v Value) Value {
	for len(v) > 1 && v[0] == byte(int8(v[1])>>7) {
		v = v[1:]
	}
	return v
}

// AsLong reads a value of 4 or 8 bytes as an integer. Any other length gives 0; see Valid.
func AsLong(v Value) int64 {
	switch len(v) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(v)))
	case 8:
		return int64(binary.LittleEndian.Uint64(v))
	}
	return 0
}

// AsDouble reads a float or a double.
func AsDouble(v Value) float64 {
	if len(v) == 4 {
		return float64(math.Float32frombits(uint32(AsLong(v))))
	}
	return math.Float64frombits(uint64(AsLong(v)))
}

// AsBool reads a boolean.
func AsBool(v Value) bool { return len(v) > 0 && v[0] != 0 }

// AsDecimal reads an unscaled decimal, padded or not.
func AsDecimal(v Value) decimal128.Num {
	var hi, lo uint64
	if len(v) > 0 && v[0] >= 0x80 {
		hi, lo = math.MaxUint64, math.MaxUint64
	}
	for _, b := range v {
		hi, lo = hi<<8|lo>>56, lo<<8|uint64(b)
	}
	return decimal128.New(int64(hi), lo)
}

// AsBigInt reads an unscaled decimal of any length: a big-endian number in two's complement.
func AsBigInt(v Value) *big.Int {
	n := new(big.Int).SetBytes(v)
	if len(v) > 0 && v[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
	}
	return n
}

// asTimestamp reads a timestamp, or the date that it was promoted from.
func asTimestamp(k Kind, v Value) int64 {
	n := AsLong(v)
	if len(v) != 4 {
		return n
	}
	perDay := k.PerSecond() * SecondsPerDay
	return max(min(n, math.MaxInt64/perDay), math.MinInt64/perDay) * perDay
}

// Valid reports whether v has a length that a value or bound of t can have, now or before a promotion.
func Valid(t iceberg.Type, v Value) bool {
	switch KindOf(t) {
	case Boolean:
		return len(v) == 1
	case Int, Float, Date:
		return len(v) == 4
	case Long, Double, Timestamp, TimestampNs:
		return len(v) == 4 || len(v) == 8
	case Time:
		return len(v) == 8
	case Decimal:
		return len(v) > 0 && len(shortest(v)) <= 16
	case UUID:
		return len(v) == 16
	case String, Fixed, Binary:
		return v != nil
	default:
		return false
	}
}

// IsNaN reports whether v is a NaN of t.
func IsNaN(t iceberg.Type, v Value) bool { return KindOf(t).Floating() && math.IsNaN(AsDouble(v)) }

// Widen returns the one form that v has in t, so that equal values have equal bytes: a value from before a
// promotion gets t's width, a decimal its fewest bytes, and every NaN the same bits. The result may share v's memory.
func Widen(t iceberg.Type, v Value) Value {
	if len(v) == 0 {
		return v
	}
	switch k := KindOf(t); {
	case IsNaN(t, v):
		return canonicalNaN(nil, k)
	case k == Decimal:
		return shortest(v)
	case len(v) != 4:
	case k == Long:
		return LongValue(nil, AsLong(v))
	case k == Double:
		return DoubleValue(nil, AsDouble(v))
	case k == Timestamp || k == TimestampNs:
		return LongValue(nil, asTimestamp(k, v))
	}
	return v
}

// canonicalNaN returns the bits that Java writes.
func canonicalNaN(dst []byte, k Kind) Value {
	if k == Float {
		return IntValue(dst, 0x7fc00000)
	}
	return LongValue(dst, 0x7ff8000000000000)
}

// Compare returns the order of t's bounds: -0 before +0, every NaN last, and bytes unsigned. Either value may date
// from before a promotion. Neither may be null.
func Compare(t iceberg.Type) func(a, b Value) int {
	switch k := KindOf(t); k {
	case Int, Long, Date, Time:
		return func(a, b Value) int { return cmp.Compare(AsLong(a), AsLong(b)) }
	case Timestamp, TimestampNs:
		return func(a, b Value) int { return cmp.Compare(asTimestamp(k, a), asTimestamp(k, b)) }
	case Float, Double:
		return func(a, b Value) int { return cmp.Compare(floatRank(AsDouble(a)), floatRank(AsDouble(b))) }
	case Decimal:
		return func(a, b Value) int { return AsDecimal(a).Cmp(AsDecimal(b)) }
	default:
		return bytes.Compare
	}
}

func floatRank(f float64) int64 {
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(f))
	return bits ^ int64(uint64(bits>>63)>>1)
}
