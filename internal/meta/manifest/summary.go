package manifest

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// summarize widens summaries to cover a tuple. Bounds are never cut short.
func (l *layout) summarize(summaries []iceberg.FieldSummary, p schema.Partition) {
	for i, v := range p {
		switch s := &summaries[i]; {
		case v == nil:
			s.ContainsNull = true
		case schema.IsNaN(l.types[i], v):
			*s.ContainsNaN = true
		default:
			if s.LowerBound == nil || l.compare[i](v, *s.LowerBound) < 0 {
				s.LowerBound = new(bytes.Clone(v))
			}
			if s.UpperBound == nil || l.compare[i](v, *s.UpperBound) > 0 {
				s.UpperBound = new(bytes.Clone(v))
			}
		}
	}
}

// signedRange is the least and the greatest of some UUIDs in Java's order, which takes each half as a signed long.
// Other engines compare the bytes. A summary is right for all of them only if both orders give the same bounds.
type signedRange struct{ lower, upper schema.Value }

func (r *signedRange) add(v schema.Value) {
	compare := func(a, b schema.Value) int {
		half := func(v schema.Value) int64 { return int64(binary.BigEndian.Uint64(v)) }
		return cmp.Or(cmp.Compare(half(a), half(b)), cmp.Compare(half(a[8:]), half(b[8:])))
	}
	if r.lower == nil || compare(v, r.lower) < 0 {
		r.lower = bytes.Clone(v)
	}
	if r.upper == nil || compare(v, r.upper) > 0 {
		r.upper = bytes.Clone(v)
	}
}

func (r *signedRange) agrees(s iceberg.FieldSummary) bool {
	return r.lower == nil || bytes.Equal(r.lower, *s.LowerBound) && bytes.Equal(r.upper, *s.UpperBound)
}

// mayHold reports whether a manifest with these summaries may have an entry in a partition.
func (l *layout) mayHold(summaries []iceberg.FieldSummary, p schema.Partition) bool {
	if len(summaries) != len(l.types) || len(p) != len(l.types) {
		return true
	}
	for i, v := range p {
		s, t := summaries[i], l.types[i]
		beyond := func(bound *[]byte, side int) bool {
			return bound != nil && schema.Valid(t, *bound) && !schema.IsNaN(t, *bound) && l.compare[i](v, *bound)*side > 0
		}
		switch {
		case v == nil:
			if !s.ContainsNull {
				return false
			}
		case schema.IsNaN(t, v):
			if s.ContainsNaN != nil && !*s.ContainsNaN {
				return false
			}
		case schema.KindOf(t) == schema.UUID && (s.LowerBound == nil || s.UpperBound == nil || !bytes.Equal(*s.LowerBound, *s.UpperBound)):
			// Writers disagree on the order of these bounds: see signedRange.
		case beyond(s.LowerBound, -1) || beyond(s.UpperBound, 1):
			return false
		}
	}
	return true
}

// Covers reports whether an entry's partition lies within the summaries that the list records for its manifest.
func (t *Tree) Covers(m *File, e *Entry) bool {
	l, err := t.layout(m.SpecID)
	return err == nil && l.mayHold(m.Partitions, e.File.Partition)
}
