// Package variant reads and writes the binary encoding of Parquet's variants.
//
// A variant is two byte strings. Its metadata lists the keys of its objects, and its value refers to them by their
// positions in that list, their ids. For example, {"a": 1} has the metadata 01 01 00 01 61 and the value
// 02 01 00 00 02 0c 01: an object of one member, whose key has the id 0 and whose two bytes are the int8 1.
//
// Everything that reads takes bytes from outside, so damage is an error and never a panic.
//
// The codec of arrow-go 18.9 cannot take this package's place. It parses a long JSON number as a double, prints times in
// the local zone, and narrows every integer, which would change a shredded value's type. It also refuses keys in Java's
// order (UTF-16), accepts text that is not UTF-8, and pads the metadata of a builder that was reset.
package variant

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// The basic types, which are the lowest two bits of a value.
const (
	basicPrimitive = iota
	basicShortString
	basicObject
	basicArray
)

// Type is a primitive type, numbered as in the encoding.
type Type byte

// The primitive types.
const (
	Null Type = iota
	True
	False
	Int8
	Int16
	Int32
	Int64
	Double
	Decimal4
	Decimal8
	Decimal16
	Date
	TimestampTz
	Timestamp
	Float
	Binary
	String
	Time
	TimestampTzNs
	TimestampNs
	UUID
)

// primitives has, for each Type, the number of bytes that follow its first byte, and the Iceberg type that holds it.
// For a string or binary those bytes are a length, and that many more follow. A decimal has no type here, since its
// type depends on its scale.
var primitives = [...]struct {
	size int
	held iceberg.Type
}{
	Null: {0, nil}, True: {0, iceberg.BooleanType{}}, False: {0, iceberg.BooleanType{}},
	Int8: {1, iceberg.Int32Type{}}, Int16: {2, iceberg.Int32Type{}}, Int32: {4, iceberg.Int32Type{}}, Int64: {8, iceberg.Int64Type{}},
	Float: {4, iceberg.Float32Type{}}, Double: {8, iceberg.Float64Type{}},
	Decimal4: {5, nil}, Decimal8: {9, nil}, Decimal16: {17, nil},
	Date: {4, iceberg.DateType{}}, Time: {8, iceberg.TimeType{}},
	Timestamp: {8, iceberg.TimestampType{}}, TimestampTz: {8, iceberg.TimestampTzType{}},
	TimestampNs: {8, iceberg.TimestampNsType{}}, TimestampTzNs: {8, iceberg.TimestampTzNsType{}},
	Binary: {4, iceberg.BinaryType{}}, String: {4, iceberg.StringType{}}, UUID: {16, iceberg.UUIDType{}},
}

const (
	version = 1
	// MaxDigits is the most digits that a decimal has.
	MaxDigits = 38
	// maxDepth is how deep the objects and arrays of another writer's value may nest.
	maxDepth = 10_000
)

var (
	errMetadata = errors.New("the metadata of a variant is malformed")
	errValue    = errors.New("the value of a variant is malformed")
	errText     = errors.New("a variant holds text that is not UTF-8")
)

// unsigned reads number i of a list of little-endian numbers of a width.
func unsigned(list []byte, width, i int) (n int) {
	for k, b := range list[i*width:][:width] {
		n |= int(b) << (8 * k)
	}
	return n
}

// Metadata is the list of a variant's keys.
type Metadata struct {
	// Len is the number of keys.
	Len int
	// Disordered is set by Check if an object's keys do not ascend, so that a binary search could miss one. The format
	// forbids that, but Java orders keys by UTF-16 and not by their bytes.
	Disordered    bool
	width         int
	offsets, text []byte
}

// ParseMetadata checks encoded metadata. The result refers to its bytes.
func ParseMetadata(encoded []byte) (m Metadata, _ error) {
	if len(encoded) == 0 {
		return m, errMetadata
	}
	if v := encoded[0] & 15; v != version {
		return m, fmt.Errorf("a variant has version %d of the encoding, and only version %d is known", v, version)
	}
	width, rest := int(encoded[0]>>6)+1, encoded[1:]
	if len(rest) < width {
		return m, errMetadata
	}
	count, rest := unsigned(rest, width, 0), rest[width:]
	if count == 0 {
		return m, nil // Some writers leave out the one offset.
	}
	if len(rest) < (count+1)*width {
		return m, errMetadata
	}
	m = Metadata{Len: count, width: width, offsets: rest[:(count+1)*width], text: rest[(count+1)*width:]}
	for id := range count {
		if end := unsigned(m.offsets, width, id+1); end < unsigned(m.offsets, width, id) || end > len(m.text) {
			return Metadata{}, errMetadata
		}
		if !utf8.Valid(m.Key(id)) {
			return Metadata{}, errText
		}
	}
	return m, nil
}

// Key returns the key with an id below Len.
func (m *Metadata) Key(id int) []byte {
	return m.text[unsigned(m.offsets, m.width, id):unsigned(m.offsets, m.width, id+1)]
}

// Container is an object or an array.
type Container struct {
	Object bool
	// Len is the number of members.
	Len                  int
	size                 int
	idWidth, offsetWidth int
	ids, offsets, values []byte
}

// Open returns the object or array that starts a value. It reports false for a primitive, and for a malformed value.
func Open(value []byte) (c Container, ok bool) {
	if len(value) == 0 || value[0]&3 < basicObject {
		return c, false
	}
	header := int(value[0] >> 2)
	large := header>>2&1 == 1
	if c.Object, c.offsetWidth = value[0]&3 == basicObject, header&3+1; c.Object {
		c.idWidth, large = header>>2&3+1, header>>4&1 == 1
	}
	countWidth := 1
	if large {
		countWidth = 4
	}
	if len(value) < 1+countWidth {
		return c, false
	}
	c.Len = unsigned(value[1:], countWidth, 0)
	offsets := 1 + countWidth + c.Len*c.idWidth
	values := offsets + (c.Len+1)*c.offsetWidth
	if len(value) < values {
		return c, false
	}
	if c.size = values + unsigned(value[offsets:], c.offsetWidth, c.Len); len(value) < c.size {
		return c, false
	}
	c.ids, c.offsets, c.values = value[1+countWidth:offsets], value[offsets:values], value[values:c.size]
	return c, true
}

// At returns member i, and in an object the id of its key, which m has.
func (c *Container) At(m *Metadata, i int) (id int, value []byte, err error) {
	id, start := unsigned(c.ids, c.idWidth, i), unsigned(c.offsets, c.offsetWidth, i)
	if start > len(c.values) || c.Object && id >= m.Len {
		return 0, nil, errValue
	}
	value, err = Cut(c.values[start:])
	return id, value, err
}

// Cut returns the value that starts data, without what follows it. It does not look inside objects and arrays.
func Cut(data []byte) ([]byte, error) {
	if len(data) == 0 {
		return nil, errValue
	}
	size := 1
	switch t := Type(data[0] >> 2); {
	case data[0]&3 >= basicObject:
		c, ok := Open(data)
		if !ok {
			return nil, errValue
		}
		size = c.size
	case data[0]&3 == basicShortString:
		size += int(t)
	case t > UUID:
		return nil, fmt.Errorf("a variant holds the unknown type %d", t)
	default:
		if size += primitives[t].size; (t == String || t == Binary) && size <= len(data) {
			size += unsigned(data[1:], 4, 0)
		}
	}
	if size > len(data) {
		return nil, errValue
	}
	return data[:size], nil
}

// Primitive converts a primitive, as Cut or At returns it, to an Iceberg type and a value of that type. The type is nil
// for null. The value points into the primitive or into scratch.
func Primitive(scratch *[16]byte, value []byte) (iceberg.Type, schema.Value) {
	t, data := Type(value[0]>>2), value[1:]
	if value[0]&3 == basicShortString {
		return iceberg.StringType{}, data
	}
	switch t {
	case True, False:
		data = schema.BoolValue(scratch[:], t == True)
	case Int8:
		data = schema.IntValue(scratch[:], int32(int8(data[0])))
	case Int16:
		data = schema.IntValue(scratch[:], int32(int16(unsigned(data, 2, 0))))
	case String, Binary:
		data = data[4:]
	case Decimal4, Decimal8, Decimal16:
		unscaled := scratch[:copy(scratch[:], data[1:])]
		slices.Reverse(unscaled)
		return iceberg.DecimalTypeOf(MaxDigits, min(int(data[0]), MaxDigits)), unscaled
	default:
	}
	return primitives[t].held, data
}

// Check reports what is wrong with a variant at any depth. For a sound one it returns the metadata, and the value as
// Cut does.
func Check(metadata, value []byte) (m Metadata, cut []byte, err error) {
	if m, err = ParseMetadata(metadata); err != nil {
		return m, nil, err
	}
	if cut, err = Cut(value); err != nil {
		return m, nil, err
	}
	err = m.check(cut, 0)
	return m, cut, err
}

func (m *Metadata) check(value []byte, depth int) error {
	c, ok := Open(value)
	if !ok {
		return checkPrimitive(value)
	}
	if depth == maxDepth {
		return fmt.Errorf("a variant nests more than %d deep, which is the limit", maxDepth)
	}
	// Members that share their bytes would let a small value stand for an enormous one.
	left, previous := len(c.values), 0
	for i := range c.Len {
		id, member, err := c.At(m, i)
		if left -= len(member); left < 0 {
			return errValue
		}
		if err == nil {
			err = m.check(member, depth+1)
		}
		if err != nil {
			return err
		}
		if c.Object && i > 0 && bytes.Compare(m.Key(previous), m.Key(id)) >= 0 {
			m.Disordered = true
		}
		previous = id
	}
	return nil
}

func checkPrimitive(value []byte) error {
	switch t, short := Type(value[0]>>2), value[0]&3 == basicShortString; {
	case short && !utf8.Valid(value[1:]), !short && t == String && !utf8.Valid(value[5:]):
		return errText
	case short:
	case t >= Decimal4 && t <= Decimal16 && value[1] > MaxDigits:
		return errValue
	case t == Decimal16:
		n := decimal128.New(int64(binary.LittleEndian.Uint64(value[10:])), binary.LittleEndian.Uint64(value[2:]))
		if limit := decimal128.GetMaxValue(MaxDigits); n.Greater(limit) || n.Less(limit.Negate()) {
			return fmt.Errorf("a variant holds a decimal of more than %d digits", MaxDigits)
		}
	case t == Time && binary.LittleEndian.Uint64(value[1:]) >= uint64(24*time.Hour/time.Microsecond):
		return errors.New("a variant holds a time that is not within a day")
	}
	return nil
}
