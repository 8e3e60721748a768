// Package lookup finds a table's rows by key.
//
// A Set sums up any number of keys in bounded memory, and a Search reads the key columns of the files that may
// hold them. Both err on the safe side: a search finds every live row that has one of the keys, and now and then
// another. The caller tells them apart by the bytes that Keys.Append gives.
package lookup

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// Key is the columns that identify a row.
type Key []schema.Column

// KeyOf returns the identifier fields of a schema, which may have none.
func KeyOf(sc *iceberg.Schema) (key Key, err error) {
	for _, id := range sc.IdentifierFieldIDs {
		c, found := schema.ColumnByID(sc, id)
		if kind := schema.KindOf(c.Type); !found || c.Repeated || kind == schema.Other || kind.Floating() {
			return nil, errs.Invalid("field %d cannot be part of a key: choose another with {alter AlterOptions.Key}", id)
		}
		key = append(key, c)
	}
	return key, nil
}

// IDs returns the field ids of the columns.
func (k Key) IDs() (ids []int) {
	for _, c := range k {
		ids = append(ids, c.ID)
	}
	return ids
}

// Keys is the keys of one batch. It is for one goroutine.
type Keys struct {
	key     Key
	arrays  []arrow.Array
	orders  []sortkey.Key
	scratch []byte
}

// In returns the keys of a canonical batch that has the key's columns.
func (k Key) In(batch arrow.RecordBatch) *Keys {
	keys := &Keys{key: k, scratch: make([]byte, 0, 64)}
	for _, c := range k {
		keys.arrays = append(keys.arrays, schema.Locate(batch, c.ID)[0])
		keys.orders = append(keys.orders, sortkey.Key{Kind: sortkey.KindOf(c.Type)})
	}
	return keys
}

// value is valid until the next call.
func (k *Keys) value(column, row int) schema.Value {
	v := schema.ValueAt(k.scratch, k.arrays[column], row)
	if v != nil {
		k.scratch = v
	}
	return v
}

// Append adds a row's key to dst, as bytes that sort as the keys do. No key's bytes are a prefix of another's. It
// reports false for a key with a null, which equals nothing.
func (k *Keys) Append(dst []byte, row int) ([]byte, bool) {
	for i, order := range k.orders {
		v := k.value(i, row)
		if v == nil {
			return dst, false
		}
		dst = rowcodec.AppendOrderedValue(dst, order, v)
	}
	return dst, true
}

// Describe shows a row's key in a message.
func (k *Keys) Describe(row int) string {
	return k.key.describe(func(column int) schema.Value { return k.value(column, row) })
}

// describe formats a key. It calls value once for each column, in order.
func (k Key) describe(value func(column int) schema.Value) string {
	parts := make([]string, len(k))
	for i, c := range k {
		text := "null"
		if v := value(i); v != nil {
			text = fmt.Sprintf("%.60q", schema.Format(c.Type, v))
		}
		parts[i] = c.FullName() + "=" + text
	}
	return strings.Join(parts, ", ")
}

var seed = maphash.MakeSeed()

// hashes overwrites dst with a hash of each key. It works a column at a time, since it sees every row searched.
func (k *Keys) hashes(dst []uint64) []uint64 {
	rows := k.arrays[0].Len()
	dst = slices.Grow(dst[:0], rows)[:rows]
	clear(dst)
	for column, arr := range k.arrays {
		switch schema.KindOf(k.key[column].Type) {
		case schema.Int, schema.Date:
			mixIntegers(dst, arrow.GetValues[int32](arr.Data(), 1))
		case schema.Long, schema.Time, schema.Timestamp, schema.TimestampNs:
			mixIntegers(dst, arrow.GetValues[int64](arr.Data(), 1))
		default:
			for row := range dst {
				dst[row] = mix(dst[row], maphash.Bytes(seed, k.value(column, row)))
			}
		}
	}
	return dst
}

func mixIntegers[T int32 | int64](hashes []uint64, values []T) {
	for row, v := range values {
		hashes[row] = mix(hashes[row], uint64(v))
	}
}

// mix lets every bit of v reach every bit of the hash.
func mix(hash, v uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	hash = (hash ^ v + odd) * odd
	hash = (hash ^ hash>>32) * odd
	hash = (hash ^ hash>>29) * odd
	return hash ^ hash>>32
}

// KeyColumns returns the columns of sc that names choose, as a source is to be read: optional and without defaults.
func KeyColumns(sc *iceberg.Schema, names []string) (*iceberg.Schema, error) {
	var fields []iceberg.NestedField
	for _, name := range names {
		c, err := schema.Find(sc, name)
		if err != nil {
			return nil, err
		}
		switch kind := schema.KindOf(c.Type); {
		case len(c.Path) > 1:
			return nil, errs.Invalid("column %s lies inside another, and a key is made of top-level columns: use {DeleteOptions.Where}", c.FullName())
		case kind == schema.Other || kind.Floating():
			return nil, errs.Invalid("column %s is a %s, which cannot be part of a key: use {DeleteOptions.Where}", c.FullName(), schema.TypeName(c.Type))
		case slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.ID == c.ID }):
			return nil, errs.Invalid("the key names column %s twice", c.FullName())
		}
		fields = append(fields, iceberg.NestedField{ID: c.ID, Name: c.Name, Type: c.Type})
	}
	return iceberg.NewSchema(0, fields...), nil
}
