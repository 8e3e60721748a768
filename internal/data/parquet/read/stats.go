package read

import (
	"bytes"
	"math"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// prunes reports whether the leaf's statistics, dictionary and Bloom filter describe a wanted column, with one value for
// each row. They know nothing of the values that a counter fills in.
func (l *leaf) prunes() bool {
	return l.out.Type != nil && l.node != nil && l.constant == nil && l.counter == nil && l.node.rep == 0 && l.id != noID
}

func (l *leaf) chunkStats(g *rowGroup) schema.ColumnStats {
	return l.stats(g.chunks[l.node.position].Stats, g.rows.len())
}

// stats converts the statistics of some rows, which may be nil, to the wanted type. They do not count NaNs.
func (l *leaf) stats(stored *format.Statistics, rows int64) schema.ColumnStats {
	stats := schema.ColumnStats{ID: l.id, Size: schema.Unknown, Values: rows, Nulls: schema.Unknown, NaNs: schema.Unknown}
	if stored != nil && stored.Nulls >= 0 {
		stats.Nulls = stored.Nulls
	}
	if stored != nil && stored.Min != nil {
		stats.Lower, stats.Upper = l.bounds(stored)
	}
	return stats
}

// bounds returns none if either is malformed, or if the values have no order.
func (l *leaf) bounds(stored *format.Statistics) (lower, upper schema.Value) {
	want := l.out.Type
	lower, upper = l.bound(stored.Min), l.bound(stored.Max)
	if l.out.Opaque || lower == nil || upper == nil || schema.IsNaN(want, lower) || schema.IsNaN(want, upper) {
		return nil, nil
	}
	if schema.KindOf(want).Floating() {
		// Writers do not tell the two zeros apart.
		if schema.AsDouble(lower) == 0 {
			lower = schema.FloatValue(nil, float32(math.Copysign(0, -1)))
		}
		if schema.AsDouble(upper) == 0 {
			upper = schema.FloatValue(nil, 0)
		}
		lower, upper = schema.Widen(want, lower), schema.Widen(want, upper)
	}
	// Decimals of both signs that were compared as unsigned bytes end up the wrong way round.
	if schema.Compare(want)(lower, upper) > 0 {
		return nil, nil
	}
	return lower, upper
}

func (l *leaf) bound(plain []byte) schema.Value {
	switch stored := l.node.stored; {
	case stored.Width == 0:
		plain = column.AppendPrefixed(nil, plain)
	case len(plain) != stored.Width || stored.Element.Type == format.Boolean && plain[0] > 1:
		return nil
	}
	if l.convert != nil {
		var err error
		if plain, err = l.convert(plain, 1); err != nil {
			return nil
		}
		defer column.Give(plain)
	}
	return bytes.Clone(l.out.Value(new([16]byte), l.out.Bare(plain)))
}
