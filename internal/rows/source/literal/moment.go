package literal

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Order says how a column's dates that end with the year begin.
type Order uint8

const (
	// Unordered refuses 01/02/2024.
	Unordered Order = iota
	// DayFirst reads 01/02/2024 as 1 February.
	DayFirst
	// MonthFirst reads 01/02/2024 as 2 January.
	MonthFirst
)

const errOrder = Ambiguous("the data does not settle whether day or month comes first: pass {InputOptions.DateFormat} dmy or {InputOptions.DateFormat} mdy")

// Moment is a date, with a time of day and an offset if they were written.
type Moment struct {
	days    int64 // since 1970
	seconds int64 // since midnight
	nanos   int64
	offset  int
	timed   bool
	zoned   bool
	// odd marks a spelling that is a date only where one is expected, such as the version 2024.1.5.
	odd bool
	// proves is the order that alone explains the spelling.
	proves Order
}

// At returns the moment that is count units after 1970, where perSecond units make a second.
func At(count, perSecond int64, zoned bool) Moment {
	seconds, fraction := schema.FloorDivide(count, perSecond)
	m := Moment{nanos: fraction * (1e9 / perSecond), zoned: zoned}
	m.days, m.seconds = schema.FloorDivide(seconds, schema.SecondsPerDay)
	return m
}

// Read sets m to the moment that b spells. With an error that matches ErrAmbiguous, m is one of two readings.
func (m *Moment) Read(b []byte, s *Style) error {
	*m = Moment{}
	if s.Layout != "" && m.readLayout(b, s.Layout) {
		return nil
	}
	var open bool
	var rest []byte
	if len(b) >= 10 && b[4] == '-' && b[7] == '-' && m.setDate(pair(b)*100+pair(b[2:]), pair(b[5:]), pair(b[8:])) {
		rest = b[10:]
	} else if rest, open = m.readDate(b, s.Order); rest == nil {
		return ErrSyntax
	}
	if len(rest) > 0 {
		if rest[0] == ',' {
			rest = rest[1:]
		}
		if len(rest) == 0 || rest[0] != ' ' && rest[0]|0x20 != 't' || !m.readTime(rest[1:]) {
			return ErrSyntax
		}
	}
	if m.proves != Unordered && s.Order != Unordered && m.proves != s.Order {
		if s.OrderGiven {
			return ErrSyntax
		}
		return Ambiguous("other dates of this column have day and month the other way round: correct the data")
	}
	if open {
		return errOrder
	}
	return nil
}

// ISODate reads the usual spelling of a date, such as 2024-01-31, as days since 1970.
func ISODate(b []byte) (int32, bool) {
	var m Moment
	ok := len(b) == 10 && b[4] == '-' && b[7] == '-' && m.setDate(pair(b)*100+pair(b[2:]), pair(b[5:]), pair(b[8:]))
	return int32(m.days), ok
}

// pair reads two digits. Anything else gives a value that no date or time accepts.
func pair(b []byte) int {
	high, low := b[0]-'0', b[1]-'0'
	if high > 9 || low > 9 {
		return -1e8
	}
	return int(high)*10 + int(low)
}

// digits reads up to nine digits and returns how many there were.
func digits(b []byte) (value, n int) {
	for ; n < len(b) && n < 9 && b[n]-'0' <= 9; n++ {
		value = value*10 + int(b[n]-'0')
	}
	return value, n
}

func (m *Moment) setDate(year, month, day int) bool {
	if year < -6e6 || year > 6e6 || month < 1 || month > 12 || day < 1 {
		return false
	}
	if day > 28 {
		last := int("\x00\x1f\x1c\x1f\x1e\x1f\x1e\x1f\x1f\x1e\x1f\x1e\x1f"[month])
		if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
			last++
		}
		if day > last {
			return false
		}
	}
	// Years start in March here, so that the leap day comes last, and are shifted to be positive.
	const eras, daysPerEra, epoch = 15001, 146097, 719468
	y, mo := uint64(year+eras*400), uint64(month)
	if month <= 2 {
		y, mo = y-1, mo+12
	}
	m.days = int64(y*365+y/4-y/100+y/400+(153*(mo-3)+2)/5) + int64(day) - 1 - eras*daysPerEra - epoch
	return true
}

// readDate reads every spelling but the usual ISO one. It returns what follows the date, or nil if
// there is no date, and whether day and month could be swapped.
func (m *Moment) readDate(b []byte, order Order) (rest []byte, open bool) {
	if len(b) < 8 {
		return nil, false
	}
	if month, n := monthName(b); n > 0 { // Jan 31, 2024
		day, width := digits(bytes.TrimPrefix(b[n:], []byte(" ")))
		if width == 0 || b[n] != ' ' {
			return nil, false
		}
		return m.endWithYear(bytes.TrimPrefix(b[n+1+width:], []byte(",")), ' ', month, day), false
	}
	sign := 1
	if b[0] == '-' || b[0] == '+' {
		if b[0] == '-' {
			sign = -1
		}
		b, m.odd = b[1:], true
	}
	first, n := digits(b)
	if n == 0 || n == len(b) || m.odd && n < 4 {
		return nil, false
	}
	separator := b[n]
	b = b[n+1:]
	if month, width := monthName(b); width > 0 && n <= 2 && strings.IndexByte(" -/", separator) >= 0 { // 31 Jan 2024
		return m.endWithYear(b[width:], separator, month, first), false
	}
	second, width := digits(b)
	if strings.IndexByte("-/.", separator) < 0 || width == 0 || width > 2 || width == len(b) || b[width] != separator {
		return nil, false
	}
	b = b[width:]
	if n >= 4 {
		day, size := digits(b[1:])
		m.odd = m.odd || n > 4 || separator != '/' && width+size < 4
		if size > 2 || !m.setDate(sign*first, second, day) {
			return nil, false
		}
		return b[1+size:], false
	}
	switch {
	case n > 2:
		return nil, false
	case first > 12:
		m.proves, order = DayFirst, DayFirst
	case second > 12:
		m.proves, order = MonthFirst, MonthFirst
	}
	if order == DayFirst {
		first, second = second, first
	}
	return m.endWithYear(b, separator, first, second), order == Unordered && first != second
}

func (m *Moment) endWithYear(b []byte, separator byte, month, day int) []byte {
	if len(b) == 0 || b[0] != separator {
		return nil
	}
	if year, n := digits(b[1:]); n != 4 || !m.setDate(year, month, day) {
		return nil
	}
	return b[5:]
}

var months = strings.Fields("january february march april may june july august september october november december")

// monthName reads an English month, whole or in three letters.
func monthName(b []byte) (month, n int) {
	for n < len(b) && n < 10 && b[n]|0x20-'a' < 26 {
		n++
	}
	if n >= 3 {
		for i, name := range months {
			if isWord(b[:n], name) || isWord(b[:n], name[:3]) {
				return i + 1, n
			}
		}
	}
	return 0, 0
}

// readTime reads all of b as H:MM[:SS[.fraction]] [AM|PM] [offset].
func (m *Moment) readTime(b []byte) bool {
	hour, n := digits(b)
	if n == 0 || n > 2 || len(b) < n+3 || b[n] != ':' {
		return false
	}
	minute, second := pair(b[n+1:]), 0
	if b = b[n+3:]; len(b) >= 3 && b[0] == ':' {
		second, b = pair(b[1:]), b[3:]
		if len(b) > 1 && (b[0] == '.' || b[0] == ',') {
			fraction, size := digits(b[1:])
			if size == 0 {
				return false
			}
			m.nanos, b = int64(fraction)*int64(powers[9-size]), b[1+size:]
		}
	}
	if len(b) == 1 && b[0] == 'Z' {
		m.zoned = true
	} else if len(b) > 0 {
		b = Trim(b)
		if len(b) >= 2 && (isWord(b[:2], "am") || isWord(b[:2], "pm")) {
			if hour < 1 || hour > 12 {
				return false
			}
			if hour %= 12; b[0]|0x20 == 'p' {
				hour += 12
			}
			b = Trim(b[2:])
		}
		if m.offset, m.zoned = readOffset(b); !m.zoned && len(b) > 0 {
			return false
		}
	}
	m.seconds, m.timed = int64(hour*3600+minute*60+second), true
	return hour < 24 && uint(minute) < 60 && uint(second) < 60
}

// readOffset reads all of b as Z, UTC or ±HH[[:]MM[:SS]], in seconds east of UTC.
func readOffset(b []byte) (int, bool) {
	if isWord(b, "z") || isWord(b, "utc") || isWord(b, "gmt") {
		return 0, true
	}
	if len(b) < 3 || b[0] != '+' && b[0] != '-' {
		return 0, false
	}
	hour, minute, second := pair(b[1:]), 0, 0
	switch {
	case len(b) == 3:
	case len(b) == 5:
		minute = pair(b[3:])
	case len(b) == 6 && b[3] == ':':
		minute = pair(b[4:])
	case len(b) == 9 && b[3] == ':' && b[6] == ':':
		minute, second = pair(b[4:]), pair(b[7:])
	default:
		return 0, false
	}
	offset := hour*3600 + minute*60 + second
	if b[0] == '-' {
		offset = -offset
	}
	return offset, uint(hour) <= 18 && uint(minute) < 60 && uint(second) < 60
}

func (m *Moment) readLayout(b []byte, layout string) bool {
	t, err := time.Parse(layout, string(b))
	if err != nil {
		return false
	}
	// Package time takes an abbreviation that it does not know for UTC.
	name, offset := t.Zone()
	if strings.Contains(layout, "MST") && name != "UTC" && name != "GMT" {
		return false
	}
	m.seconds, m.nanos, m.offset = int64(t.Hour()*3600+t.Minute()*60+t.Second()), int64(t.Nanosecond()), offset
	m.timed = strings.Contains(layout, "04") || strings.Contains(layout, "15") || strings.Contains(layout, "PM")
	m.zoned = strings.Contains(layout, "07") || strings.Contains(layout, "MST")
	return m.setDate(t.Year(), int(t.Month()), t.Day())
}

// Truncate drops the digits that are finer than a microsecond, if the style asks for that.
func (m *Moment) Truncate(s *Style) {
	if s.TruncateNanos {
		m.nanos -= m.nanos % 1000
	}
}

// Date returns the days since 1970 of a moment at midnight.
func (m *Moment) Date() (int32, error) {
	if m.seconds != 0 || m.nanos != 0 || m.offset != 0 {
		return 0, errors.New("its time of day would be lost")
	}
	if m.days != int64(int32(m.days)) {
		return 0, ErrRange
	}
	return int32(m.days), nil
}

// Local returns the reading of the clock, counted from 1970 in units of which perSecond make a second.
func (m *Moment) Local(perSecond int64) (int64, error) {
	if m.offset != 0 {
		return 0, errors.New("its offset would be lost; use a timestamptz column")
	}
	return m.count(m.days*schema.SecondsPerDay+m.seconds, perSecond)
}

// Instant is Local for a point in time. A moment without an offset is in zone, or UTC if that is nil;
// of an hour that the clocks repeat, it is the first.
func (m *Moment) Instant(perSecond int64, zone *time.Location) (int64, error) {
	wall := m.days*schema.SecondsPerDay + m.seconds
	if m.zoned || zone == nil {
		return m.count(wall-int64(m.offset), perSecond)
	}
	for _, near := range [...]int64{wall - schema.SecondsPerDay, wall + schema.SecondsPerDay} {
		_, offset := time.Unix(near, 0).In(zone).Zone()
		if _, then := time.Unix(wall-int64(offset), 0).In(zone).Zone(); then == offset {
			return m.count(wall-int64(offset), perSecond)
		}
	}
	return 0, errs.Errorf("the clocks of %s skip that time; check {InputOptions.Timezone}", zone)
}

func (m *Moment) count(seconds, perSecond int64) (int64, error) {
	fraction, most := m.nanos, int64(math.MaxInt64/1_000_000_000)
	if perSecond != 1e9 {
		if fraction%1000 != 0 {
			return 0, ErrInexact
		}
		fraction, most = fraction/1000, math.MaxInt64/1_000_000
	}
	v := seconds*perSecond + fraction
	if seconds > most || seconds < -most-1 || (v < 0) != (seconds < 0) {
		return 0, ErrRange
	}
	return v, nil
}

// TimeOfDay reads a time without a date, in microseconds since midnight.
func TimeOfDay(b []byte, s *Style) (int64, error) {
	var m Moment
	if !m.readTime(b) || m.zoned {
		return 0, ErrSyntax
	}
	m.Truncate(s)
	return m.Local(1e6)
}
