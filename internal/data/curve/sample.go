package curve

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/schema"
)

// Sample has the values of some rows, which are drawn evenly from all. The same rows always give the same sample.
type Sample struct {
	layout    *column.Layout
	positions []int
	// rows has the numbers of the rows in order, and values each column's bare values in them.
	rows   []int64
	values [][][]byte
	marks  int
}

// NewSample prepares a sample of the leaves at up to eight positions of a layout. rows is the number of rows to draw
// from. The sample keeps within memory, and the curve that it makes takes an eighth of that.
func NewSample(layout *column.Layout, positions []int, rows, memory int64) *Sample {
	const least, most, mostMarks, perValue = 64, 32 << 10, 4 << 10, 48
	var perRow int64
	for _, position := range positions {
		width := layout.Leaves[position].Width
		if width == 0 || width > schema.ClusterWidth {
			width = schema.ClusterWidth
		}
		perRow += perValue + int64(width)
	}
	fit := max(memory/perRow, least)
	s := &Sample{layout: layout, positions: positions, rows: make([]int64, min(rows, fit, most)), marks: int(min(fit/8, mostMarks))}
	// One row is drawn from each stretch. Every nth row would miss values that repeat at that interval.
	random, n := rand.New(rand.NewPCG(uint64(rows), 0)), int64(len(s.rows))
	for i := range n {
		from, to := rows*i/n, rows*(i+1)/n
		s.rows[i] = from + random.Int64N(to-from)
	}
	for range positions {
		s.values = append(s.values, make([][]byte, n))
	}
	return s
}

// Add reads the sampled rows from a source whose rows have the numbers from first up to, but not including, end.
// Different ranges may be added concurrently.
func (s *Sample) Add(ctx context.Context, from column.Source, first, end int64, m *column.Meter) error {
	start, _ := slices.BinarySearch(s.rows, first)
	stop, _ := slices.BinarySearch(s.rows, end)
	for k := 0; k < len(s.positions) && start < stop; k++ {
		i, row, leaf := start, first, s.layout.Leaves[s.positions[k]]
		for p, err := range from(ctx, s.positions[k:k+1], m) {
			if err != nil {
				return err
			}
			c, pageEnd := leaf.Cursor(p), row+int64(p.Rows)
			for ; i < stop && s.rows[i] < pageEnd; i++ {
				c.Take(int(s.rows[i] - row))
				if v := c.Value(); v != nil {
					s.values[k][i] = append([]byte{}, v[:min(len(v), schema.ClusterWidth)]...)
				}
				row = s.rows[i] + 1
			}
			if p.Release(); i == stop {
				break
			}
			row = pageEnd
		}
	}
	return nil
}

// Curve returns the curve through the rows, once all have been added. It uses the sample up.
func (s *Sample) Curve() *Curve {
	h := newHilbert(uint(len(s.positions)))
	c := &Curve{hilbert: h}
	for k, position := range s.positions {
		coordinate := func(from, to int) uint64 {
			middle := uint64(from+to) << h.levels / uint64(2*max(len(s.rows), 1))
			return h.spread(min(middle, 1<<h.levels-1), uint(k))
		}
		c.axes = append(c.axes, newAxis(s.layout.Leaves[position], position, s.values[k], s.marks, coordinate))
	}
	s.values = nil
	return c
}
