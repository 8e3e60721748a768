package schema

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
)

// Column returns the metrics of a column. For a column without any, every count is Unknown.
func (f *DataFile) Column(id int) ColumnStats {
	i, found := slices.BinarySearchFunc(f.Columns, id, func(c ColumnStats, id int) int { return cmp.Compare(c.ID, id) })
	if !found {
		return UnknownStats(id)
	}
	return f.Columns[i]
}

// UnknownStats returns the metrics of a column about which nothing is known.
func UnknownStats(id int) ColumnStats {
	return ColumnStats{ID: id, Size: Unknown, Values: Unknown, Nulls: Unknown, NaNs: Unknown}
}

// TruncateLower returns a lower bound for v of at most width characters (string) or bytes (binary). Other types, and
// any type when width is not positive, are left whole. The result may share v's memory; nil means no bound.
func TruncateLower(t iceberg.Type, v Value, width int) Value {
	k := KindOf(t)
	if width > 0 && (k == String || k == Binary) {
		v = v[:prefixLength(k, v, width)]
	}
	// Java decodes a string bound strictly, so one that is not UTF-8 would make the table unreadable.
	if IsNaN(t, v) || (k == String && !utf8.Valid(v)) {
		return nil
	}
	return v
}

// TruncateUpper is TruncateLower for an upper bound: what is cut is rounded up. It returns nil when nothing that
// short lies above v.
func TruncateUpper(t iceberg.Type, v Value, width int) Value {
	cut := TruncateLower(t, v, width)
	switch {
	case cut == nil || len(cut) == len(v):
		return cut
	case KindOf(t) == Binary:
		return AfterPrefix(cut)
	}
	for len(cut) > 0 {
		last, size := utf8.DecodeLastRune(cut)
		cut = cut[:len(cut)-size]
		if last == 0xD7FF {
			last = 0xDFFF // Surrogates are not characters.
		}
		if last < utf8.MaxRune {
			return utf8.AppendRune(slices.Clip(cut), last+1)
		}
	}
	return nil
}

// AfterPrefix returns the least bytes that lie above everything starting with prefix, or nil if there are none.
func AfterPrefix(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b < 0xFF {
			return append(prefix[:i:i], b+1)
		}
	}
	return nil
}

// prefixLength returns the bytes in the first width characters of a string, or bytes of anything else.
func prefixLength(k Kind, v Value, width int) int {
	if k != String || len(v) <= width {
		return min(len(v), width)
	}
	for i, b := range v {
		if utf8.RuneStart(b) {
			if width == 0 {
				return i
			}
			width--
		}
	}
	return len(v)
}
