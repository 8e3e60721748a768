package filter

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// Predicates are not projected through a transform. Instead a range of partition values is turned back into the span of
// source values that can lie in it, which answers the inclusive and the strict question at once, for every operator.

// Partition decides the filter for the rows of one partition.
func (f *Filter) Partition(spec iceberg.PartitionSpec, partition schema.Partition) Match {
	return f.match(func(p *predicate) Match { return p.partition(&spec, partition) })
}

// Manifest decides the filter for the rows of a manifest of the given spec, from its partition summaries.
func (f *Filter) Manifest(spec iceberg.PartitionSpec, summaries []iceberg.FieldSummary) Match {
	return f.match(func(p *predicate) Match {
		return p.fields(&spec, len(summaries), func(i int, t iceberg.Type) (contents, span) {
			s := summaries[i]
			holds := contents{nulls: s.ContainsNull, nans: s.ContainsNaN == nil || *s.ContainsNaN}
			// Bounds are absent when every value is null or NaN. If the summary reports neither nulls nor NaNs, the
			// writer has only left the bounds out.
			holds.others = s.LowerBound != nil || s.UpperBound != nil || (!s.ContainsNull && (s.ContainsNaN == nil || !*s.ContainsNaN))
			lower, upper := present(s.LowerBound), present(s.UpperBound)
			holds.nans = holds.nans || schema.IsNaN(t, lower) || schema.IsNaN(t, upper)
			// Java orders uuids here as signed numbers, and others as bytes.
			if schema.KindOf(t) == schema.UUID && !bytes.Equal(lower, upper) {
				return holds, span{}
			}
			return holds, bounds(t, lower, upper)
		})
	})
}

func present(bound *[]byte) schema.Value {
	switch {
	case bound == nil:
		return nil
	case *bound == nil:
		return schema.Value{}
	}
	return *bound
}

func (p *predicate) partition(spec *iceberg.PartitionSpec, partition schema.Partition) Match {
	return p.fields(spec, len(partition), func(i int, t iceberg.Type) (contents, span) {
		v := partition[i]
		isNaN := schema.IsNaN(t, v)
		return contents{nulls: v == nil, nans: isNaN, others: v != nil && !isNaN}, bounds(t, v, v)
	})
}

// fields asks each partition field made from the predicate's column, until one decides. describe is given a field's
// position and the type of its values.
func (p *predicate) fields(spec *iceberg.PartitionSpec, described int, describe func(int, iceberg.Type) (contents, span)) Match {
	if described != spec.NumFields() {
		return Some
	}
	for i, field := range spec.Fields() {
		if len(field.SourceIDs) != 1 || field.SourceID() != p.column.ID {
			continue
		}
		holds, values := describe(i, field.Transform.ResultType(p.column.Type))
		var others Match
		switch tr := field.Transform.(type) {
		case iceberg.IdentityTransform:
			others = p.within(values)
		case iceberg.BucketTransform:
			others = p.inBuckets(tr, values)
		case iceberg.TruncateTransform:
			others = p.within(p.untruncate(tr, values))
		case iceberg.TimeTransform:
			others = p.within(p.periods(tr, values))
		default:
			continue // Void makes null of everything, and an unknown transform might.
		}
		if m := p.over(holds, others); m != Some {
			return m
		}
	}
	return Some
}

// inBuckets decides the predicate for the values whose buckets lie in s. Buckets tell something only about single
// values: if none of the predicate's points falls in one of these buckets, no row equals a point.
func (p *predicate) inBuckets(tr iceberg.BucketTransform, s span) Match {
	if !p.points || s.lower == nil || s.upper == nil || schema.AsLong(s.lower) > schema.AsLong(s.upper) {
		return p.within(span{})
	}
	cached, ok := p.buckets.Load(tr.NumBuckets)
	if !ok {
		apply, err := schema.Transformer(tr, p.column.Type)
		if err != nil {
			return Some
		}
		var buckets []int64
		for i := 0; i < len(p.cuts); i += 2 {
			buckets = append(buckets, schema.AsLong(apply(nil, p.cuts[i].value)))
		}
		slices.Sort(buckets)
		cached, _ = p.buckets.LoadOrStore(tr.NumBuckets, buckets)
	}
	buckets := cached.([]int64)
	if i, _ := slices.BinarySearch(buckets, schema.AsLong(s.lower)); i < len(buckets) && buckets[i] <= schema.AsLong(s.upper) {
		return Some
	}
	return matchIf(p.lowest)
}

// untruncate returns the values that truncate to something in s.
func (p *predicate) untruncate(tr iceberg.TruncateTransform, s span) span {
	width := int64(tr.Width)
	// Beyond this width Java's remainder overflows, for ints anywhere in their range.
	if width < 1 || width > 1<<30 || s.lower == nil || s.upper == nil {
		return span{}
	}
	switch p.kind {
	case schema.Int, schema.Long:
		return untruncateInteger(schema.AsLong(s.lower), schema.AsLong(s.upper), width)
	case schema.Decimal:
		s.upper = schema.DecimalValue(nil, schema.AsDecimal(s.upper).Add(decimal128.FromI64(width-1)))
	case schema.String, schema.Binary:
		length := len(s.upper)
		if p.kind == schema.String {
			length = utf8.RuneCount(s.upper)
		}
		if length >= tr.Width {
			s.upper, s.upperOpen = schema.AfterPrefix(schema.TruncateLower(p.column.Type, s.upper, tr.Width)), true
		}
	default:
		return span{}
	}
	return s
}

func untruncateInteger(lower, upper, width int64) span {
	// The least values of a type wrap round to a partition near its top. A long may once have been an int.
	for _, least := range [...]int64{math.MinInt32, math.MinInt64} {
		if rest := (least%width + width) % width; rest != 0 {
			if wrapped := ^least - (rest - 1); lower <= wrapped && wrapped <= upper {
				lower = min(lower, least)
			}
		}
	}
	return span{lower: schema.LongValue(nil, lower), upper: schema.LongValue(nil, min(upper, math.MaxInt64-width+1)+width-1)}
}

// The hour of a timestamp that is very far from 1970 overflows an int, and wraps round. It then lands at least
// wrappedHours away from 0, so partitions that far out prove nothing about their rows.
const wrappedHours = 1<<32 - math.MaxInt64/3_600_000_000 - 2

// periods returns the dates or timestamps that lie in the years, months, days or hours of s.
func (p *predicate) periods(tr iceberg.Transform, s span) span {
	if s.lower == nil || s.upper == nil || !tr.CanTransform(p.column.Type) {
		return span{}
	}
	first, last := schema.AsLong(s.lower), schema.AsLong(s.upper)
	if _, daily := tr.(iceberg.DayTransform); daily && p.kind == schema.Date {
		return s
	}
	if _, hourly := tr.(iceberg.HourTransform); first > last || (hourly && (first <= -wrappedHours || last >= wrappedHours)) {
		return span{}
	}
	// Before 1970, old Java writers put a value one period too late, and current ones put the last microsecond of a
	// period's first second one period too early.
	if first <= 0 {
		first--
	}
	start, end := schema.PeriodStart(tr, first), schema.PeriodStart(tr, last+1)
	if p.kind == schema.Date {
		return span{lower: schema.LongValue(nil, start/86400), upper: schema.LongValue(nil, end/86400-1)}
	}
	if last < -1 {
		end++
	}
	s = span{}
	if limit := math.MaxInt64 / p.kind.PerSecond(); -limit < start && end < limit && start < limit && -limit < end {
		s.lower, s.upper = schema.LongValue(nil, start*p.kind.PerSecond()), schema.LongValue(nil, end*p.kind.PerSecond()-1)
	}
	return s
}
