package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Decoder reads values from a block. After a failure it returns zero values, so that Err need only be
// checked once for each record.
type Decoder struct {
	Data []byte
	Err  error
}

var (
	errRecord = errors.New("a record does not fit its block")
	errType   = errors.New("a field has an unexpected type")
	null      = &Type{Kind: Null}
)

// Fail records the first failure.
func (d *Decoder) Fail(format string, args ...any) {
	if d.Data = nil; d.Err == nil {
		d.Err = fmt.Errorf(format, args...)
	}
}

func (d *Decoder) long() int64 {
	if len(d.Data) > 0 && d.Data[0] < 0x80 {
		b := int64(d.Data[0])
		d.Data = d.Data[1:]
		return b>>1 ^ -(b & 1)
	}
	n, size := binary.Varint(d.Data)
	if size <= 0 {
		d.Fail("%w", errRecord)
		return 0
	}
	d.Data = d.Data[size:]
	return n
}

func (d *Decoder) take(n int64) []byte {
	if n < 0 || n > int64(len(d.Data)) {
		d.Fail("%w", errRecord)
		return nil
	}
	taken := d.Data[:n:n]
	d.Data = d.Data[n:]
	return taken
}

// Resolve reads which branch of a union follows. Any other type is returned as it is.
func (d *Decoder) Resolve(t *Type) *Type {
	if t.Kind != Union {
		return t
	}
	branch := d.long()
	if branch < 0 || branch >= int64(len(t.Of)) || d.Err != nil {
		d.Fail("%w", errType)
		return null
	}
	return t.Of[branch]
}

// expect resolves t and reports whether a value of the kind follows, rather than a null.
func (d *Decoder) expect(t *Type, kind Kind) (*Type, bool) {
	if t = d.Resolve(t); t.Kind != kind && t.Kind != Null {
		d.Fail("%w", errType)
	}
	return t, t.Kind == kind
}

// Long reads an int or a long, and gives ifNull for a null.
func (d *Decoder) Long(t *Type, ifNull int64) int64 {
	if _, ok := d.expect(t, Long); ok {
		return d.long()
	}
	return ifNull
}

// Bytes reads anything that is stored as plain bytes: a string, bytes, a fixed, a boolean, a float or a double.
// The result lies in the block, and is nil for a null.
func (d *Decoder) Bytes(t *Type) []byte {
	switch t = d.Resolve(t); t.Kind {
	case Null:
	case Bytes:
		return d.take(d.long())
	case Fixed:
		return d.take(int64(t.Size))
	case Boolean:
		return d.take(1)
	case Float:
		return d.take(4)
	case Double:
		return d.take(8)
	default:
		d.Fail("%w", errType)
	}
	return nil
}

// Fields starts a record. The caller reads or skips each of the fields in turn. A null has none.
func (d *Decoder) Fields(t *Type) []Field {
	if t, ok := d.expect(t, Record); ok {
		return t.Fields
	}
	return nil
}

// Items yields the item type once for each item of an array, which the caller reads. A null has none.
func (d *Decoder) Items(t *Type) iter.Seq[*Type] {
	return func(yield func(*Type) bool) {
		t, ok := d.expect(t, Array)
		for n := int64(0); ok && d.more(&n); {
			if !yield(t.Of[0]) {
				return
			}
		}
	}
}

// more counts down the items of an array's or map's block, and moves on to the next block.
func (d *Decoder) more(left *int64) bool {
	if *left == 0 {
		if *left = d.long(); *left < 0 {
			*left = -*left
			d.long()
		}
		if *left < 0 || *left > int64(len(d.Data)) {
			d.Fail("%w", errRecord)
		}
	}
	*left--
	return *left >= 0 && d.Err == nil
}

// Skip reads past a value.
func (d *Decoder) Skip(t *Type) {
	switch t = d.Resolve(t); t.Kind {
	case Long:
		d.long()
	case Record:
		for _, f := range t.Fields {
			d.Skip(f.Type)
		}
	case Array, Map:
		for n := int64(0); d.more(&n); {
			if t.Kind == Map {
				d.take(d.long())
			}
			d.Skip(t.Of[0])
		}
	default:
		d.Bytes(t)
	}
}
