package sink

import (
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// appender appends row i of one array.
type appender func(dst []byte, i int) []byte

// primitiveText writes values that are not null as schema.ParseValue reads them. The common cases
// allocate nothing; schema.Format does the rest.
func primitiveText(t iceberg.Type, arr arrow.Array) appender {
	general := func(dst []byte, i int) []byte {
		var scratch [16]byte
		return append(dst, schema.Format(t, schema.ValueAt(scratch[:0], arr, i))...)
	}
	switch arr := arr.(type) {
	case *array.Boolean:
		return func(dst []byte, i int) []byte { return strconv.AppendBool(dst, arr.Value(i)) }
	case *array.Int32:
		return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, int64(arr.Value(i)), 10) }
	case *array.Int64:
		return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, arr.Value(i), 10) }
	case *array.Float32:
		return func(dst []byte, i int) []byte { return appendFloat(dst, float64(arr.Value(i)), 32) }
	case *array.Float64:
		return func(dst []byte, i int) []byte { return appendFloat(dst, arr.Value(i), 64) }
	case *array.String:
		return func(dst []byte, i int) []byte { return append(dst, arr.Value(i)...) }
	case *array.Binary:
		return func(dst []byte, i int) []byte { return hex.AppendEncode(dst, arr.Value(i)) }
	case *array.Decimal128:
		scale := arr.DataType().(*arrow.Decimal128Type).Scale
		return func(dst []byte, i int) []byte {
			v := arr.Value(i)
			if low := int64(v.LowBits()); v.HighBits() == low>>63 && low != math.MinInt64 && scale <= 18 {
				return appendDecimal(dst, low, int(scale))
			}
			return general(dst, i)
		}
	case *array.Date32:
		return func(dst []byte, i int) []byte {
			if seconds := int64(arr.Value(i)) * schema.SecondsPerDay; fourDigitYear(seconds) {
				return appendDate(dst, seconds)
			}
			return general(dst, i)
		}
	case *array.Timestamp:
		return timestampText(t, arr, general)
	default:
		return general
	}
}

// appendFloat writes the fewest digits that read back, and never what looks like an integer.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e16 || size < 1e-5 && size != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, bits), ".0"...)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

func appendDecimal(dst []byte, unscaled int64, scale int) []byte {
	if unscaled < 0 {
		dst, unscaled = append(dst, '-'), -unscaled
	}
	one := int64(math.Pow10(scale))
	dst = strconv.AppendInt(dst, unscaled/one, 10)
	if scale == 0 {
		return dst
	}
	return appendDigits(append(dst, '.'), unscaled%one, scale)
}

// appendDigits writes the last width digits of n, which is not negative.
func appendDigits(dst []byte, n int64, width int) []byte {
	dst = append(dst, make([]byte, width)...)
	for i := len(dst) - 1; i >= len(dst)-width; i-- {
		dst[i], n = byte('0'+n%10), n/10
	}
	return dst
}

// appendPair writes the two digits of a number below 100.
func appendPair(dst []byte, n uint32) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

func fourDigitYear(seconds int64) bool {
	const year1, year10000 = -62135596800, 253402300800
	return seconds >= year1 && seconds < year10000
}

func appendDate(dst []byte, seconds int64) []byte {
	year, month, day := time.Unix(seconds, 0).UTC().Date()
	dst = append(appendDigits(dst, int64(year), 4), '-')
	dst = append(appendDigits(dst, int64(month), 2), '-')
	return appendDigits(dst, int64(day), 2)
}

func timestampText(t iceberg.Type, arr *array.Timestamp, general appender) appender {
	perSecond, zone := schema.KindOf(t).PerSecond(), ""
	if schema.Zoned(t) {
		zone = "+00:00"
	}
	nanosEach := uint32(1e9 / perSecond)
	var date []byte
	var lastDay int64
	return func(dst []byte, i int) []byte {
		seconds, fraction := schema.FloorDivide(int64(arr.Value(i)), perSecond)
		if !fourDigitYear(seconds) {
			return general(dst, i)
		}
		day, clock := schema.FloorDivide(seconds, schema.SecondsPerDay)
		if date == nil || day != lastDay {
			date, lastDay = append(appendDate(date[:0], seconds), 'T'), day
		}
		dst = append(appendPair(append(dst, date...), uint32(clock)/3600), ':')
		dst = append(appendPair(dst, uint32(clock)/60%60), ':')
		dst = appendPair(dst, uint32(clock)%60)
		if fraction != 0 {
			nanos := uint32(fraction) * nanosEach
			dst = appendPair(appendPair(appendPair(append(dst, '.'), nanos/1e7), nanos/1e5%100), nanos/1e3%100)
			if rest := nanos % 1e3; rest != 0 {
				dst = append(appendPair(dst, rest/10), byte('0'+rest%10))
			}
			for dst[len(dst)-1] == '0' {
				dst = dst[:len(dst)-1]
			}
		}
		return append(dst, zone...)
	}
}
