package verify

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// contradiction says how a claim about a column's values is wrong, or returns "". Any part of claim and known may be
// unknown.
func contradiction(c schema.Column, claim, known schema.ColumnStats) string {
	// Writers differ on whether the null of a struct counts for its fields.
	if len(c.Path) == 1 {
		for _, n := range []struct {
			what           string
			claimed, known int64
		}{{"nulls", claim.Nulls, known.Nulls}, {"NaNs", claim.NaNs, known.NaNs}} {
			if n.claimed >= 0 && n.known >= 0 && n.claimed != n.known {
				return fmt.Sprintf("the number of %s in %s is %d, but is recorded as %d", n.what, c.FullName(), n.known, n.claimed)
			}
		}
	}
	show := func(v schema.Value) string { return syntax.Excerpt(schema.Format(c.Type, v)) }
	switch {
	case beyond(c.Type, claim, known.Lower, claim.Lower, -1):
		return fmt.Sprintf("%s has %s, below its lower bound %s", c.FullName(), show(known.Lower), show(claim.Lower))
	case beyond(c.Type, claim, known.Upper, claim.Upper, 1):
		return fmt.Sprintf("%s has %s, above its upper bound %s", c.FullName(), show(known.Upper), show(claim.Upper))
	}
	return ""
}

// beyond reports whether a value lies on the wrong side of a bound that a reader would believe.
func beyond(t iceberg.Type, claim schema.ColumnStats, v, bound schema.Value, side int) bool {
	if v == nil || bound == nil || !schema.Valid(t, bound) || schema.IsNaN(t, bound) {
		return false
	}
	switch kind := schema.KindOf(t); {
	case kind.Floating():
		return cmp.Compare(schema.AsDouble(v), schema.AsDouble(bound)) == side // Either zero bounds the other.
	case kind == schema.UUID && bytes.Compare(claim.Lower, claim.Upper) > 0:
		return false // Java has ordered them as signed numbers.
	}
	return schema.Compare(t)(v, bound)*side > 0
}

// extent is what has been seen of a column's values.
type extent struct {
	schema.ColumnStats
	compare func(a, b schema.Value) int
}

func (e *extent) reset() { e.ColumnStats = schema.ColumnStats{} }

func (e *extent) include(v schema.Value) {
	if e.Lower == nil || e.compare(v, e.Lower) < 0 {
		e.Lower = schema.BytesValue(e.Lower, v)
	}
	if e.Upper == nil || e.compare(v, e.Upper) > 0 {
		e.Upper = schema.BytesValue(e.Upper, v)
	}
}

func (e *extent) merge(part *extent) {
	if e.Nulls, e.NaNs = e.Nulls+part.Nulls, e.NaNs+part.NaNs; part.Lower != nil {
		e.include(part.Lower)
		e.include(part.Upper)
	}
}

// level is one source of statistics for a column: the page index, the footer or the manifest. claims are those not
// checked yet, and seen sums up the rows read so far of the first of them.
type level struct {
	source string
	claims []read.Claim
	seen   extent
}

// newBoundsCheck compares a column with its statistics in the manifest, the footer and the page index.
func newBoundsCheck(c schema.Column, f *schema.DataFile, own read.Claims) rowCheck {
	part := extent{compare: schema.Compare(c.Type)}
	levels := []level{
		{"its page index", own.Pages, part},
		{"its footer", own.RowGroups, part},
		{"its manifest", []read.Claim{{ColumnStats: f.Column(c.ID), End: f.Rows}}, part},
	}
	values, floating := reader{id: c.ID}, schema.KindOf(c.Type).Floating()
	// Each level keeps two values, so a long one is cut. One byte more than any bound has decides every comparison.
	kept := 1 << 10
	for _, l := range levels {
		for _, claim := range l.claims {
			kept = max(kept, len(claim.Lower)+1, len(claim.Upper)+1)
		}
	}
	return func(batch read.Batch) string {
		values.start(batch)
		for row, end := batch.First, batch.First+batch.NumRows(); row < end; {
			// No page spans two row groups.
			for stop := min(end, levels[0].claims[0].End); row < stop; row++ {
				switch v := values.at(int(row - batch.First)); {
				case v == nil:
					part.Nulls++
				case floating && schema.IsNaN(c.Type, v):
					part.NaNs++
				default:
					part.include(v[:min(len(v), kept)])
				}
			}
			for i := range levels {
				l := &levels[i]
				if l.seen.merge(&part); row < l.claims[0].End {
					continue
				}
				if fault := contradiction(c, l.claims[0].ColumnStats, l.seen.ColumnStats); fault != "" {
					return fmt.Sprintf("%s is wrong, so queries can go wrong: %s", l.source, fault)
				}
				l.claims = l.claims[1:]
				l.seen.reset()
			}
			part.reset()
		}
		return ""
	}
}
