package sink

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/goccy/go-json/jsontext"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// jsonEncoder makes appenders that write JSON. It notes the first value that JSON cannot hold.
type jsonEncoder struct{ err error }

func (e *jsonEncoder) value(f iceberg.NestedField, arr arrow.Array) appender {
	present := e.present(f, arr)
	if arr.NullN() == 0 {
		return present
	}
	return func(dst []byte, i int) []byte {
		if arr.IsNull(i) {
			return append(dst, "null"...)
		}
		return present(dst, i)
	}
}

func (e *jsonEncoder) present(f iceberg.NestedField, arr arrow.Array) appender {
	children := schema.Children(f.Type)
	switch arr := arr.(type) {
	case *array.Struct:
		if schema.IsVariant(f.Type) {
			return e.variant(f, arr)
		}
		return e.object(children, arr.Field)
	case *array.Map:
		children[0].Name, children[1].Name = f.Name, f.Name
		key, value := e.value(children[0], arr.Keys()), e.value(children[1], arr.Items())
		return sequence(arr, '{', '}', func(dst []byte, i int) []byte {
			start := len(dst)
			if dst = key(dst, i); dst[start] != '"' {
				dst, _ = appendJSONString(dst[:start], string(dst[start:]))
			}
			return value(append(dst, ':'), i)
		})
	case *array.List:
		children[0].Name = f.Name
		return sequence(arr, '[', ']', e.value(children[0], arr.ListValues()))
	case *array.String:
		quote := jsontext.AppendQuote[string]
		if mayBeObeyed(arr.ValueBytes()) {
			quote = appendJSONString
		}
		return func(dst []byte, i int) []byte {
			dst, err := quote(dst, arr.Value(i))
			if err != nil && e.err == nil {
				e.err = errs.Invalid("column %q holds %.40q, which is not UTF-8 and so cannot be written as JSON: write parquet or arrow instead", f.Name, arr.Value(i))
			}
			return dst
		}
	}
	text := primitiveText(f.Type, arr)
	quoted := func(dst []byte, i int) []byte { return append(text(append(dst, '"'), i), '"') }
	switch schema.KindOf(f.Type) {
	case schema.Boolean, schema.Int, schema.Long, schema.Decimal:
		return text
	case schema.Float, schema.Double:
		return func(dst []byte, i int) []byte {
			// JSON has no NaN or Infinity, which alone do not end in a digit.
			if out := text(dst, i); out[len(out)-1] <= '9' {
				return out
			}
			return quoted(dst, i)
		}
	default:
		return quoted
	}
}

func (e *jsonEncoder) object(fields []iceberg.NestedField, column func(int) arrow.Array) appender {
	names, values := make([][]byte, len(fields)), make([]appender, len(fields))
	for i, f := range fields {
		if i > 0 {
			names[i] = []byte{','}
		}
		names[i], _ = appendJSONString(names[i], f.Name)
		names[i], values[i] = append(names[i], ':'), e.value(f, column(i))
	}
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for i, value := range values {
			dst = value(append(dst, names[i]...), row)
		}
		return append(dst, '}')
	}
}

func sequence(list array.ListLike, opening, closing byte, entry appender) appender {
	return func(dst []byte, row int) []byte {
		dst = append(dst, opening)
		from, to := list.ValueOffsets(row)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = entry(dst, int(i))
		}
		return append(dst, closing)
	}
}

// cell writes a value that is not null without quotes: a primitive as text, anything else as JSON.
func (e *jsonEncoder) cell(f iceberg.NestedField, arr arrow.Array) appender {
	if schema.KindOf(f.Type) == schema.Other && !schema.IsSpatial(f.Type) {
		return e.present(f, arr)
	}
	return primitiveText(f.Type, arr)
}
