package format

import (
	"fmt"
	"slices"
	"strings"
)

// Application is how created_by begins in the files that Nilas writes.
const Application = "nilas "

// writer is the application that made a file, as its created_by names it.
type writer struct {
	name    string
	version []int
}

func parseWriter(createdBy string) writer {
	name, version, _ := strings.Cut(strings.ToLower(createdBy), " version ")
	w := writer{name: strings.TrimSpace(name), version: make([]int, 3)}
	// What cannot be read of the version stays 0, so the writer counts as an old one.
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &w.version[0], &w.version[1], &w.version[2])
	return w
}

func (w writer) before(name string, version ...int) bool {
	return w.name == name && slices.Compare(w.version, version) < 0
}

// Dependable reports whether the file's writer is known to get page indexes right, and to begin every page of
// version 2 with a row. What such a file says of a page may go into another file unchecked.
func (f *File) Dependable() bool {
	switch w := parseWriter(f.CreatedBy); w.name {
	case strings.TrimSpace(Application):
		return true
	case "parquet-mr":
		return !w.before(w.name, 1, 12, 0)
	case "parquet-cpp-arrow":
		return !w.before(w.name, 14, 0, 0)
	}
	return false
}

// allowForWriter corrects a checked footer for what its writer is known to get wrong. typeOrdered says of each column
// whether the footer declares that its bounds follow the order of its type.
func (f *File) allowForWriter(typeOrdered []bool, dataEnd int64) {
	w := parseWriter(f.CreatedBy)
	// These writers left the dictionary page's header out of a chunk's size.
	var overhang int64
	if w.before("parquet-mr", 1, 2, 9) {
		overhang = 100
	}
	for column, el := range f.leaves() {
		ordered := column < len(typeOrdered) && typeOrdered[column] && w.orders(el)
		for _, g := range f.Groups {
			if g.Rows == 0 {
				continue
			}
			c := &g.Chunks[column]
			c.Overhang = int32(min(overhang, dataEnd-c.End()))
			if !ordered {
				c.ColumnIndex = Span{}
			}
			if s := c.Stats; s != nil && (s.signed && !signedNumber(el) || !s.signed && !ordered) {
				s.Min, s.Max = nil, nil
			}
		}
	}
}

// hasOrder reports whether the format defines an order for the column's type, and Nilas knows it.
func hasOrder(el *Element) bool {
	kind := el.Logical.Kind
	return el.Type != Int96 && kind >= 0 && kind <= Float16 && kind != Interval && kind != Null && kind != Map && kind != List
}

// signedNumber reports whether even the oldest writers, which compared everything as signed, order the column right.
func signedNumber(el *Element) bool {
	return hasOrder(el) && el.Type >= Int32 && el.Type <= Double && !el.Logical.Unsigned
}

// orders reports whether the writer can be believed when it says that a column's bounds follow the order of its type.
func (w writer) orders(el *Element) bool {
	if w.before("parquet-mr", 1, 10, 0) || w.before("parquet-cpp", 1, 3, 0) {
		return signedNumber(el)
	}
	// These writers compared the bytes of decimals wrongly.
	if el.Logical.Kind == Decimal && el.Type == FixedLenByteArray {
		return w.name != "parquet-cpp" && !w.before("parquet-cpp-arrow", 4, 0, 0)
	}
	return hasOrder(el)
}
