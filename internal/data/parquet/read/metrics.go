package read

import (
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// Storage is what Schema does not tell of how a field is stored.
type Storage struct {
	// ID is the field's own id, if HasID.
	ID    int
	HasID bool
	// Int96 marks the old form of timestamps, which does not say whether they have a zone.
	Int96 bool
	// Foreign marks what Schema converts and Iceberg's readers do not: unsigned and half-precision numbers, and
	// times in nanoseconds.
	Foreign bool
	// Null marks the logical type UNKNOWN, which has only nulls, and Interval the twelve bytes of an INTERVAL.
	Null, Interval bool
	// Precision and Scale are those of a decimal of more than 38 digits, which Schema gives as bytes.
	Precision, Scale int32
	// Spatial is the type of a geometry or geography, which Schema gives as binary.
	Spatial iceberg.Type
	// Shredded marks a variant that is more than its two required columns.
	Shredded bool
	// Unmarked is a list that is not annotated as one. TwoLevel is one whose repeated field is the element itself.
	Unmarked, TwoLevel bool
}

// Storage describes the fields of own, which is the file's Schema, by their ids there.
func (f *File) Storage(own *iceberg.Schema) map[int]Storage {
	all := map[int]Storage{}
	var visit func(*node, []iceberg.NestedField)
	visit = func(parent *node, fields []iceberg.NestedField) {
		for i, n := range parent.children {
			s := Storage{ID: n.id, HasID: n.id != noID}
			switch n.kind {
			case primitiveKind:
				el, logical := n.element.Element, n.element.Logical
				s.Int96, s.Null = el.Type == format.Int96, logical.Kind == format.Null
				s.Foreign = wideUnsigned(el) || logical.Kind == format.Float16 || logical.Kind == format.Time && logical.Unit == format.Nanos
				s.Interval = logical.Kind == format.Interval && n.stored.Width == 12
				if logical.Kind == format.Decimal && logical.Precision > maxPrecision {
					s.Precision, s.Scale = logical.Precision, logical.Scale
				}
				s.Spatial = spatialType(logical)
			case structKind:
				s.Shredded = n.markedVariant() && n.shredded()
			case listKind:
				s.Unmarked = n.element == nil
				s.TwoLevel = !s.Unmarked && n.children[0].element == n.element.children[0]
			}
			all[fields[i].ID] = s
			if !n.markedVariant() {
				visit(n, schema.Children(fields[i].Type))
			}
		}
	}
	visit(f.root, own.Fields())
	return all
}

// spatialType returns nil for a logical type that is no geometry or geography of Iceberg's.
func spatialType(l format.Logical) iceberg.Type {
	var algorithm string
	if l.Kind == format.Geography && l.Edges >= 0 && int(l.Edges) < len(format.EdgeAlgorithms) {
		algorithm = format.EdgeAlgorithms[l.Edges]
	} else if l.Kind != format.Geometry {
		return nil
	}
	t, _ := schema.Spatial(l.CRS, algorithm) // It knows all of those algorithms.
	return t
}

// Metrics sums up the footer's statistics of each primitive of o.Schema that the file has, by field id. It fails
// where Read would fail at once. Values is the number of rows, and Nulls counts null and empty parents too.
func (f *File) Metrics(o Options) (map[int]schema.ColumnStats, error) {
	p, err := f.project(&o, nil)
	if err != nil {
		return nil, err
	}
	all := map[int]schema.ColumnStats{}
	for i, l := range p.leaves {
		if l.id == noID {
			// The value of a variant follows its metadata, which has the counts.
			whole := all[p.leaves[i-1].id]
			whole.Size += f.storedSize(l)
			all[whole.ID] = whole
		} else if l.out.Type != nil && l.node != nil {
			all[l.id] = f.leafMetrics(l)
		}
	}
	return all, nil
}

// storedSize is the bytes of the columns that hold a leaf's values.
func (f *File) storedSize(l *leaf) (size int64) {
	for _, n := range l.nodes()[column.One(l.shredding != nil):] {
		for _, g := range f.groups {
			size += g.chunks[n.position].CompressedSize
		}
	}
	return size
}

func (f *File) leafMetrics(l *leaf) schema.ColumnStats {
	total := schema.ColumnStats{ID: l.id, Size: f.storedSize(l), Values: f.Rows(), NaNs: schema.Unknown}
	compare, bounded := schema.Compare(l.out.Type), true
	for _, g := range f.groups {
		chunk := l.chunkStats(&g)
		if l.node.def == 0 {
			chunk.Nulls = 0
		}
		if total.Nulls == schema.Unknown || chunk.Nulls == schema.Unknown {
			total.Nulls = schema.Unknown
		} else {
			total.Nulls += chunk.Nulls
		}
		if chunk.Lower == nil {
			// Only a row group without any value can do without bounds.
			bounded = bounded && chunk.Nulls == chunk.Values
			continue
		}
		if total.Lower == nil || compare(chunk.Lower, total.Lower) < 0 {
			total.Lower = chunk.Lower
		}
		if total.Upper == nil || compare(chunk.Upper, total.Upper) > 0 {
			total.Upper = chunk.Upper
		}
	}
	if !bounded {
		total.Lower, total.Upper = nil, nil
	}
	return total
}
