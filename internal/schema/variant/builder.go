package variant

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Builder encodes values at the end of Bytes. The members of an object or array are added first, each followed by a
// call of Member, and EndObject or EndArray then puts the header in front of them.
type Builder struct {
	Bytes []byte
	// members are those of all open containers, the innermost last.
	members []member
	header  []byte
}

type member struct {
	key       []byte
	id, start int
}

// Mark is where a container starts.
type Mark struct{ bytes, members int }

// Reset forgets all open containers, and goes on at the end of dst.
func (b *Builder) Reset(dst []byte) { b.Bytes, b.members = dst, b.members[:0] }

// Primitive adds a value of a type other than a decimal, given its bytes without any length.
func (b *Builder) Primitive(t Type, data []byte) {
	const shortLimit = 64 // A string of fewer bytes has the encoding of a short string.
	switch {
	case t == String && len(data) < shortLimit:
		b.Bytes = append(b.Bytes, byte(len(data))<<2|basicShortString)
	case t == String || t == Binary:
		b.Bytes = binary.LittleEndian.AppendUint32(append(b.Bytes, byte(t)<<2), uint32(len(data)))
	default:
		b.Bytes = append(b.Bytes, byte(t)<<2)
	}
	b.Bytes = append(b.Bytes, data...)
}

// Int adds an integer as the narrowest type that holds it.
func (b *Builder) Int(n int64) {
	t := Int64
	switch n {
	case int64(int8(n)):
		t = Int8
	case int64(int16(n)):
		t = Int16
	case int64(int32(n)):
		t = Int32
	}
	b.Bytes = appendUnsigned(append(b.Bytes, byte(t)<<2), primitives[t].size, uint64(n))
}

// Double adds a double.
func (b *Builder) Double(f float64) {
	b.Bytes = binary.LittleEndian.AppendUint64(append(b.Bytes, byte(Double)<<2), math.Float64bits(f))
}

// Decimal adds a decimal as the narrowest type for a precision, which is at least the scale and at most MaxDigits.
func (b *Builder) Decimal(unscaled decimal128.Num, precision, scale int) {
	t := Decimal16
	if precision <= 9 {
		t = Decimal4
	} else if precision <= 18 {
		t = Decimal8
	}
	end := len(b.Bytes) + 1 + primitives[t].size
	b.Bytes = binary.LittleEndian.AppendUint64(append(b.Bytes, byte(t)<<2, byte(scale)), unscaled.LowBits())
	b.Bytes = binary.LittleEndian.AppendUint64(b.Bytes, uint64(unscaled.HighBits()))[:end]
}

// Begin starts an object or an array.
func (b *Builder) Begin() Mark { return Mark{len(b.Bytes), len(b.members)} }

// Member makes the value that starts at Bytes[start] a member of the innermost container. A member of an object also
// has a key and that key's id. The bytes of the key must not change before the object ends.
func (b *Builder) Member(start int, key []byte, id int) {
	b.members = append(b.members, member{key, id, start})
}

// EndArray ends an array.
func (b *Builder) EndArray(m Mark) { b.end(m, basicArray, 0) }

// EndObject ends an object. It fails if the object has a key twice.
func (b *Builder) EndObject(m Mark) error {
	members, highest := b.members[m.members:], 0
	slices.SortFunc(members, func(x, y member) int { return bytes.Compare(x.key, y.key) })
	for i, each := range members {
		if highest = max(highest, each.id); i > 0 && bytes.Equal(members[i-1].key, each.key) {
			return fmt.Errorf("an object has the key %.40q twice, which a variant cannot hold", each.key)
		}
	}
	b.end(m, basicObject, widthOf(highest))
	return nil
}

func (b *Builder) end(m Mark, basic, idWidth int) {
	members, size := b.members[m.members:], len(b.Bytes)-m.bytes
	width, countWidth := widthOf(size), 1
	header, large := width-1, 1<<2
	if basic == basicObject {
		header, large = header|(idWidth-1)<<2, 1<<4
	}
	if len(members) > math.MaxUint8 {
		header, countWidth = header|large, 4
	}
	h := appendUnsigned(append(b.header[:0], byte(header<<2|basic)), countWidth, uint64(len(members)))
	for _, each := range members {
		h = appendUnsigned(h, idWidth, uint64(each.id))
	}
	for _, each := range members {
		h = appendUnsigned(h, width, uint64(each.start-m.bytes))
	}
	b.header = appendUnsigned(h, width, uint64(size))
	b.Bytes, b.members = slices.Insert(b.Bytes, m.bytes, b.header...), b.members[:m.members]
}

// widthOf returns the bytes that a number needs.
func widthOf(n int) int { return max((bits.Len(uint(n))+7)/8, 1) }

func appendUnsigned(dst []byte, width int, n uint64) []byte {
	return binary.LittleEndian.AppendUint64(dst, n)[:len(dst)+width]
}

// Keys collects the metadata of one variant after another. The zero value is ready for Reset.
type Keys struct {
	// known also has keys of earlier variants, so that one which comes again is not allocated again.
	known map[string]*key
	used  []*key
}

type key struct {
	text []byte
	id   int
}

// Reset starts the next variant.
func (k *Keys) Reset() {
	const mostKnown = 1024
	if k.used = k.used[:0]; k.known == nil || len(k.known) > mostKnown {
		k.known = map[string]*key{}
	}
}

// Add returns a lasting copy of a key, and its id.
func (k *Keys) Add(text []byte) ([]byte, int) {
	found := k.known[string(text)]
	if found == nil {
		found = &key{text: bytes.Clone(text)}
		k.known[string(text)] = found
	}
	if found.id >= len(k.used) || k.used[found.id] != found {
		found.id, k.used = len(k.used), append(k.used, found)
	}
	return found.text, found.id
}

// AppendMetadata appends the metadata of the keys since Reset.
func (k *Keys) AppendMetadata(dst []byte) []byte {
	size := 0
	for _, each := range k.used {
		size += len(each.text)
	}
	width, end := widthOf(max(size, len(k.used))), 0
	dst = appendUnsigned(append(dst, byte(width-1)<<6|version), width, uint64(len(k.used)))
	dst = appendUnsigned(dst, width, 0)
	for _, each := range k.used {
		end += len(each.text)
		dst = appendUnsigned(dst, width, uint64(end))
	}
	for _, each := range k.used {
		dst = append(dst, each.text...)
	}
	return dst
}
