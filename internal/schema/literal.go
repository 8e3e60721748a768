package schema

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// longestNumber is the most bytes that the text of an exact number may have. It bounds the work of parsing.
const longestNumber = 810

var (
	numberPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	datePattern   = regexp.MustCompile(`^(\d{4}|[+-]\d{4,7})-(\d\d)-(\d\d)(?:[Tt ](.+))?$`)
	clockPattern  = regexp.MustCompile(`^(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)? ?(?:([Zz]|UTC)|([+-])(\d\d)(?::?(\d\d))?)?$`)

	errRange = errors.New("it is out of range")
)

// ParseValue reads a value of t from text, exactly: only floats are rounded. A timestamptz without an offset is
// taken to be in zone, or in UTC if zone is nil.
func ParseValue(t iceberg.Type, text string, zone *time.Location) (Value, error) {
	v, err := parseValue(t, text, zone)
	if err != nil {
		return nil, errs.Invalid("%s is not a valid %s: %w", syntax.Excerpt(text), TypeName(t), err)
	}
	return v, nil
}

func parseValue(t iceberg.Type, text string, zone *time.Location) (Value, error) {
	switch k := KindOf(t); k {
	case Boolean:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return nil, errors.New("write true or false")
		}
		return BoolValue(nil, strings.EqualFold(text, "true")), nil
	case Int, Long, Decimal:
		return parseExact(t, text)
	case Float, Double:
		return parseFloat(k, text)
	case Time:
		seconds, nanos, offset, ok := parseClock(text)
		if !ok || offset != nil {
			return nil, errors.New("write it as 15:04:05.000000")
		}
		return ticks(k, seconds, nanos)
	case Date, Timestamp, TimestampNs:
		return parseInstant(t, text, zone)
	case String:
		if !utf8.ValidString(text) {
			return nil, errors.New("it is not UTF-8")
		}
		return BytesValue(nil, text), nil
	case UUID:
		id, err := uuid.Parse(text)
		if err != nil {
			return nil, errors.New("write it as f79c3e09-677c-4bbd-a479-3f349cb785e7")
		}
		return id[:], nil
	case Fixed, Binary:
		v, err := hex.DecodeString(text)
		if err != nil {
			return nil, errors.New("write two hexadecimal digits for each byte")
		}
		if fixed, ok := t.(iceberg.FixedType); ok && fixed.Len() != len(v) {
			return nil, fmt.Errorf("it has %d bytes", len(v))
		}
		return BytesValue(nil, v), nil
	default:
		return nil, errors.New("the type has no single value")
	}
}

// ParseUnscaled reads a number as a count of the smallest units of t, which is int, long or decimal. It need not be
// whole or in range.
func ParseUnscaled(t iceberg.Type, text string) (*big.Rat, bool) {
	if len(text) > longestNumber || !numberPattern.MatchString(text) {
		return nil, false
	}
	n, ok := new(big.Rat).SetString(text)
	if d, scaled := t.(iceberg.DecimalType); ok && scaled {
		n.Mul(n, new(big.Rat).SetInt(decimal128.GetScaleMultiplier(d.Scale()).BigInt()))
	}
	return n, ok
}

// FromUnscaled returns the int, long or decimal of n smallest units, or nil if t cannot hold it.
func FromUnscaled(t iceberg.Type, n *big.Int) Value {
	switch d, scaled := t.(iceberg.DecimalType); {
	case scaled && n.CmpAbs(decimal128.GetScaleMultiplier(d.Precision()).BigInt()) < 0:
		return DecimalValue(nil, decimal128.FromBigInt(n))
	case KindOf(t) == Long && n.IsInt64():
		return LongValue(nil, n.Int64())
	case KindOf(t) == Int && n.IsInt64() && n.Int64() == int64(int32(n.Int64())):
		return IntValue(nil, int32(n.Int64()))
	}
	return nil
}

func parseExact(t iceberg.Type, text string) (Value, error) {
	n, ok := ParseUnscaled(t, text)
	if !ok {
		return nil, errors.New("it is not a number")
	}
	if !n.IsInt() {
		return nil, errors.New("it has too many digits after the point")
	}
	if v := FromUnscaled(t, n.Num()); v != nil {
		return v, nil
	}
	return nil, errRange
}

func parseFloat(k Kind, text string) (Value, error) {
	f, err := strconv.ParseFloat(text, floatBits(k))
	switch {
	case errors.Is(err, strconv.ErrRange):
		return nil, errRange
	case err != nil || strings.ContainsAny(text, "xX_"):
		return nil, errors.New("it is not a number")
	case math.IsNaN(f):
		return canonicalNaN(nil, k), nil
	case k == Float:
		return FloatValue(nil, float32(f)), nil
	}
	return DoubleValue(nil, f), nil
}

// group reads digits that a pattern has matched. A group that did not take part is 0.
func group(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// parseClock reads a time of day. The zone is nil unless the text has an offset.
func parseClock(text string) (seconds, nanos int64, zone *time.Location, ok bool) {
	m := clockPattern.FindStringSubmatch(text)
	if m == nil || group(m[1]) > 23 || group(m[2]) > 59 || group(m[3]) > 59 || group(m[7]) > 18 || group(m[8]) > 59 {
		return 0, 0, nil, false
	}
	if m[5] != "" || m[6] != "" {
		zone = time.FixedZone("", group(m[6]+"1")*(group(m[7])*3600+group(m[8])*60))
	}
	return int64(group(m[1])*3600 + group(m[2])*60 + group(m[3])), int64(group((m[4] + "000000000")[:9])), zone, true
}

func parseInstant(t iceberg.Type, text string, zone *time.Location) (Value, error) {
	k, m := KindOf(t), datePattern.FindStringSubmatch(text)
	if k == Date && (m == nil || m[4] != "") {
		return nil, errors.New("write it as 2026-01-02")
	}
	layout := errors.New("write it as 2026-01-02 or 2026-01-02T15:04:05.000000")
	if m == nil {
		return nil, layout
	}
	year, month, day := group(m[1]), time.Month(group(m[2])), group(m[3])
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if midnight.Month() != month || midnight.Day() != day {
		return nil, errors.New("there is no such day")
	}
	if k == Date {
		days := midnight.Unix() / SecondsPerDay
		if days != int64(int32(days)) {
			return nil, errRange
		}
		return IntValue(nil, int32(days)), nil
	}
	seconds, nanos, offset, ok := parseClock(m[4])
	switch {
	case !ok && m[4] != "":
		return nil, layout
	case offset != nil && !Zoned(t):
		return nil, errors.New("the type has no zone, so leave out the offset")
	case offset != nil:
		zone = offset
	case zone == nil || !Zoned(t):
		zone = time.UTC
	}
	return ticks(k, time.Date(year, month, day, 0, 0, int(seconds), 0, zone).Unix(), nanos)
}

// ticks returns seconds and nanoseconds as a value in the units of a time or timestamp. It refuses to round.
func ticks(k Kind, seconds, nanos int64) (Value, error) {
	nanosPerTick := 1e9 / k.PerSecond()
	if nanos%nanosPerTick != 0 {
		return nil, errors.New("it is finer than a microsecond")
	}
	n := big.NewInt(seconds)
	if !n.Mul(n, big.NewInt(k.PerSecond())).Add(n, big.NewInt(nanos/nanosPerTick)).IsInt64() {
		return nil, errRange
	}
	return LongValue(nil, n.Int64()), nil
}

// DefaultOf returns the text of a value in the form in which table metadata holds a default. For a number that JSON
// cannot spell, such as NaN, it returns the text itself and false.
func DefaultOf(t iceberg.Type, text string) (value any, ok bool) {
	switch kind := KindOf(t); {
	case kind == Boolean:
		return strings.EqualFold(text, "true"), true
	case kind != Int && kind != Long && !kind.Floating():
		return text, true
	case json.Valid([]byte(text)):
		return json.Number(text), true
	}
	return text, false
}

// ParseDefault reads the InitialDefault or WriteDefault of a primitive field, which table metadata holds as JSON.
// Without a default the value is null.
func ParseDefault(t iceberg.Type, value any) (Value, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case float64:
		if KindOf(t) == Long && math.Abs(value) >= 1<<53 {
			return nil, errs.Unsupported("a default value near %g is too large to be read exactly", value)
		}
		return ParseValue(t, strconv.FormatFloat(value, 'g', -1, 64), nil)
	default:
		return ParseValue(t, fmt.Sprint(value), nil)
	}
}
