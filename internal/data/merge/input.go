package merge

import (
	"context"
	"io"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
)

// input is a file whose footer has been read, or a run whose directory has.
type input struct {
	name  string
	pages column.Source
	// rows counts those that are not deleted, and bytes is what they should take in the output.
	rows  int64
	bytes float64
	// cost is the memory that the input takes while it is open. To read it takes pageCost more.
	cost, pageCost int64
	// origin is nil unless the rows are followed.
	origin *rowmap.Rows

	// file and projection are set for a file. data is all of it, unless it is streamed.
	file       *File
	projection *read.Projection
	data       *io.SectionReader
	// body is nil if the file came whole with the first GET.
	body *body
	// small is set if cost has room for all the pages at once.
	small bool
	// hasFullPages is set if the file's pages are likely to be large enough to be copied. copyable is then the part of
	// bytes whose type, codec and encodings allow copying.
	hasFullPages bool
	copyable     float64
	// ours is set if Nilas wrote the file, and so checked its order.
	ours bool
	// free, if set, gives back the disk space of a run once it has been merged.
	free func()
}

func (in *input) streamed() bool { return in.file != nil && in.data == nil }

// opener opens an input.
type opener func(context.Context) (*input, error)

func opened(inputs []*input) (openers []opener) {
	for _, in := range inputs {
		openers = append(openers, func(context.Context) (*input, error) { return in, nil })
	}
	return openers
}

// runOverhead is the memory that a run takes in a merge beside its pages: a goroutine and its directory.
func (m *Merger) runOverhead() int64 { return 12<<10 + 128*int64(len(m.layout.Leaves)) }

func (m *Merger) openRun(run sort.Run) (*input, error) {
	open, err := run.Open(m.layout.Leaves)
	if err != nil {
		return nil, err
	}
	return &input{
		name: "a spilled run", pages: open.Pages, rows: run.Rows, bytes: run.Bytes, origin: run.Origin,
		cost: m.runOverhead(), pageCost: run.Cost,
	}, nil
}
