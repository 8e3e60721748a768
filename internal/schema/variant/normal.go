package variant

import (
	"bytes"

	"github.com/apache/iceberg-go"
)

// Normalizer gives one encoding to variants that differ only in how their writers laid them out: in the keys that their
// metadata lists, the order in which members are stored, and the widths of lengths and offsets.
type Normalizer struct {
	builder  Builder
	keys     Keys
	metadata []byte
}

// Normal returns the one encoding of a variant, which is valid until the next call. If the variant is malformed or has
// a key twice, Normal returns it as it is, together with an error.
func (n *Normalizer) Normal(metadata, value []byte) (_, _ []byte, _ error) {
	m, cut, err := Check(metadata, value)
	n.builder.Reset(n.builder.Bytes[:0])
	if n.keys.Reset(); err == nil {
		err = n.add(&m, cut)
	}
	if err != nil {
		return metadata, value, err
	}
	n.metadata = n.keys.AppendMetadata(n.metadata[:0])
	if m.Disordered {
		// The first pass stored the members and numbered their keys in the input's order, and only sorted the lists of
		// members. A second pass follows the sorted lists.
		return n.Normal(bytes.Clone(n.metadata), bytes.Clone(n.builder.Bytes))
	}
	return n.metadata, n.builder.Bytes, nil
}

func (n *Normalizer) add(m *Metadata, value []byte) error {
	b := &n.builder
	c, ok := Open(value)
	if !ok {
		if t, text := Primitive(new([16]byte), value); t == (iceberg.StringType{}) {
			b.Primitive(String, text)
		} else {
			b.Bytes = append(b.Bytes, value...)
		}
		return nil
	}
	mark := b.Begin()
	for i := range c.Len {
		var key []byte
		id, member, _ := c.At(m, i) // It has been checked.
		if c.Object {
			key, id = n.keys.Add(m.Key(id))
		}
		start := len(b.Bytes)
		if err := n.add(m, member); err != nil {
			return err
		}
		b.Member(start, key, id)
	}
	if c.Object {
		return b.EndObject(mark)
	}
	b.EndArray(mark)
	return nil
}
