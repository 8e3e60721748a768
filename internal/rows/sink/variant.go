package sink

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// A variant stores each key once, so a small one can stand for any amount of JSON. Beyond longVariant bytes, the JSON may
// be at most variantGrowth times the size of the variant.
const longVariant, variantGrowth = 16 << 20, 64

// variant writes variants as JSON. What JSON lacks, such as a date, is spelled as in a column of its type.
func (e *jsonEncoder) variant(f iceberg.NestedField, arr *array.Struct) appender {
	metadata, values := arr.Field(0).(*array.Binary), arr.Field(1).(*array.Binary)
	return func(dst []byte, i int) []byte {
		keys, value, err := variant.Check(metadata.Value(i), values.Value(i))
		if err == nil {
			limit := len(dst) + max(longVariant, variantGrowth*(len(metadata.Value(i))+len(value)))
			if out := appendVariant(dst, &keys, value, limit); len(out) <= limit {
				return out
			}
			err = fmt.Errorf("a variant repeats long keys so often that its JSON is over %d times its size", variantGrowth)
		}
		if e.err == nil {
			e.err = errs.Invalid("column %q cannot be written as JSON: %w; write parquet or arrow to get its bytes", f.Name, err)
		}
		return append(dst, "null"...)
	}
}

// appendVariant takes a value that has been checked. It gives up once dst is longer than limit.
func appendVariant(dst []byte, keys *variant.Metadata, value []byte, limit int) []byte {
	c, ok := variant.Open(value)
	if !ok {
		return appendVariantPrimitive(dst, value)
	}
	brackets := "[]"
	if c.Object {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := 0; i < c.Len && len(dst) <= limit; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		id, member, _ := c.At(keys, i)
		if c.Object {
			dst = append(appendCheckedText(dst, keys.Key(id)), ':')
		}
		dst = appendVariant(dst, keys, member, limit)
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
