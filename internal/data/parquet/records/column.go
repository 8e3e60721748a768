package records

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
)

// levelStep is the most levels of a repeated column that are decoded before sizes are looked at again.
const levelStep = 8192

// column decodes one primitive column ahead of the batch being built. It is reset for each row group.
type column struct {
	node *node
	path string
	// id, want and arrowType are zero for a column that only lends its levels to a struct.
	id        int
	want      iceberg.Type
	arrowType arrow.DataType
	// width is the number of bytes that a level takes in the output, whatever its value.
	width  int
	values values

	pages  *pages
	reader file.ColumnChunkReader
	// ahead lists the rows of the row group that lie in the chosen pages and were not yet dropped.
	ahead []span
	done  bool

	// levels are queued. def and rep hold them unless the column has none of that sort.
	levels   int
	def, rep []int16
	// starts holds the index of each level that begins a row, in a repeated column.
	starts []int
	// pinned is how many queued values may point into pages before the current one.
	pinned  int
	charged int
	// paging is nil unless the chunk is audited.
	paging *paging
}

func (c *column) open(p *pages, rows []span) {
	c.values.drop(c.values.len())
	c.pages, c.ahead, c.done, c.paging = p, rows, false, nil
	c.levels, c.def, c.rep, c.starts, c.pinned, c.charged = 0, c.def[:0], c.rep[:0], c.starts[:0], 0, 0
	c.reader = file.NewColumnReader(c.node.descriptor, p, memory.DefaultAllocator, nil) //nolint:staticcheck // Nothing else decodes pages that we supply.
}

// rows is the number of whole rows queued.
func (c *column) rows() int {
	switch {
	case c.node.rep == 0:
		return c.levels
	case c.done:
		return len(c.starts)
	default:
		return max(len(c.starts)-1, 0)
	}
}

// fill queues up to rows rows, fewer if they take limit bytes, and returns how many: at least one.
func (c *column) fill(rows, limit int) (int, error) {
	for {
		have, size := c.rows(), c.levels*c.width+c.values.size(c.values.len())
		// Pages that hold mostly nulls or padding can be far larger than the values that pin them.
		full := size >= limit || len(c.pages.used) > 2 && c.pages.pinnedBytes() >= 2*limit
		switch {
		case have >= rows || have > 0 && (full || c.done):
			return min(have, rows), nil
		case c.done:
			return 0, errors.New("it has fewer rows than the footer says")
		case size > c.charged+limit:
			// Only one enormous row gets here. It is held twice: queued, and in the batch.
			if err := c.pages.loader.meter.add(2 * int64(size-c.charged)); err != nil {
				return 0, err
			}
			c.charged = size
		}
		step := rows - have
		if c.node.rep > 0 {
			step = levelStep
		}
		if err := c.decode(step); err != nil {
			return 0, err
		}
	}
}

// decode queues up to n levels of one page.
func (c *column) decode(n int) error {
	before, turns, starts := c.values.len(), c.pages.turns, len(c.starts)
	if c.pinned == 0 {
		c.pages.recycle()
	}
	if !c.reader.HasNext() {
		c.done = true
		return c.reader.Err()
	}
	if c.pages.turns != turns && c.values.size(before) > 0 {
		c.pinned = before
	}
	var def, rep []int16
	if c.node.def > 0 {
		c.def = slices.Grow(c.def, n)
		def = c.def[c.levels : c.levels+n]
	}
	if c.node.rep > 0 {
		c.rep = slices.Grow(c.rep, n)
		rep = c.rep[c.levels : c.levels+n]
	}
	levels, err := c.values.decode(c.reader, n, def, rep)
	if err != nil {
		return err
	}
	if levels == 0 || def != nil && count(def[:levels], c.node.def) != c.values.len()-before {
		return errors.New("a page has fewer values than it claims")
	}
	if def != nil {
		c.def = c.def[:c.levels+levels]
	}
	if rep != nil {
		c.rep = c.rep[:c.levels+levels]
		if c.rep[0] != 0 {
			return errors.New("it starts in the middle of a row")
		}
		for i, r := range rep[:levels] {
			if r == 0 {
				c.starts = append(c.starts, c.levels+i)
			}
		}
	}
	c.levels += levels
	if c.paging == nil {
		return nil
	} else if rep != nil {
		levels = len(c.starts) - starts
	}
	return c.paging.advance(c.pages.turns != turns, levels)
}

// count returns how many levels equal one that is positive. All fit a byte (see maxDepth), and bytes are counted faster.
func count(levels []int16, level int16) int {
	return bytes.Count(arrow.GetBytes(levels), []byte{byte(level)})
}

// extent returns the number of levels and of values in the first rows.
func (c *column) extent(rows int) (levels, values int) {
	levels = rows
	if c.node.rep > 0 {
		levels = c.levels
		if rows < len(c.starts) {
			levels = c.starts[rows]
		}
	}
	switch queued := c.values.len(); {
	case levels == c.levels:
		return levels, queued
	case queued == c.levels:
		return levels, levels
	case levels > c.levels/2:
		return levels, queued - count(c.def[levels:], c.node.def)
	default:
		return levels, count(c.def[:levels], c.node.def)
	}
}

// size is about how many bytes the first rows take in a batch.
func (c *column) size(rows int) int {
	levels, values := c.extent(rows)
	return levels*c.width + c.values.size(values)
}

// drop removes the first rows from the queue.
func (c *column) drop(rows int) {
	levels, values := c.extent(rows)
	c.values.drop(values)
	c.pinned = max(c.pinned-values, 0)
	if c.pinned == 0 {
		c.pages.recycle()
	}
	c.levels -= levels
	if c.node.def > 0 {
		c.def = shift(c.def, levels)
	}
	if c.node.rep > 0 {
		c.rep, c.starts = shift(c.rep, levels), shift(c.starts, rows)
		for i := range c.starts {
			c.starts[i] -= levels
		}
	}
	if c.ahead[0].from += int64(rows); c.ahead[0].len() == 0 {
		c.ahead = c.ahead[1:]
	}
}

// seek drops the rows before row.
func (c *column) seek(row int64, limit int) error {
	for len(c.ahead) > 0 && c.ahead[0].from < row {
		n, err := c.fill(int(min(min(row, c.ahead[0].to)-c.ahead[0].from, maxBatchRows)), limit)
		if err != nil {
			return err
		}
		c.drop(n)
	}
	return nil
}

// finish checks that the column ends with the row group.
func (c *column) finish() error {
	if c.levels == 0 && !c.done {
		if err := c.decode(1); err != nil {
			return err
		}
	}
	if c.levels > 0 {
		return errors.New("it has more rows than the footer says")
	}
	return nil
}

func (c *column) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %q: %w", c.path, err)
}
