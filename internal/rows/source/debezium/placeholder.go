package debezium

import (
	"bytes"
	"crypto/md5" //nolint:gosec // Java derives a UUID from a name with it
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/schema"
)

// placeholder stands for a large value that an update left alone, and that the database's log therefore lacks.
const placeholder = "__debezium_unavailable_value"

// placeholders has its forms for each type of column, as JSON without white space.
var placeholders = func() map[string]bool {
	id := uuid.UUID(md5.Sum([]byte(placeholder))) //nolint:gosec // see the import
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	var numbers []string
	for _, c := range []byte(placeholder) {
		numbers = append(numbers, strconv.Itoa(int(c)))
	}
	hstore := `{"` + placeholder + `":"` + placeholder + `"}`
	forms := map[string]bool{hstore: true, strconv.Quote(hstore): true, "[" + strings.Join(numbers, ",") + "]": true}
	for _, text := range []string{placeholder, base64.StdEncoding.EncodeToString([]byte(placeholder)), hex.EncodeToString([]byte(placeholder)), id.String()} {
		forms[`"`+text+`"`], forms[`["`+text+`"]`] = true, true
	}
	return forms
}()

func isPlaceholder(value []byte) bool {
	const longest = 1024 // also when it is indented
	if len(value) < len(placeholder) || len(value) > longest {
		return false
	}
	if value[0] != '"' && bytes.ContainsAny(value, " \t\r\n") {
		value = bytes.Join(bytes.Fields(value), nil)
	}
	return placeholders[string(value)]
}

// Unavailable reports whether a row of a canonical array holds the placeholder, as it does in a flattened event.
func Unavailable(values arrow.Array, row int) bool {
	if values.IsNull(row) {
		return false
	}
	switch values := values.(type) {
	case *array.String:
		v := values.Value(row)
		return len(v) >= len(placeholder) && len(v) <= 4*len(placeholder) && texts[v]
	case *array.Binary:
		return string(values.Value(row)) == placeholder
	case *array.Struct:
		// A variant has it as a short string, which follows one byte.
		if arrow.TypeEqual(values.DataType(), schema.ArrowVariant) {
			v := values.Field(1).(*array.Binary).Value(row)
			return len(v) > 0 && string(v[1:]) == placeholder
		}
	case *array.Map:
		from, to := values.ValueOffsets(row)
		return to == from+1 && Unavailable(values.Keys(), int(from))
	case *array.List:
		from, to := values.ValueOffsets(row)
		if to == from+1 {
			return Unavailable(values.ListValues(), int(from))
		}
		// An array of numbers has the placeholder's bytes.
		same := to == from+int64(len(placeholder))
		for i := 0; same && i < len(placeholder); i++ {
			same = values.ListValues().ValueStr(int(from)+i) == strconv.Itoa(int(placeholder[i]))
		}
		return same
	}
	return false
}

// texts has the forms of the placeholder that are strings.
var texts = func() map[string]bool {
	found := map[string]bool{}
	for form := range placeholders {
		if text, err := strconv.Unquote(form); err == nil {
			found[text] = true
		}
	}
	return found
}()
