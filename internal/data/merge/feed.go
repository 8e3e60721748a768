package merge

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet"
)

var errDrained = errors.New("an input has fewer rows than were expected")

// feed reads an input's columns one after another, a page ahead of the kernel. The pages that it hands
// over hold only live rows, with their lineage resolved.
type feed struct {
	input  *input
	layout *parquet.Layout
	budget *budget.Budget
	pages  chan grantedPage
	// current is the page that the kernel is using.
	current grantedPage
}

type grantedPage struct {
	*parquet.Page
	held int64
}

func (f *feed) release(p grantedPage) {
	p.Release()
	f.budget.Release(p.held)
}

// next returns the next page, which ends the life of the one before.
func (f *feed) next(ctx context.Context) (*parquet.Page, error) {
	f.release(f.current)
	f.current = grantedPage{}
	select {
	case p, ok := <-f.pages:
		if !ok {
			return nil, errDrained
		}
		f.current = p
		return p.Page, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// run sends the pages of the leaves in schedule.
func (f *feed) run(ctx context.Context, schedule []int) error {
	chunks := f.input.open(ctx)
	defer chunks.close()
	for _, column := range schedule {
		leaf, position := f.layout.Leaves[column], int64(0)
		send := func(p grantedPage) error {
			first := position
			position += int64(p.Rows)
			return f.send(ctx, leaf, p, first)
		}
		for group := range f.input.footer.Groups {
			if err := f.readChunk(chunks, group, column, send); err != nil {
				return f.input.fail(fmt.Errorf("column %q: %w", leaf.Name, err))
			}
		}
	}
	close(f.pages)
	return nil
}

func (f *feed) readChunk(chunks chunkSource, group, column int, send func(grantedPage) error) error {
	g, leaf, stored := &f.input.footer.Groups[group], f.layout.Leaves[column], f.input.columns[column]
	if stored == parquet.Absent || g.Rows == 0 {
		const pageRows = 8 << 10
		for left := g.Rows; left > 0; left -= pageRows {
			if err := send(grantedPage{Page: leaf.NullPage(int(min(left, pageRows)))}); err != nil {
				return err
			}
		}
		return nil
	}
	r, err := chunks.chunk(group, stored)
	if err != nil {
		return err
	}
	pages := parquet.NewChunkReader(r, leaf, &g.Chunks[stored], g.Rows, f.budget)
	defer pages.Close()
	for {
		p, held, err := pages.Next()
		if p == nil {
			return err
		}
		if err := send(grantedPage{p, held}); err != nil {
			return err
		}
	}
}

// send hands over a page whose first row is at a position in the file.
func (f *feed) send(ctx context.Context, leaf *parquet.Leaf, p grantedPage, first int64) error {
	if lineage := f.input.lineage; lineage != nil {
		switch leaf.ID {
		case iceberg.RowIDFieldID:
			p.Page = leaf.FillNulls(p.Page, lineage.FirstRowID+first, 1)
		case iceberg.LastUpdatedSequenceNumberFieldID:
			p.Page = leaf.FillNulls(p.Page, lineage.SequenceNumber, 0)
		}
	}
	if f.input.deleted != nil {
		deleted := f.input.deleted.Iterator()
		deleted.AdvanceIfNeeded(uint64(first))
		if deleted.HasNext() && deleted.PeekNext() < uint64(first)+uint64(p.Rows) {
			leaf.Drop(p.Page, func(row int) bool {
				drop := deleted.HasNext() && deleted.PeekNext() == uint64(first)+uint64(row)
				if drop {
					deleted.Next()
				}
				return drop
			})
		}
	}
	if p.Rows == 0 {
		f.release(p)
		return nil
	}
	select {
	case f.pages <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
