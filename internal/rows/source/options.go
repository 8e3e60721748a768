package source

import (
	"golang.org/x/text/encoding"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Options override what would be detected. They are the command's flags, as typed.
type Options struct {
	// Format is csv, tsv, jsonl, json, parquet, arrow or debezium-json.
	Format string `json:"format,omitempty"`
	// Delimiter is one ASCII character, or tab.
	Delimiter string `json:"delimiter,omitempty"`
	// Quote is one ASCII character, or none.
	Quote string `json:"quote,omitempty"`
	// Escape is the ASCII character that escapes a quote.
	Escape   string `json:"escape,omitempty"`
	NoHeader bool   `json:"no_header,omitempty"`
	// SkipRows is the number of lines above the header. Nil detects titles and comments.
	SkipRows *int `json:"skip_rows,omitempty"`
	// KeepEmptyRows reads a row of bare delimiters as nulls, instead of skipping it.
	KeepEmptyRows bool `json:"keep_empty_rows,omitempty"`
	// Totals is skip or keep, for a last CSV row that looks like a spreadsheet's totals. Otherwise that is an error.
	Totals string `json:"totals,omitempty"`
	// ByValue lists the number columns that take any spelling of a number, such as 007 for 7.
	ByValue []string `json:"by_value,omitempty"`
	// Null lists words that mean null.
	Null             []string `json:"null,omitempty"`
	Encoding         string   `json:"encoding,omitempty"`
	DecimalSeparator string   `json:"decimal_separator,omitempty"`
	// DateFormat is dmy, mdy or a strftime pattern.
	DateFormat string `json:"date_format,omitempty"`
	// Timezone places times without an offset in timestamptz columns.
	Timezone string `json:"timezone,omitempty"`
	// TruncateNanos cuts nanoseconds to microseconds, except in a column that holds nanoseconds.
	TruncateNanos bool `json:"truncate_nanos,omitempty"`
	// Rename maps columns of the input to their new names, and Ignore lists those to leave out. See columns.Renaming.
	Rename map[string]string `json:"rename,omitempty"`
	Ignore []string          `json:"ignore,omitempty"`
	// UnsafePlainFiles reads files although they belong to a table whose log says which of them count.
	UnsafePlainFiles bool `json:"-"`
	// DebeziumEncodings says, by column, how change events without a schema write a time or a decimal.
	DebeziumEncodings map[string]string `json:"-"`
}

// settings are Options, checked and parsed.
type settings struct {
	formats  formats
	encoding encoding.Encoding
	style    literal.Style
	renaming columns.Renaming
}

// parse takes Config.Showing.
func (o Options) parse(showing bool) (s settings, err error) {
	if o.SkipRows != nil && *o.SkipRows < 0 {
		return s, errs.Invalid("{InputOptions.SkipRows} is %d; it cannot be negative", *o.SkipRows)
	}
	if s.encoding, err = textio.Encoding(o.Encoding); err != nil {
		return s, err
	}
	if s.renaming, err = columns.NewRenaming(o.Rename, o.Ignore); err != nil {
		return s, err
	}
	if s.style, err = literal.NewStyle(o.DecimalSeparator, o.DateFormat, o.Timezone); err != nil {
		return s, err
	}
	s.style.TruncateNanos = o.TruncateNanos
	s.formats, err = newFormats(o, s.renaming, showing)
	return s, err
}
