package columns

import (
	"encoding/binary"
	"errors"

	"github.com/nilas-io/nilas/internal/schema"
)

var (
	errWKB      = errors.New("it is not a geometry in ISO well-known binary (WKB)")
	errOnlyNull = errors.New("the column's type is unknown, which holds only nulls")
)

// checkOpaque refuses bytes that are no value of a geometry, geography or unknown column.
func (c *Column) checkOpaque(b []byte) error {
	if schema.IsUnknown(c.field.Type) {
		return errOnlyNull
	}
	if c.anyWKB {
		return nil
	}
	// A collection is followed by its members, so a count of the geometries to come replaces recursion.
	for pending := 1; pending > 0; pending-- {
		members, rest, ok := cutGeometry(b)
		if !ok {
			return errWKB
		}
		pending, b = pending+members, rest
	}
	if len(b) > 0 {
		return errWKB
	}
	return nil
}

// cutGeometry passes over a point, line or polygon, or over the header of a collection of so many members.
func cutGeometry(b []byte) (members int, rest []byte, ok bool) {
	const point, line, polygon, lastCollection = 1, 2, 3, 7
	if len(b) == 0 || b[0] > 1 {
		return 0, nil, false
	}
	order := []binary.ByteOrder{binary.BigEndian, binary.LittleEndian}[b[0]]
	b, ok = b[1:], true
	skip := func(size int) {
		if ok = ok && size <= len(b); ok {
			b = b[size:]
		}
	}
	count := func() (n int) {
		if len(b) >= 4 {
			n = int(order.Uint32(b))
		}
		skip(4)
		return n
	}
	// The thousands of the code say whether a point has a height, a measure or both.
	code := count()
	size := 8 * (2 + (code/1000+1)/2)
	switch shape := code % 1000; {
	case code >= 4000 || shape < point || shape > lastCollection:
		ok = false
	case shape == point:
		skip(size)
	case shape == line:
		skip(count() * size)
	case shape == polygon:
		for rings := count(); rings > 0 && ok; rings-- {
			skip(count() * size)
		}
	default:
		members = count()
	}
	return members, b, ok
}
