package filter

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// Stats decides the filter for any group of rows (a row group, a page) from the statistics of its columns. Values
// counts nulls and NaNs too, and Nulls counts the rows in which an enclosing struct is null. NaN is greater than every
// number but is left out of bounds, so pass NaNs as 0 wherever that is known, for example from the whole file.
func (f *Filter) Stats(of func(id int) schema.ColumnStats) Match {
	return f.match(func(p *predicate) Match { return p.stats(of(p.column.ID)) })
}

// Constant returns the statistics of a column that has the same value, or null, in every row.
func Constant(id int, v schema.Value) schema.ColumnStats {
	if v == nil {
		return schema.ColumnStats{ID: id, Values: 1, Nulls: 1}
	}
	return schema.ColumnStats{ID: id, Values: 1, Lower: v, Upper: v}
}

// File decides the filter for a file of the given spec, from its partition and then its metrics.
func (f *Filter) File(spec iceberg.PartitionSpec, file *schema.DataFile) Match {
	if f != nil && file.Rows == 0 {
		return None
	}
	return f.match(func(p *predicate) Match {
		if m := p.partition(&spec, file.Partition); m != Some {
			return m
		}
		return p.stats(p.metrics(file))
	})
}

// metrics returns what can be trusted of a file's metrics for the predicate's column.
func (p *predicate) metrics(file *schema.DataFile) schema.ColumnStats {
	c := file.Column(p.column.ID)
	// Some writers leave the rows in which an enclosing struct is null out of both counts.
	if c.Values != file.Rows && (c.Values != schema.Unknown || len(p.column.Path) > 1) {
		c.Nulls = schema.Unknown
	}
	c.Values = file.Rows
	// Java orders uuids as signed numbers when it combines the bounds of row groups.
	if p.kind == schema.UUID && len(file.SplitOffsets) > 1 {
		c.Lower, c.Upper = nil, nil
	}
	// An equality delete is matched on its key alone, whatever its other columns hold.
	if file.Content != iceberg.EntryContentData && !slices.Contains(file.EqualityIDs, p.column.ID) {
		return new(schema.DataFile).Column(p.column.ID)
	}
	return c
}

func (p *predicate) stats(c schema.ColumnStats) Match {
	if schema.IsOpaque(p.column.Type) {
		c.Lower, c.Upper = nil, nil
	} else if p.kind == schema.Other {
		c = new(schema.DataFile).Column(p.column.ID)
	}
	special := max(c.Nulls, 0)
	if p.kind.Floating() {
		special += max(c.NaNs, 0)
	}
	holds := contents{
		nulls:  c.Nulls != 0,
		nans:   c.NaNs != 0 && (c.Values <= 0 || c.Nulls != c.Values),
		others: c.Values <= 0 || special != c.Values,
	}
	// Bounds with NaN in them show that it is there, whatever the count says.
	if t := p.column.Type; schema.IsNaN(t, c.Lower) || schema.IsNaN(t, c.Upper) {
		holds.nans = true
	}
	return p.over(holds, p.within(bounds(p.column.Type, c.Lower, c.Upper)))
}
