package avro

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

// transcoder writes Avro's binary encoding as JSON, without building values. The first fault sticks, and ends every loop.
type transcoder struct {
	in, out []byte
	err     error
	// connect chooses the spelling of Kafka Connect's JSON converter, in place of that of a table's columns.
	connect bool
	// limit is the longest that out may become.
	limit   int
	scratch []byte
}

var (
	errShort = errors.New("it ends too soon")
	errLarge = errs.New("it is too large for its size, or for {Options.Memory}")
)

// A small message may claim any number of items that take no bytes. So its JSON is limited to spareBytes, plus
// mostGrowth times the message's length.
const spareBytes, mostGrowth = 1 << 20, 256

// append adds the JSON of a whole value to dst, in at most limit bytes.
func (t *transcoder) append(dst []byte, n *node, data []byte, limit int) ([]byte, error) {
	t.in, t.out, t.err, t.limit = data, dst, nil, len(dst)+min(limit, spareBytes+mostGrowth*len(data))
	if t.value(n, 0); len(t.in) > 0 {
		t.fail(fmt.Errorf("%d bytes are left over", len(t.in)))
	}
	return t.out, t.err
}

func (t *transcoder) fail(err error) {
	if t.in = nil; t.err == nil {
		t.err = err
	}
}

func (t *transcoder) long() int64 {
	if len(t.in) > 0 && t.in[0] < 0x80 {
		b := int64(t.in[0])
		t.in = t.in[1:]
		return b>>1 ^ -(b & 1)
	}
	v, size := binary.Varint(t.in)
	switch {
	case size == 0:
		t.fail(errShort)
	case size < 0:
		t.fail(errors.New("a number has more than 64 bits"))
	default:
		t.in = t.in[size:]
	}
	return v
}

// take returns nil after a fault.
func (t *transcoder) take(n int64) []byte {
	if n < 0 || n > int64(len(t.in)) {
		t.fail(errShort)
		return nil
	}
	taken := t.in[:n]
	t.in = t.in[n:]
	return taken
}

// bytes reads a fixed, or else bytes or a string.
func (t *transcoder) bytes(n *node) []byte {
	if n.Type == "fixed" {
		return t.take(int64(n.Size))
	}
	return t.take(t.long())
}

// index reads which of some symbols or branches follows. It is 0 after a fault.
func (t *transcoder) index(count int, what string) int {
	i := t.long()
	if i < 0 || i >= int64(count) {
		t.fail(fmt.Errorf("it has number %d of %d %s", i, count, what))
		return 0
	}
	return int(i)
}

func (t *transcoder) value(n *node, depth int) {
	switch {
	case len(t.out) > t.limit:
		t.fail(errLarge)
	case depth > maxDepth:
		t.fail(fmt.Errorf("it nests more than %d deep, which is the limit", maxDepth))
	case t.err != nil:
	case n.connect != nil && !t.connect:
		start := len(t.out)
		t.connect = true
		t.plain(n, depth)
		if t.connect = false; t.err == nil {
			t.scratch = append(t.scratch[:0], t.out[start:]...)
			t.out = n.connect.AppendPlain(t.out[:start], t.scratch)
		}
	default:
		t.plain(n, depth)
	}
}

// plain is value without regard to what Kafka Connect has named the type.
func (t *transcoder) plain(n *node, depth int) {
	switch n.kind {
	case nullKind:
		t.out = append(t.out, "null"...)
	case booleanKind:
		if b := t.take(1); b != nil && b[0] > 1 {
			t.fail(fmt.Errorf("a boolean is %d", b[0]))
		} else if b != nil {
			t.out = strconv.AppendBool(t.out, b[0] == 1)
		}
	case intKind, longKind, dateKind, timeKind, localKind, instantKind:
		t.integer(n)
	case floatKind, doubleKind:
		t.float(n)
	case stringKind:
		t.text()
	case bytesKind, decimalKind, uuidKind:
		t.binary(n)
	case enumKind:
		if i := t.index(len(n.symbols), "symbols"); t.err == nil {
			t.out = append(t.out, n.symbols[i]...)
		}
	case recordKind:
		t.out = append(t.out, '{')
		for i := range n.members {
			t.out = append(t.out, n.members[i].key...)
			if t.value(n.members[i].node, depth+1); t.err != nil {
				return
			}
			t.out = append(t.out, ',')
		}
		t.close('}')
	case arrayKind, mapKind:
		t.items(n, depth)
	case unionKind:
		branch := &n.members[t.index(len(n.members), "branches")]
		if n.sole != nil || branch.kind == nullKind {
			t.value(branch.node, depth)
			return
		}
		t.out = append(append(t.out, '{'), branch.key...)
		t.value(branch.node, depth+1)
		t.out = append(t.out, '}')
	case againKind:
		t.value(n.inner, depth)
	}
}

// close ends an object or an array, in place of the comma after its last member.
func (t *transcoder) close(closer byte) {
	if last := len(t.out) - 1; t.out[last] == ',' {
		t.out = t.out[:last]
	}
	t.out = append(t.out, closer)
}

func (t *transcoder) items(n *node, depth int) {
	opener := byte('[')
	if n.kind == mapKind {
		opener = '{'
	}
	t.out = append(t.out, opener)
	for count := t.long(); count != 0 && t.err == nil; count = t.long() {
		left := uint64(count)
		if count < 0 { // The size of the block follows, for readers that skip it.
			left = -left
			t.long()
		}
		for ; left > 0 && t.err == nil; left-- {
			if n.kind == mapKind {
				t.text()
				t.out = append(t.out, ':')
			}
			t.value(n.inner, depth+1)
			t.out = append(t.out, ',')
		}
	}
	t.close(opener + 2)
}

func (t *transcoder) text() {
	text := t.take(t.long())
	if !utf8.Valid(text) {
		t.fail(errors.New("a string is not valid UTF-8"))
		return
	}
	t.out = jsonscan.AppendString(t.out, text)
}

func (t *transcoder) integer(n *node) {
	v := t.long()
	switch {
	case v != int64(int32(v)) && n.Type == "int":
		t.fail(errors.New("an int has more than 32 bits"))
	case n.kind == dateKind:
		t.out = appendMoment(t.out, time.Unix(v*schema.SecondsPerDay, 0), n.kind)
	case n.perSecond == 0, n.kind == timeKind && (v < 0 || v >= schema.SecondsPerDay*n.perSecond): // which a time column refuses
		t.out = strconv.AppendInt(t.out, v, 10)
	default:
		t.out = appendMoment(t.out, time.Unix(v/n.perSecond, v%n.perSecond*(1e9/n.perSecond)), n.kind)
	}
}

// appendMoment cuts every kind out of one layout, which package time writes much faster than any other.
func appendMoment(dst []byte, at time.Time, k kind) []byte {
	start := len(dst) + 1
	dst = at.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano)
	switch k {
	case dateKind:
		dst = dst[:len(dst)-len("T00:00:00Z")]
	case timeKind:
		dst = append(dst[:start], dst[start+len("1970-01-01T"):len(dst)-1]...)
	case localKind:
		dst = dst[:len(dst)-1]
	default:
	}
	return append(dst, '"')
}

func (t *transcoder) float(n *node) {
	var v float64
	// A plain float has all the digits of a double, and so has the same value in a column of either type.
	bits := 64
	if n.kind == doubleKind {
		if b := t.take(8); b != nil {
			v = math.Float64frombits(binary.LittleEndian.Uint64(b))
		}
	} else if b := t.take(4); b != nil {
		if v = float64(math.Float32frombits(binary.LittleEndian.Uint32(b))); t.connect {
			bits = 32
		}
	}
	var word string
	switch {
	case math.IsNaN(v):
		word = "NaN"
	case math.IsInf(v, 1):
		word = "Infinity"
	case math.IsInf(v, -1):
		word = "-Infinity"
	case v == 0 && math.Signbit(v):
		t.out = append(t.out, "-0.0"...)
		return
	default:
		t.out = strconv.AppendFloat(t.out, v, 'g', -1, bits)
		return
	}
	t.out = jsonscan.AppendString(t.out, []byte(word))
}

// maxDecimalBytes is more than any database's number takes. The time to spell one grows faster than its length.
const maxDecimalBytes = 64 << 10

func (t *transcoder) binary(n *node) {
	if n.kind == uuidKind && n.Type == "string" {
		t.text()
		return
	}
	switch data := t.bytes(n); {
	case t.err != nil:
	case n.kind == uuidKind:
		t.out = jsonscan.AppendString(t.out, []byte(uuid.UUID(data).String()))
	case len(data) > maxDecimalBytes && (n.kind == decimalKind || n.connectName() == connectDecimal):
		t.fail(fmt.Errorf("a decimal has %d bytes", len(data)))
	case t.connect:
		t.out = append(base64.StdEncoding.AppendEncode(append(t.out, '"'), data), '"')
	case n.kind == bytesKind:
		t.out = append(hex.AppendEncode(append(t.out, '"'), data), '"')
	default:
		t.out = appendDecimal(t.out, data, n.Scale)
	}
}

// appendDecimal spells a big-endian two's complement, and allocates only for one that is no long.
func appendDecimal(dst, data []byte, scale int) []byte {
	if len(data) == 0 || len(data) > 8 || scale < 0 {
		return append(dst, schema.FormatUnscaled(schema.AsBigInt(data), scale)...)
	}
	v := int64(int8(data[0]))
	for _, b := range data[1:] {
		v = v<<8 | int64(b)
	}
	digits := len(dst)
	if v < 0 {
		digits++
	}
	if dst = strconv.AppendInt(dst, v, 10); scale == 0 {
		return dst
	}
	if lacking := scale + 1 - (len(dst) - digits); lacking > 0 {
		dst = slices.Insert(dst, digits, bytes.Repeat([]byte("0"), lacking)...)
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}
