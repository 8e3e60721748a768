package literal

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/apache/iceberg-go"
)

// Kinds is the set of spellings met in a column. Sets are united with |.
type Kinds uint32

// The spellings.
const (
	Text      Kinds = 1 << iota // nothing but a string holds it
	Boolean                     // true
	Integer                     // 12
	Wide                        // an integer that a long holds and a double does not
	Fraction                    // 1.5, 1e3
	Lettered                    // 12E3, which is a number only among fractions
	Infinite                    // NaN, inf
	Date                        // 2024-01-31
	Timestamp                   // 2024-01-31 12:00
	Zoned                       // 2024-01-31 12:00Z

	ByPoint      // 1.5 or 1,234,567: only a decimal point explains it
	ByComma      // 1,5 or 1.234,5: only a decimal comma explains it
	PointGroups  // 1.234.567, which may as well be an address
	EitherPoint  // 1.234
	EitherComma  // 1,234
	ByDayFirst   // 31/01/2024
	ByMonthFirst // 01/31/2024
	EitherOrder  // 01/02/2024
	Nested       // a JSON object or array
	Hollow       // {}, which is a string until some row gives the object a field
)

const (
	numeric  = Integer | Wide | Fraction | Lettered | Infinite | ByPoint | ByComma | PointGroups | EitherPoint | EitherComma
	temporal = Date | Timestamp | Zoned | ByDayFirst | ByMonthFirst | EitherOrder
)

// Classify says how b is spelled, given only what the user chose in s. Blanks alone are text.
func Classify(b []byte, s *Style) Kinds {
	if s.Layout == "" {
		if v, ok := Int(b); ok && v < 1<<53 && v > -1<<53 {
			return Integer
		}
		if len(b) >= 10 && b[4] == '-' && b[7] == '-' {
			return cmp.Or(classifyMoment(Trim(b), s), Text)
		}
		// With three decimals, the point could be one of thousands.
		if point := bytes.IndexByte(b, '.'); point >= 0 && s.Mark != Comma && (point != len(b)-4 || s.MarkGiven) {
			if _, ok := Float(b, '.'); ok {
				return Fraction | ByPoint
			}
		}
	}
	b = Trim(b)
	if len(b) == 0 || len(b) > 400 {
		return Text
	}
	if k := classifyNumber(b, s); k != 0 && s.Layout == "" {
		return k
	} else if moment := classifyMoment(b, s); moment != 0 || k != 0 {
		return cmp.Or(moment, k)
	}
	if isWord(b, "true") || isWord(b, "false") {
		return Boolean
	}
	if _, ok := NonFinite(b); ok {
		return Infinite
	}
	return Text
}

// ClassifyString is Classify for a JSON string. Its writer chose not to make it a number or a boolean,
// but had no other way to write a date or NaN.
func ClassifyString(b []byte, s *Style) Kinds {
	k := Classify(b, s)
	if k.Temporal() || k == Infinite {
		return k
	}
	return k | Text
}

// Plain is the style of JSON's numbers.
var Plain = Style{Mark: Point, MarkGiven: true, Typed: true}

// ClassifyBare is Classify for a JSON number or boolean.
func ClassifyBare(b []byte) Kinds {
	k := Classify(b, &Plain) &^ ByPoint
	if k == Infinite || k == Lettered {
		k |= Fraction
	}
	return k
}

func classifyMoment(b []byte, s *Style) Kinds {
	var m Moment
	err := m.Read(b, s)
	switch m.Truncate(s); {
	case err == nil:
		return m.Kinds()
	case errors.Is(err, ErrAmbiguous):
		return m.Kinds() | EitherOrder
	}
	return 0
}

// Kinds says how a moment that was read without error is spelled.
func (m *Moment) Kinds() Kinds {
	k := [...]Kinds{0, ByDayFirst, ByMonthFirst}[m.proves]
	switch {
	case m.odd || m.nanos%1000 != 0:
		return k | Text
	case m.zoned:
		return k | Zoned
	case m.timed:
		return k | Timestamp
	}
	return k | Date
}

func classifyNumber(b []byte, s *Style) Kinds {
	var n, other Number
	byPoint := (!s.MarkGiven || s.Mark == Point) && n.scan(b, '.', ',')
	if byPoint && !n.marked {
		return n.kinds()
	}
	byComma := (!s.MarkGiven || s.Mark == Comma) && other.scan(b, ',', '.')
	switch {
	case byPoint && byComma && n.whole:
		return EitherComma | n.kinds()&Text
	case byPoint && byComma:
		return EitherPoint | n.kinds()&Text
	case byPoint:
		return ByPoint | n.kinds()
	case byComma && other.whole && other.marked:
		return PointGroups | other.kinds()
	case byComma:
		return ByComma | other.kinds()
	}
	return 0
}

func (n *Number) kinds() Kinds {
	switch {
	case n.coded:
		return Text
	case !n.whole || n.negative && n.count == 0:
		switch {
		case !n.Fits(64):
			return Text
		case n.lettered:
			return Lettered
		}
		return Fraction
	}
	v, err := n.Int()
	if err != nil {
		return Text
	}
	if v > 1<<53 || v < -1<<53 {
		return Wide
	}
	return Integer
}

// Mark is the decimal separator that the spellings prove.
func (k Kinds) Mark() Mark {
	switch k & (ByPoint | ByComma) {
	case ByPoint:
		return Point
	case ByComma:
		return Comma
	case ByPoint | ByComma:
		return Torn
	}
	return Unsettled
}

// Order is the order of day and month that the spellings prove.
func (k Kinds) Order() Order {
	switch k & (ByDayFirst | ByMonthFirst) {
	case ByDayFirst:
		return DayFirst
	case ByMonthFirst:
		return MonthFirst
	}
	return Unordered
}

// Numeric reports whether there are numbers and nothing else.
func (k Kinds) Numeric() bool { return k&^numeric == 0 && k&^Infinite != 0 }

// Temporal reports whether there are dates or timestamps and nothing else.
func (k Kinds) Temporal() bool { return k&^temporal == 0 && k != 0 }

// Type is the narrowest type that holds every value without loss, when decimals are marked by mark.
func (k Kinds) Type(mark Mark) iceberg.Type {
	types := &iceberg.PrimitiveTypes
	switch {
	case k == Boolean:
		return types.Bool
	case k.Numeric() && (k&PointGroups == 0 || mark == Comma):
		if k&EitherPoint != 0 && mark != Comma || k&EitherComma != 0 && mark != Point {
			k |= Fraction
		}
		if k&(Fraction|Infinite|Lettered) == 0 {
			return types.Int64
		}
		if k&Wide == 0 && k&(Lettered|Fraction) != Lettered {
			return types.Float64
		}
	case k.Temporal() && k&(ByDayFirst|ByMonthFirst) != ByDayFirst|ByMonthFirst:
		switch k & (Date | Timestamp | Zoned) {
		case Date:
			return types.Date
		case Timestamp, Date | Timestamp:
			return types.Timestamp
		case Zoned:
			return types.TimestampTz
		}
	}
	return types.String
}
