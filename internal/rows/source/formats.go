package source

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/arrow"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/csv"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/parquet"
)

// This file lists the input formats. The rest of the package knows them only through package format.

// kind is a format, and how to tell its files.
type kind struct {
	format.Format
	// names are the values of Options.Format that choose it, and the extensions of its files.
	names []string
	// magics are the first bytes of a binary format's files. A format without any is text.
	magics []string
	// starts reports whether some text begins as this format does. It is asked if the file's name gives no format.
	starts func(head []byte) bool
	// seeks means that a file need not be read from its start.
	seeks bool
}

func (k *kind) isText() bool { return k.magics == nil }

// formats holds the formats that a source's files may have.
type formats struct {
	kinds []*kind
	// chosen is the one that the user named, or nil.
	chosen *kind
	// events is set if the records are change events. Each block is read by a copy of it.
	events *debezium.Decoder
}

const debeziumFormat = "debezium-json"

func newFormats(o Options, renaming columns.Renaming, showing bool) (f formats, err error) {
	commas := csv.Choices{
		Fallback: ',', NoHeader: o.NoHeader, HeaderFirst: o.SkipRows != nil, KeepEmptyRows: o.KeepEmptyRows, Null: o.Null,
	}
	if err := commas.Parse(o.Delimiter, o.Quote, o.Escape, o.Totals); err != nil {
		return f, err
	}
	tabs := commas
	if tabs.Fallback = '\t'; o.Format != "" {
		tabs.Delimiter = cmp.Or(tabs.Delimiter, '\t')
	}
	f.kinds = []*kind{
		{Format: parquet.Format{Timezone: o.Timezone, TruncateNanos: o.TruncateNanos, Spatial: showing},
			names: []string{"parquet", "pq"}, magics: []string{parquet.Magic}, seeks: true},
		{Format: arrow.Format{}, names: []string{"arrow", "arrows", "feather", "ipc"}, magics: []string{arrow.FileMagic, arrow.StreamMagic}},
		{Format: json.Format{}, names: []string{"json", "jsonl", "ndjson"}, starts: json.Starts},
		{Format: &csv.Format{Choices: tabs}, names: []string{"tsv", "tab"}},
		{Format: &csv.Format{Choices: commas}, names: []string{"csv"}, starts: func([]byte) bool { return true }},
	}
	if strings.EqualFold(o.Format, debeziumFormat) {
		events, err := debezium.NewDecoder(o.DebeziumEncodings, renaming)
		f.events, f.chosen = events, &kind{Format: json.Format{Messages: func() json.Messages { return new(*events) }}}
		return f, err
	}
	if len(o.DebeziumEncodings) > 0 {
		return f, errs.Invalid("{InputOptions.DebeziumEncodings} needs {InputOptions.Format} %s", debeziumFormat)
	}
	if f.chosen = f.named(strings.ToLower(o.Format)); f.chosen == nil && o.Format != "" {
		return f, errs.Invalid("{InputOptions.Format} is %q; use csv, tsv, jsonl, json, parquet, arrow or %s", o.Format, debeziumFormat)
	}
	return f, nil
}

func (f formats) find(matches func(*kind) bool) *kind {
	if i := slices.IndexFunc(f.kinds, matches); i >= 0 {
		return f.kinds[i]
	}
	return nil
}

// named returns the format of a name or an extension, or nil.
func (f formats) named(name string) *kind {
	return f.find(func(k *kind) bool { return slices.Contains(k.names, name) })
}

// byMagic returns the binary format of a file that starts with head, or nil.
func (f formats) byMagic(head []byte) (*kind, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	for magic, what := range foreign {
		if starts(magic) {
			return nil, errs.Unsupported("it is %s; Nilas reads CSV, JSON, Parquet and Arrow, and text compressed with gzip or zstd", what)
		}
	}
	return f.find(func(k *kind) bool { return slices.ContainsFunc(k.magics, starts) }), nil
}

// foreign describes the kinds of file that Nilas does not read, by their first bytes.
var foreign = withBzip2(map[string]string{
	"PK\x03\x04":          "a zip archive or a spreadsheet",
	"\xd0\xcf\x11\xe0":    "an Excel workbook",
	"Obj\x01":             "an Avro file",
	"\xfd7zXZ\x00":        "compressed with xz",
	"\x04\x22\x4d\x18":    "compressed with lz4",
	"SQLite format 3\x00": "an SQLite database",
	"%PDF-":               "a PDF document",
})

// withBzip2 adds the first bytes of bzip2, which differ by the level of compression.
func withBzip2(kinds map[string]string) map[string]string {
	for _, level := range "123456789" {
		kinds["BZh"+string(level)+"1AY&SY"] = "compressed with bzip2"
	}
	return kinds
}
