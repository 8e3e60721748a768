package manifest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest/avro"
	"github.com/nilas-io/nilas/internal/schema"
)

// layout is a partition spec with the types of its values.
type layout struct {
	spec iceberg.PartitionSpec
	// schema is the newest one that has all source columns, or else the current one.
	schema *iceberg.Schema
	// types has nil for a field whose transform or source column is not known.
	types   []iceberg.Type
	ids     []int
	compare []func(a, b schema.Value) int
}

func (t *Tree) layout(specID int) (*layout, error) {
	if l, ok := t.layouts.Load(specID); ok {
		return l.(*layout), nil
	}
	spec := t.metadata.PartitionSpecByID(specID)
	if spec == nil {
		return nil, fmt.Errorf("the table has no partition spec %d", specID)
	}
	l := &layout{spec: *spec, schema: t.metadata.CurrentSchema()}
	if l.types = schema.PartitionTypes(*spec, l.schema); slices.Contains(l.types, nil) {
		t.lookBack(l)
	}
	for i, f := range spec.Fields() {
		if _, void := f.Transform.(iceberg.VoidTransform); void && l.types[i] == nil {
			l.types[i] = iceberg.PrimitiveTypes.Int32
		}
		l.ids, l.compare = append(l.ids, f.FieldID), append(l.compare, schema.Compare(l.types[i]))
	}
	t.layouts.Store(specID, l)
	return l, nil
}

// lookBack finds the types of dropped source columns in older schemas.
func (t *Tree) lookBack(l *layout) {
	schemas := t.metadata.Schemas()
	slices.SortFunc(schemas, func(a, b *iceberg.Schema) int { return b.ID - a.ID })
	for _, sc := range schemas {
		types := schema.PartitionTypes(l.spec, sc)
		for i := range types {
			if l.types[i] == nil {
				l.types[i] = types[i]
			}
		}
		if !slices.Contains(types, nil) {
			l.schema = sc
			return
		}
	}
}

// Spec returns a partition spec of the table.
func (t *Tree) Spec(id int) (iceberg.PartitionSpec, error) {
	l, err := t.layout(id)
	if err != nil {
		return iceberg.PartitionSpec{}, err
	}
	return l.spec, nil
}

// PartitionPath names a file's partition for people, as in "ts_day=2026-01-02".
func (t *Tree) PartitionPath(specID int, p schema.Partition) string {
	l, err := t.layout(specID)
	if err != nil {
		return ""
	}
	return schema.PartitionPath(l.spec, l.schema, p)
}

// decode reads a partition tuple. The values may point into the decoder's block, so the caller has to copy them. If
// sized is set, a value of the type fixed has a length before it, as in Java's files.
func (l *layout) decode(d *avro.Decoder, t *avro.Type, sized bool) schema.Partition {
	fields := d.Fields(t)
	if len(fields) == 0 && len(l.ids) == 0 {
		return nil
	}
	values, found := make(schema.Partition, len(l.ids)), 0
	for position, f := range fields {
		i := slices.Index(l.ids, f.ID)
		if i < 0 && len(fields) == len(l.ids) {
			i = position // Format version 1 did not keep track of partition field ids.
		}
		if i < 0 {
			d.Skip(f.Type)
			continue
		}
		values[i] = decodeValue(d, f.Type, l.types[i], sized)
		found++
	}
	if found < len(l.ids) && !l.spec.IsUnpartitioned() {
		d.Fail("its entries have %d of the %d fields of partition spec %d", found, len(l.ids), l.spec.ID())
	}
	return values
}

func decodeValue(d *avro.Decoder, stored *avro.Type, t iceberg.Type, sized bool) schema.Value {
	var v schema.Value
	switch kind, stored := schema.KindOf(t), d.Resolve(stored); {
	case stored.Kind == avro.Long && (kind == schema.Int || kind == schema.Date || stored.Date && (kind == schema.Timestamp || kind == schema.TimestampNs)):
		// A timestamp may have been promoted from a date.
		v = schema.IntValue(nil, int32(d.Long(stored, 0)))
	case stored.Kind == avro.Long:
		v = schema.LongValue(nil, d.Long(stored, 0))
	case stored.Kind == avro.Fixed && kind == schema.Fixed && sized:
		v = d.Bytes(&avro.Type{Kind: avro.Bytes})
	case stored.Kind == avro.Bytes && kind == schema.UUID:
		v = d.Bytes(stored)
		if id, err := uuid.ParseBytes(v); err == nil {
			v = id[:]
		}
	default:
		v = d.Bytes(stored)
	}
	if v != nil && t != nil && !schema.Valid(t, v) {
		d.Fail("a partition value of %d bytes is not a %s", len(v), t)
		return nil
	}
	return schema.Widen(t, v)
}

// CanWrite reports whether manifests of a spec can be written, which takes the type of each of its fields.
func (t *Tree) CanWrite(specID int) bool {
	l, err := t.layout(specID)
	if err == nil {
		_, err = l.avroFields()
	}
	return err == nil
}

// avroFields returns the schema of the partition tuple.
func (l *layout) avroFields() ([]string, error) {
	fields := make([]string, len(l.types))
	for i, f := range l.spec.Fields() {
		typ := avroType(l.types[i], f.FieldID)
		if typ == "" {
			return nil, errs.Unsupported("cannot write manifests for the partition field %s: its transform %s or its type is not supported", f.Name, f.Transform)
		}
		fields[i] = optional(avroName(f.Name), f.FieldID, typ)
	}
	return fields, nil
}

func avroType(t iceberg.Type, id int) string {
	fixed := func(size int, logical string) string {
		return fmt.Sprintf(`{"type":"fixed","name":"fixed_%d","size":%d%s}`, id, size, logical)
	}
	timestamp := func(unit string) string {
		return fmt.Sprintf(`{"type":"long","logicalType":"timestamp-%s","adjust-to-utc":%t}`, unit, schema.Zoned(t))
	}
	if t, ok := t.(iceberg.DecimalType); ok {
		return fixed(decimalSize(t), fmt.Sprintf(`,"logicalType":"decimal","precision":%d,"scale":%d`, t.Precision(), t.Scale()))
	}
	return map[schema.Kind]string{
		// Java expects a length before a fixed whatever the file declares, so only bytes suits every reader.
		schema.Fixed: avroBytes,

		schema.Boolean: `"boolean"`, schema.Int: avroInt, schema.Long: avroLong, schema.Float: `"float"`, schema.Double: `"double"`,
		schema.String: avroString, schema.Binary: avroBytes, schema.UUID: fixed(16, `,"logicalType":"uuid"`),
		schema.Date: `{"type":"int","logicalType":"date"}`, schema.Time: `{"type":"long","logicalType":"time-micros"}`,
		schema.Timestamp: timestamp("micros"), schema.TimestampNs: timestamp("nanos"),
	}[schema.KindOf(t)]
}

// decimalSize is the fewest bytes that hold every value of t, sign included.
func decimalSize(t iceberg.DecimalType) int {
	return int(math.Ceil((float64(t.Precision())*math.Log2(10) + 1) / 8))
}

// avroName escapes what Avro does not allow in a name. Readers go by field id.
func avroName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch digit := '0' <= r && r <= '9'; {
		case digit && i == 0:
			out.WriteString("_" + string(r))
		case digit || r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z':
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}

// canonical checks that a tuple fits the spec, and returns it as a reader will see it.
func (l *layout) canonical(p schema.Partition) (schema.Partition, error) {
	if len(p) != len(l.types) {
		return nil, fmt.Errorf("it has %d partition values, but spec %d has %d fields", len(p), l.spec.ID(), len(l.types))
	}
	out := slices.Clone(p)
	for i, v := range p {
		if v == nil || l.types[i] == nil {
			continue
		}
		fits := schema.Valid(l.types[i], v)
		out[i] = schema.Widen(l.types[i], v)
		switch t := l.types[i].(type) {
		case iceberg.DecimalType:
			fits = fits && len(out[i]) <= decimalSize(t)
		case iceberg.FixedType:
			fits = len(v) == t.Len()
		}
		if !fits {
			return nil, fmt.Errorf("the value of its partition field %s does not fit the type %s", l.spec.Field(i).Name, l.types[i])
		}
	}
	return out, nil
}

// Canonical returns a file with its partition values as the manifests of this version of the table give them,
// which differs from how they were planned if a source column has been widened since.
func (t *Tree) Canonical(f schema.DataFile) (schema.DataFile, error) {
	l, err := t.layout(f.SpecID)
	if err == nil {
		f.Partition, err = l.canonical(f.Partition)
	}
	if err != nil {
		return f, errs.Invalid("%s: %w", f.Path, err)
	}
	return f, nil
}

// CheckNew refuses a new file whose partition value has more digits than its type, as the truncation of a decimal
// near its minimum has. Java could not write that value again, and would fail on every rewrite of the manifest.
func (t *Tree) CheckNew(f *schema.DataFile) error {
	l, err := t.layout(f.SpecID)
	if err != nil {
		return err
	}
	for i, v := range f.Partition {
		if d, ok := l.types[i].(iceberg.DecimalType); ok && v != nil && !schema.AsDecimal(v).FitsInPrecision(int32(d.Precision())) {
			return errs.Invalid("the value %s of the partition field %s does not fit %s: widen its column with {alter AlterOptions.WidenColumns}",
				schema.Format(d, v), l.spec.Field(i).Name, d)
		}
	}
	return nil
}

// appendTuple appends a canonical tuple.
func (l *layout) appendTuple(b []byte, p schema.Partition) []byte {
	for i, v := range p {
		if b = appendPresence(b, v != nil); v == nil {
			continue
		}
		switch schema.KindOf(l.types[i]) {
		case schema.String, schema.Binary, schema.Fixed:
			b = avro.AppendBytes(b, v)
		case schema.Decimal:
			for range decimalSize(l.types[i].(iceberg.DecimalType)) - len(v) {
				b = append(b, byte(int8(v[0])>>7))
			}
			b = append(b, v...)
		case schema.Boolean, schema.Float, schema.Double, schema.UUID:
			b = append(b, v...)
		default:
			b = avro.AppendLong(b, schema.AsLong(v))
		}
	}
	return b
}

// order compares two tuples field by field, nulls first.
func (l *layout) order(a, b schema.Partition) int {
	for i := range a {
		switch {
		case a[i] == nil && b[i] == nil:
		case a[i] == nil:
			return -1
		case b[i] == nil:
			return 1
		default:
			if c := l.compare[i](a[i], b[i]); c != 0 {
				return c
			}
		}
	}
	return 0
}
