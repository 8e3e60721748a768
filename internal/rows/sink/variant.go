package sink

import (
	"encoding/hex"
	"math"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// variant writes variants as JSON. What JSON lacks, such as a date, is spelled as in a column of its type.
func (e *jsonEncoder) variant(f iceberg.NestedField, arr *array.Struct) appender {
	metadata, values := arr.Field(0).(*array.Binary), arr.Field(1).(*array.Binary)
	return func(dst []byte, i int) []byte {
		keys, value, err := variant.Check(metadata.Value(i), values.Value(i))
		if err == nil {
			return appendVariant(dst, &keys, value)
		}
		if e.err == nil {
			e.err = errs.Invalid("column %q cannot be written as JSON: %w; write parquet or arrow to get its bytes", f.Name, err)
		}
		return append(dst, "null"...)
	}
}

// appendVariant takes a value that has been checked.
func appendVariant(dst []byte, keys *variant.Metadata, value []byte) []byte {
	c, ok := variant.Open(value)
	if !ok {
		return appendVariantPrimitive(dst, value)
	}
	brackets := "[]"
	if c.Object {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := range c.Len {
		if i > 0 {
			dst = append(dst, ',')
		}
		id, member, _ := c.At(keys, i)
		if c.Object {
			dst = append(appendCheckedText(dst, keys.Key(id)), ':')
		}
		dst = appendVariant(dst, keys, member)
	}
	return append(dst, brackets[1])
}

func appendVariantPrimitive(dst, value []byte) []byte {
	var scratch [16]byte
	t, v := variant.Primitive(&scratch, value)
	switch kind := schema.KindOf(t); kind {
	case schema.Int, schema.Long:
		return strconv.AppendInt(dst, schema.AsLong(v), 10)
	case schema.String:
		return appendCheckedText(dst, v)
	case schema.Other:
		return append(dst, "null"...)
	case schema.Boolean, schema.Decimal:
		return append(dst, schema.Format(t, v)...)
	case schema.Float, schema.Double:
		if f := schema.AsDouble(v); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return appendFloat(dst, f, 8*len(v))
		}
	case schema.Binary:
		return append(hex.AppendEncode(append(dst, '"'), v), '"')
	default:
	}
	return append(append(append(dst, '"'), schema.Format(t, v)...), '"')
}

// appendCheckedText quotes text that is known to be UTF-8.
func appendCheckedText(dst, text []byte) []byte {
	dst, _ = appendJSONString(dst, unsafe.String(unsafe.SliceData(text), len(text)))
	return dst
}
