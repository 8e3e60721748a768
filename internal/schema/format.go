package schema

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// Format writes a value as ParseValue reads it: ISO 8601 for times, hexadecimal for bytes. Null is "null".
func Format(t iceberg.Type, v Value) string {
	if v == nil {
		return "null"
	}
	if !Valid(t, v) {
		return hex.EncodeToString(v)
	}
	switch k := KindOf(t); k {
	case Boolean:
		return strconv.FormatBool(AsBool(v))
	case Int, Long:
		return strconv.FormatInt(AsLong(v), 10)
	case Float, Double:
		return formatFloat(AsDouble(v), k)
	case Decimal:
		return FormatUnscaled(AsDecimal(v).BigInt(), t.(iceberg.DecimalType).Scale())
	case Date:
		return formatDate(time.Unix(AsLong(v)*secondsPerDay, 0).UTC())
	case Time:
		return time.UnixMicro(AsLong(v)).UTC().Format(clockLayout)
	case Timestamp, TimestampNs:
		at := time.UnixMicro(asTimestamp(k, v)).UTC()
		if k == TimestampNs {
			at = time.Unix(0, asTimestamp(k, v)).UTC()
		}
		text := formatDate(at) + "T" + at.Format(clockLayout)
		if Zoned(t) {
			text += "+00:00"
		}
		return text
	case String:
		return string(v)
	case UUID:
		return uuid.UUID(v).String()
	default:
		return hex.EncodeToString(v)
	}
}

const clockLayout = "15:04:05.999999999"

func formatDate(at time.Time) string {
	if at.Year() > 9999 {
		return "+" + at.Format(time.DateOnly)
	}
	return at.Format(time.DateOnly)
}

func floatBits(k Kind) int {
	if k == Float {
		return 32
	}
	return 64
}

// formatFloat writes the shortest digits that read back, laid out as Java does: 1.0, 0.001, 1.0E7.
func formatFloat(f float64, k Kind) string {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	layout := byte('E')
	if size := math.Abs(f); size == 0 || (size >= 1e-3 && size < 1e7) {
		layout = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, layout, -1, floatBits(k)), "E")
	if whole := !strings.Contains(digits, "."); whole && scientific {
		// Two digits are written in any case, so they are the closest two: 4.9E-324.
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(f, layout, 1, floatBits(k)), "E")
	} else if whole {
		digits += ".0"
	}
	if !scientific {
		return digits
	}
	if exponent[0] == '-' {
		digits += "E-"
	} else {
		digits += "E"
	}
	return digits + strings.TrimLeft(exponent, "+-0")
}

// FormatUnscaled writes the decimal of n smallest units without an exponent. The scale may be negative.
func FormatUnscaled(n *big.Int, scale int) string {
	digits, negative := strings.CutPrefix(n.String(), "-")
	if scale > 0 {
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	} else if digits != "0" {
		digits += strings.Repeat("0", -scale)
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// withExponentIfTiny turns the text of a decimal below 0.000001 into Java's: 0.0000000129 is 1.29E-8.
func withExponentIfTiny(plain string) string {
	sign, fraction, _ := strings.Cut(plain, "0.")
	digits := cmp.Or(strings.TrimLeft(fraction, "0"), "0")
	exponent := len(fraction) - len(digits) + 1
	if exponent <= 6 || sign != "" && sign != "-" {
		return plain
	}
	if len(digits) > 1 {
		digits = digits[:1] + "." + digits[1:]
	}
	return fmt.Sprintf("%s%sE-%d", sign, digits, exponent)
}

// PartitionTypes returns the type of each field of a spec. The type is nil if the field's transform is not known, which
// includes every transform of several columns. It is also nil if the source column was dropped, unless the transform
// alone settles the type.
func PartitionTypes(spec iceberg.PartitionSpec, sc *iceberg.Schema) []iceberg.Type {
	types := make([]iceberg.Type, spec.NumFields())
	for i, f := range spec.Fields() {
		if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown || len(f.SourceIDs) > 1 {
			continue
		}
		source, _ := sc.FindTypeByID(f.SourceID())
		types[i] = f.Transform.ResultType(source)
	}
	return types
}

// FormatPartitionValue writes the result of a transform for people: month 0 is "1970-01". t is the result's type.
func FormatPartitionValue(tr iceberg.Transform, t iceberg.Type, v Value) string {
	if v == nil {
		return Format(t, v)
	}
	start := time.Unix(PeriodStart(tr, AsLong(v)), 0).UTC()
	switch tr.(type) {
	case iceberg.YearTransform:
		return fmt.Sprintf("%04d", start.Year())
	case iceberg.MonthTransform:
		return fmt.Sprintf("%04d-%02d", start.Year(), start.Month())
	case iceberg.DayTransform:
		return fmt.Sprintf("%04d-%02d-%02d", start.Year(), start.Month(), start.Day())
	case iceberg.HourTransform:
		return fmt.Sprintf("%04d-%02d-%02d-%02d", start.Year(), start.Month(), start.Day(), start.Hour())
	}
	return Format(t, v)
}

// maxSegment is the longest directory name that common file systems take.
const maxSegment = 255

var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// PartitionPath returns a partition's directory, such as "ts_day=2026-01-02/city=New+York", with names and values
// escaped as Java does. It is empty without partition fields. A level too long for a file system is cut, so two
// partitions may share a path: identify partitions by Partition.Key.
func PartitionPath(spec iceberg.PartitionSpec, sc *iceberg.Schema, p Partition) string {
	types := PartitionTypes(spec, sc)
	levels := make([]string, min(len(types), len(p)))
	for i := range levels {
		field := spec.Field(i)
		text := FormatPartitionValue(field.Transform, types[i], p[i])
		if k := KindOf(types[i]); p[i] != nil && (k == Binary || k == Fixed) {
			text = base64.StdEncoding.EncodeToString(p[i])
		} else if p[i] != nil && k == Decimal {
			text = withExponentIfTiny(text)
		}
		level := javaEscapes.Replace(url.QueryEscape(field.Name) + "=" + url.QueryEscape(text))
		if len(level) > maxSegment {
			level = level[:maxSegment]
			if escape := strings.LastIndexByte(level, '%'); escape >= maxSegment-2 {
				level = level[:escape]
			}
		}
		levels[i] = level
	}
	return strings.Join(levels, "/")
}
