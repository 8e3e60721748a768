package rowcodec

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// AppendOrderedValue appends bytes that compare as v does. No value's bytes are a prefix of another's, so further keys
// can follow them.
func AppendOrderedValue(dst []byte, order sortkey.Key, v schema.Value) []byte {
	for depth, more := 0, true; more; depth++ {
		var word uint64
		word, more = order.Word(v, depth)
		dst = binary.BigEndian.AppendUint64(dst, word)
	}
	return dst
}

// AppendOrdered is AppendOrderedValue for row i of a canonical primitive array. A null is lowest.
func (w *Writer) AppendOrdered(dst []byte, order sortkey.Key, arr arrow.Array, i int) []byte {
	if arr.IsNull(i) {
		return append(dst, 0)
	}
	w.scratch = schema.ValueAt(w.scratch, arr, i)
	return AppendOrderedValue(append(dst, 1), order, w.scratch)
}
