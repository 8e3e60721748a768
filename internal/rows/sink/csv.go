package sink

import (
	"bytes"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/schema"
)

// specialInCSV has the other common delimiters too, so that no reader's detection is misled by them.
const specialInCSV = ",\"\n\r;\t|"

// newCSV writes null as an empty field and an empty value as "".
func newCSV(out io.Writer, b *budget.Budget, fields []iceberg.NestedField, terminal bool) writer {
	w := &lineWriter{out: out, budget: b}
	name := quotedCell(func(dst []byte, i int) []byte { return append(dst, fields[i].Name...) }, terminal)
	for i := range fields {
		if i > 0 {
			w.header = append(w.header, ',')
		}
		w.header = name(w.header, i)
	}
	w.header = append(w.header, '\n')
	w.row = func(e *jsonEncoder, batch arrow.RecordBatch) appender {
		cells := make([]appender, len(fields))
		for i, arr := range batch.Columns() {
			cells[i] = csvCell(e, fields[i], arr, terminal)
		}
		return func(dst []byte, row int) []byte {
			for i, cell := range cells {
				if i > 0 {
					dst = append(dst, ',')
				}
				dst = cell(dst, row)
			}
			return dst
		}
	}
	return w
}

func csvCell(e *jsonEncoder, f iceberg.NestedField, arr arrow.Array, terminal bool) appender {
	cell := e.cell(f, arr)
	switch kind := schema.KindOf(f.Type); {
	case kind == schema.String && !terminal && arr.Len() > 0:
		cell = stringCell(arr.(*array.String))
	case kind == schema.String || kind == schema.Binary || kind == schema.Other:
		cell = quotedCell(cell, terminal)
	}
	if arr.NullN() == 0 {
		return cell
	}
	return func(dst []byte, i int) []byte {
		if arr.IsNull(i) {
			return dst
		}
		return cell(dst, i)
	}
}

// stringCell returns the appender of a string column. It first finds out which special bytes occur in the whole array,
// which is many times faster than searching each value, and mostly leaves few or none to search for.
func stringCell(arr *array.String) appender {
	offsets, data := arr.ValueOffsets(), arr.ValueBytes()
	special := slices.DeleteFunc([]byte(specialInCSV), func(b byte) bool { return bytes.IndexByte(data, b) < 0 })
	first := offsets[0]
	return func(dst []byte, i int) []byte {
		field := data[offsets[i]-first : offsets[i+1]-first]
		if needsQuotes(field, special) {
			return appendQuoted(dst, field)
		}
		return append(dst, field...)
	}
}

// quotedCell quotes, if need be, what cell appends.
func quotedCell(cell appender, terminal bool) appender {
	var scratch []byte
	special := []byte(specialInCSV)
	return func(dst []byte, i int) []byte {
		start := len(dst)
		if dst = cell(dst, i); terminal {
			dst = display.AppendHarmless(dst[:start], string(dst[start:]))
		}
		if !needsQuotes(dst[start:], special) {
			return dst
		}
		scratch = append(scratch[:0], dst[start:]...)
		return appendQuoted(dst[:start], scratch)
	}
}

func needsQuotes(field, special []byte) bool {
	const byteOrderMark = "\ufeff"
	if len(field) == 0 || string(field) == `\N` || field[0] == ' ' || field[len(field)-1] == ' ' || field[0] == byteOrderMark[0] && bytes.HasPrefix(field, []byte(byteOrderMark)) {
		return true
	}
	for _, b := range special {
		if bytes.IndexByte(field, b) >= 0 {
			return true
		}
	}
	return false
}

func appendQuoted(dst, field []byte) []byte {
	dst = append(dst, '"')
	for {
		i := bytes.IndexByte(field, '"')
		if i < 0 {
			return append(append(dst, field...), '"')
		}
		dst, field = append(append(dst, field[:i+1]...), '"'), field[i+1:]
	}
}
