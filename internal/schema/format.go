package schema

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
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
		return formatDate(time.Unix(AsLong(v)*SecondsPerDay, 0).UTC())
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
