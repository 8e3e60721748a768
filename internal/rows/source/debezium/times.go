package debezium

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// This file spells dates and times, and the values that a source has but Iceberg lacks: infinity and NaN.

const secondsPerDay = 86_400

// appendTemporal spells a count of days or of parts of a second. stated is set if a schema gave the unit.
func appendTemporal(dst []byte, n int64, as temporal, stated bool, to *target) ([]byte, error) {
	seconds, fraction, layout := int64(int32(n))*secondsPerDay, int64(0), time.DateOnly
	if as.kind != schema.Date {
		seconds, fraction, layout = n/as.perSecond, n%as.perSecond*(nanos/as.perSecond), "2006-01-02T15:04:05.999999999Z"
	}
	if as.kind == schema.Time {
		if n == secondsPerDay*as.perSecond { // PostgreSQL's 24:00:00
			return append(dst, `"23:59:59.999999"`...), nil
		}
		if layout = "15:04:05.999999999"; n < 0 || seconds >= secondsPerDay {
			return nil, errors.New("it is not a time of day; a long column takes the number as it is")
		}
	}
	const year1, year10000, farthest = -62_135_596_800, 253_402_300_800, 1 << 48
	// Without a schema, such a year more likely shows a wrong unit.
	if !stated && (seconds < year1 || seconds >= year10000) || max(seconds, -seconds) > farthest || as.kind == schema.Date && n != int64(int32(n)) {
		return nil, errors.New("it is outside the years 1 to 9999; check its encoding, or make the column a long, which takes the number as it is")
	}
	at := time.Unix(seconds, fraction).UTC()
	if to.cutsNanos() {
		at = at.Truncate(time.Microsecond)
	}
	if dst = append(dst, '"'); seconds >= year10000 {
		dst = append(dst, '+')
	}
	// A timestamp ends in a Z, so that --timezone does not move it.
	return append(at.AppendFormat(dst, layout), '"'), nil
}

// cutsNanos reports whether a column drops the digits after the microsecond. In a key they may tell two rows apart.
func (t *target) cutsNanos() bool {
	return (t.kind == schema.Time || t.kind == schema.Timestamp) && !t.isKey
}

// cutFraction returns the text of a time with the digits that its column keeps.
func cutFraction(text []byte, to *target) []byte {
	dot := bytes.IndexByte(text, '.')
	if dot < 0 || !to.cutsNanos() {
		return text
	}
	rest := bytes.TrimLeft(text[dot+1:], "0123456789")
	if end := dot + len(".123456"); end < len(text)-len(rest) {
		return append(text[:end:end], rest...)
	}
	return text
}

// infiniteDays has the sign of each number that Debezium makes of an infinite date. They differ between its versions
// and between a snapshot and the log, have mostly overflowed, and are all outside PostgreSQL's range.
var infiniteDays = map[int64]int{
	2146033979: 1, -2147472692: 1, -622191234: 1, -622191233: 1,
	-2147472691: -1, -625821272: -1, -625821271: -1,
}

// infinityOfNumber returns the sign of a date or timestamp that stands for infinity, or 0.
func infinityOfNumber(n int64, kind schema.Kind) int {
	// The JDBC driver has this constant for infinity. Debezium sends it or the largest long, whatever the unit.
	const infinite = 9223372036825200000
	switch {
	case kind == schema.Date:
		return infiniteDays[n]
	case kind == schema.Timestamp && n >= infinite:
		return 1
	case kind == schema.Timestamp && n <= -infinite:
		return -1
	}
	return 0
}

// infiniteTexts has the sign of each word for infinity, and of each date that Debezium's constants for it come to.
var infiniteTexts = map[string]int{
	"infinity": 1, "Infinity": 1, "POSITIVE_INFINITY": 1, "-5877611-06-21": 1, "+294247-01-10": 1, "+292278994-08-16": 1,
	"-infinity": -1, "-Infinity": -1, "NEGATIVE_INFINITY": -1, "-5877611-06-22": -1, "-290308-12-21": -1,
	"+292269055-12-02": -1, "-292275055-05-16": -1,
}

// infinityOfText returns the sign of a string that stands for infinity, or 0.
func infinityOfText(text []byte) int {
	if len(text) == 0 || text[0] >= '0' && text[0] <= '9' {
		return 0
	}
	if end := bytes.IndexAny(text, "TZ"); end > 0 && text[end-1] <= '9' {
		text = text[:end]
	}
	return infiniteTexts[string(text)]
}

// appendSpecial adds what stands for a string that means infinity or NaN, and reports whether the string is one.
func appendSpecial(dst, text []byte, to *target) (_ []byte, ok bool) {
	numeric := to.kind == schema.Decimal || to.kind.Floating()
	switch {
	case !numeric && to.kind != schema.Date && to.kind != schema.Timestamp && to.kind != schema.TimestampNs:
		return nil, false
	case numeric && bytes.EqualFold(text, []byte("NaN")) && to.kind == schema.Decimal:
		return append(dst, null...), true
	case numeric && bytes.EqualFold(text, []byte("NaN")):
		return append(dst, "NaN"...), true
	}
	if sign := infinityOfText(text); sign != 0 {
		return appendInfinity(dst, sign, to), true
	}
	return nil, false
}

// appendInfinity adds the highest or lowest value of a column's type that every engine can read.
func appendInfinity(dst []byte, sign int, to *target) []byte {
	var lowest, highest string
	switch to.kind {
	case schema.Date:
		lowest, highest = `"0001-01-01"`, `"9999-12-31"`
	case schema.Timestamp:
		lowest, highest = `"0001-01-01T00:00:00Z"`, `"9999-12-31T23:59:59.999999Z"`
	case schema.TimestampNs:
		lowest, highest = `"1677-09-22T00:00:00Z"`, `"2262-04-11T23:47:16.854775Z"`
	case schema.Decimal:
		t := to.Type.(iceberg.DecimalType)
		highest = strings.Repeat("9", t.Precision()) + "e-" + strconv.Itoa(t.Scale())
		lowest = "-" + highest
	case schema.String:
		lowest, highest = `"-infinity"`, `"infinity"`
	default:
		lowest, highest = "-Infinity", "Infinity"
	}
	if sign < 0 {
		return append(dst, lowest...)
	}
	return append(dst, highest...)
}
