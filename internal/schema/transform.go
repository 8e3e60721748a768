package schema

import (
	"math"
	"math/bits"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/nilas-io/nilas/internal/errs"
)

// Transformer returns tr as a function on values of the source type. The function overwrites dst, which may be v
// itself, and allocates nothing if dst is large enough. Null gives null. Results are in the form that Widen gives.
//
// Where the arithmetic overflows (truncate near the least integer, hour beyond the year 246,000) it wraps as in
// Java, so that the rows which Java has filed there are found. No new row may go there: see OverflowCheck.
func Transformer(tr iceberg.Transform, source iceberg.Type) (func(dst []byte, v Value) Value, error) {
	var apply func(dst []byte, v Value) Value
	k := KindOf(source)
	switch tr := tr.(type) {
	case iceberg.VoidTransform:
		return func([]byte, Value) Value { return nil }, nil
	case iceberg.IdentityTransform:
		apply = identity(source)
	case iceberg.BucketTransform:
		apply = bucket(k, tr.NumBuckets)
	case iceberg.TruncateTransform:
		apply = truncate(k, tr.Width)
	case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		apply = period(k, tr)
	default:
		return nil, errs.Unsupported("the transform %v is not supported", tr)
	}
	if apply == nil {
		return nil, errs.Invalid("the transform %s does not apply to the type %s", tr, TypeName(source))
	}
	return func(dst []byte, v Value) Value {
		if v == nil {
			return nil
		}
		return apply(dst, v)
	}, nil
}

// OverflowCheck returns a function that refuses a value on which tr overflows, or nil if tr never does. Such a value
// lands in a partition far from its neighbours, where the filters of other engines do not look for it. A decimal that
// truncation takes beyond its precision shows in the partition value itself, which the commit checks.
func OverflowCheck(tr iceberg.Transform, column Column) func(Value) error {
	var overflows func(n int64) bool
	k := KindOf(column.Type)
	switch tr := tr.(type) {
	case iceberg.HourTransform:
		overflows = func(n int64) bool {
			hour, _ := FloorDivide(n, 3600*k.PerSecond())
			return hour != int64(int32(hour))
		}
	case iceberg.TruncateTransform:
		width := int64(tr.Width)
		switch k {
		case Int:
			overflows = func(n int64) bool { return int64(roundDown(int32(n), int32(width))) != roundDown(n, width) }
		case Long:
			overflows = func(n int64) bool { return roundDown(n, width) > n }
		}
	}
	if overflows == nil {
		return nil
	}
	return func(v Value) error {
		if v == nil || !overflows(AsLong(v)) {
			return nil
		}
		return errs.Invalid("the partition transform %s overflows on the value %s of column %s, so other engines' filters would miss the row: "+
			"replace such values (null can stand for unknown), or partition by day, or by a truncation whose width is a power of two",
			tr, Format(column.Type, v), column.FullName())
	}
}

func identity(t iceberg.Type) func([]byte, Value) Value {
	k := KindOf(t)
	if k == Other {
		return nil
	}
	return func(dst []byte, v Value) Value {
		if IsNaN(t, v) {
			return canonicalNaN(dst, k)
		}
		return BytesValue(dst, Widen(t, v))
	}
}

func bucket(k Kind, count int) func([]byte, Value) Value {
	if k == Other || k == Boolean || k.Floating() || count < 1 || count > math.MaxInt32 {
		return nil
	}
	return func(dst []byte, v Value) Value {
		switch k {
		case Int, Long, Date, Time, Timestamp:
			dst = LongValue(dst, AsLong(v))
			v = dst
		case TimestampNs:
			micros, _ := FloorDivide(AsLong(v), 1000)
			dst = LongValue(dst, micros)
			v = dst
		case Decimal:
			v = shortest(v)
		default:
		}
		return IntValue(dst, int32(murmur3.Sum32(v)&math.MaxInt32)%int32(count))
	}
}

func truncate(k Kind, width int) func([]byte, Value) Value {
	if width < 1 || width > math.MaxInt32 {
		return nil
	}
	switch k {
	case Int:
		return func(dst []byte, v Value) Value { return IntValue(dst, roundDown(int32(AsLong(v)), int32(width))) }
	case Long:
		return func(dst []byte, v Value) Value { return LongValue(dst, roundDown(AsLong(v), int64(width))) }
	case Decimal:
		return func(dst []byte, v Value) Value {
			n := AsDecimal(v)
			rest := bits.Rem64(uint64(n.Abs().HighBits()), n.Abs().LowBits(), uint64(width))
			if rest != 0 && n.Sign() < 0 {
				rest = uint64(width) - rest
			}
			return DecimalValue(dst, n.Sub(decimal128.FromU64(rest)))
		}
	case String, Binary:
		return func(dst []byte, v Value) Value { return BytesValue(dst, v[:prefixLength(k, v, width)]) }
	default:
		return nil
	}
}

func roundDown[T int32 | int64](n, width T) T { return n - (n%width+width)%width }

// period numbers the year, month, day or hour of a value from 1970.
func period(k Kind, tr iceberg.Transform) func([]byte, Value) Value {
	_, hourly := tr.(iceberg.HourTransform)
	if k != Timestamp && k != TimestampNs && (k != Date || hourly) {
		return nil
	}
	return func(dst []byte, v Value) Value {
		seconds := AsLong(v) * SecondsPerDay
		if len(v) == 8 {
			seconds, _ = FloorDivide(AsLong(v), k.PerSecond())
		}
		var n int64
		switch tr.(type) {
		case iceberg.HourTransform:
			n, _ = FloorDivide(seconds, 3600)
		case iceberg.DayTransform:
			n, _ = FloorDivide(seconds, SecondsPerDay)
		case iceberg.MonthTransform:
			year, month, _ := time.Unix(seconds, 0).UTC().Date()
			n = int64(year-1970)*12 + int64(month-1)
		default:
			n = int64(time.Unix(seconds, 0).UTC().Year() - 1970)
		}
		return IntValue(dst, int32(n))
	}
}

// PeriodStart returns the second since 1970 at which period n of a year, month, day or hour transform begins.
func PeriodStart(tr iceberg.Transform, n int64) int64 {
	switch tr.(type) {
	case iceberg.HourTransform:
		return n * 3600
	case iceberg.DayTransform:
		return n * SecondsPerDay
	case iceberg.YearTransform:
		n *= 12
	}
	return time.Date(1970, time.Month(1+n), 1, 0, 0, 0, 0, time.UTC).Unix()
}

// FloorDivide rounds the quotient down, also below zero, so that the rest is never negative. d is positive.
func FloorDivide(n, d int64) (quotient, rest int64) {
	if rest = n % d; rest < 0 {
		return n/d - 1, rest + d
	}
	return n / d, rest
}
