package literal

import (
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Style says how one column spells its values. The zero value takes what is unambiguous.
type Style struct {
	Mark  Mark
	Order Order
	// MarkGiven and OrderGiven mean that the user chose, so that the other spelling is an error.
	MarkGiven, OrderGiven bool
	// Layout is a layout of package time that is tried before the built-in spellings.
	Layout string
	// Zone places times without an offset; nil is UTC.
	Zone *time.Location
	// Typed means that the writer said that the value is a number, as JSON does, so that it is no code.
	Typed bool
	// TruncateNanos drops the digits of a time that are finer than a microsecond.
	TruncateNanos bool
}

// NewStyle checks the options that concern values. Empty ones are left to detection.
func NewStyle(separator, dateFormat, timezone string) (Style, error) {
	s := Style{MarkGiven: separator != ""}
	switch separator {
	case "":
	case ".":
		s.Mark = Point
	case ",":
		s.Mark = Comma
	default:
		return s, errs.Invalid("{InputOptions.DecimalSeparator} is %q; use . or ,", separator)
	}
	if err := s.setDateFormat(dateFormat); err != nil {
		return s, err
	}
	if timezone == "" {
		return s, nil
	}
	var err error
	s.Zone, err = schema.Zone(timezone)
	return s, err
}

func (s *Style) setDateFormat(format string) error {
	switch strings.ToLower(format) {
	case "":
		return nil
	case "dmy":
		s.Order, s.OrderGiven = DayFirst, true
		return nil
	case "mdy":
		s.Order, s.OrderGiven = MonthFirst, true
		return nil
	}
	layout, err := strftime.Layout(format)
	probe := time.Date(2033, time.November, 25, 0, 0, 0, 0, time.UTC)
	text := probe.Format(layout)
	if back, _ := time.Parse(layout, text); err != nil || !back.Equal(probe) {
		return errs.Invalid("{InputOptions.DateFormat} %q does not describe a date; use dmy, mdy or a pattern such as %%d/%%m/%%Y", format)
	}
	// Only dates that end with the year can be read both ways, so a pattern that starts with the year settles no order.
	s.Layout, s.Order = layout, MonthFirst
	if day, month := strings.Index(text, "25"), strings.Index(text, "11"); month < 0 || strings.Index(text, "33") < day {
		s.Order = Unordered
	} else if day < month {
		s.Order = DayFirst
	}
	s.OrderGiven = s.Order != Unordered
	return nil
}
