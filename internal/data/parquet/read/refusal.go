package read

import (
	"context"
	"errors"
	"io"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// meterError means that a reader would have held total bytes, and has less. Reading fewer columns at once may help.
type meterError struct {
	error
	total, has int64
}

func (e meterError) Unwrap() error { return e.error }

// advise completes an error of reading. A refusal for want of memory knows only the row at which it arose, so it is
// made to advise a budget for the largest row that the file can have.
func (p *projection) advise(ctx context.Context, err error) error {
	refused, ok := errors.AsType[meterError](err)
	if !ok {
		return p.file.explain(err)
	}
	var row int64
	for _, l := range p.leaves {
		for _, n := range l.nodes() {
			row += p.file.largestValue(ctx, n)
		}
	}
	return p.file.budget.RowTooLarge("reading "+p.file.in.Path, row, refused.total, refused.has)
}

// largestValue estimates the most bytes that a row has in a column: its largest page, or its mean if all pages are of
// the usual size. It reads the page headers of the chunks that could hold a larger page than it has found.
func (f *File) largestValue(ctx context.Context, n *node) (largest int64) {
	const usualPages = 2 << 20
	if n.stored.Width > 0 && n.stored.MaxRep == 0 {
		return int64(n.stored.Width)
	}
	for _, g := range f.groups {
		c := &g.chunks[n.position]
		// A list may decode to far more than it takes in a page.
		largest = max(largest, max(c.UncompressedSize, c.Values*int64(n.stored.Width))/g.rows.len())
		source := &ranges{ctx: ctx, in: &f.in, windows: windowsOf([]span{g.bytes(n.position)})}
		from := source.buffered()
		for left := source.size(); left > 0 && c.UncompressedSize > max(largest, usualPages); {
			h, length, err := format.ReadPageHeader(from, left)
			if h.UncompressedSize > usualPages {
				largest = max(largest, int64(h.UncompressedSize))
			}
			if left -= length + int64(h.CompressedSize); err == nil && left > 0 {
				_, err = io.CopyN(io.Discard, from, int64(h.CompressedSize))
			}
			if err != nil {
				break // Reading the file with more memory will report this.
			}
		}
		source.close()
	}
	return largest
}
