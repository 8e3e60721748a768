package records

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	pq "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/nilas-io/nilas/internal/schema"
)

// newStats knows only the number of values. Parquet does not count NaNs.
func newStats(id int, rows int64) schema.ColumnStats {
	return schema.ColumnStats{ID: id, Size: schema.Unknown, Values: rows, Nulls: schema.Unknown, NaNs: schema.Unknown}
}

func (f *File) chunkStats(g rowGroup, c *column) schema.ColumnStats {
	stats := newStats(c.id, g.rows.len())
	raw := f.footer.RowGroups[g.index].Columns[c.node.column].MetaData.Statistics
	if raw == nil {
		return stats
	}
	if raw.IsSetNullCount() && raw.GetNullCount() >= 0 {
		stats.Nulls = raw.GetNullCount()
	}
	switch physical := c.node.descriptor.PhysicalType(); {
	case raw.IsSetMinValue() && raw.IsSetMaxValue() && f.typeOrdered(c):
		f.setBounds(&stats, c, raw.MinValue, raw.MaxValue)
	case physical == parquet.Types.ByteArray, physical == parquet.Types.FixedLenByteArray:
		// The older pair of fields compared bytes as signed numbers.
	case raw.IsSetMin() && raw.IsSetMax() && c.node.descriptor.SortOrder() == pq.SortSIGNED:
		f.setBounds(&stats, c, raw.Min, raw.Max)
	}
	return stats
}

// pageStats decodes a column index. It returns nil if the index cannot be relied on.
func (f *File) pageStats(c *column, data []byte, pages []span) ([]schema.ColumnStats, error) {
	if !f.typeOrdered(c) {
		return nil, nil
	}
	// Read as bytes, the bounds stay as they are stored, whatever their length.
	asBytes := pq.NewColumn(pq.NewByteArrayNode("", parquet.Repetitions.Optional, noID), 1, 0)
	index := metadata.NewColumnIndex(asBytes, data, nil, nil)
	if len(index.GetNullPages()) != len(pages) {
		return nil, errIndex
	}
	all := make([]schema.ColumnStats, len(pages))
	for i, allNull := range index.GetNullPages() {
		stats := newStats(c.id, pages[i].len())
		if index.IsSetNullCounts() && index.GetNullCounts()[i] >= 0 {
			stats.Nulls = index.GetNullCounts()[i]
		}
		// Some writers mark a page without bounds, such as one of NaNs, as a page of nulls. Only the count is believed.
		if !allNull {
			f.setBounds(&stats, c, index.GetMinValues()[i], index.GetMaxValues()[i])
		}
		all[i] = stats
	}
	return all, nil
}

// typeOrdered tells whether the writer says that a column's bounds follow the order of its type.
func (f *File) typeOrdered(c *column) bool {
	orders := f.footer.ColumnOrders
	return c.node.column < len(orders) && orders[c.node.column].IsSetTYPE_ORDER()
}

// setBounds converts bounds to the wanted type, unless they are of a sort that some writer gets wrong.
func (f *File) setBounds(stats *schema.ColumnStats, c *column, plainLower, plainUpper []byte) {
	d := c.node.descriptor
	encoded := metadata.EncodedStatistics{HasMin: true, Min: plainLower, HasMax: true, Max: plainUpper}
	if d.SortOrder() == pq.SortUNKNOWN || !f.writer.HasCorrectStatistics(d.PhysicalType(), d.LogicalType(), encoded, d.SortOrder()) {
		return
	}
	lower, upper := c.bound(plainLower), c.bound(plainUpper)
	if lower == nil || upper == nil || schema.IsNaN(c.want, lower) || schema.IsNaN(c.want, upper) {
		return
	}
	if schema.KindOf(c.want).Floating() {
		// Writers do not tell the two zeros apart.
		if schema.AsDouble(lower) == 0 {
			lower = schema.FloatValue(nil, float32(math.Copysign(0, -1)))
		}
		if schema.AsDouble(upper) == 0 {
			upper = schema.FloatValue(nil, 0)
		}
		lower, upper = schema.Widen(c.want, lower), schema.Widen(c.want, upper)
	}
	// Decimals of both signs that were compared as unsigned bytes end up the wrong way round.
	if schema.Compare(c.want)(lower, upper) <= 0 {
		stats.Lower, stats.Upper = lower, upper
	}
}

func (c *column) bound(plain []byte) schema.Value {
	data, ok := c.values.bound(plain)
	if !ok {
		return nil
	}
	one := array.NewData(c.arrowType, 1, append([]*memory.Buffer{nil}, data...), nil, 0, 0)
	return schema.ValueAt(nil, array.MakeFromData(one), 0)
}
