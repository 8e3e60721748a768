package verify

import (
	"cmp"
	"context"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
)

// readSize is how much of a file an entry stands for.
func readSize(f *schema.DataFile) int64 {
	if manifest.IsVector(f) {
		return f.ContentSize
	}
	return f.Size
}

// checker is the second reading of the manifests, in which the chosen files are checked side by side.
type checker struct {
	*run
	*choice
	layout  *layout
	puffins puffins
	group   *errs.Group
	// share is what one file may take at first. One that needs more waits for the whole budget.
	share int64
}

func (r *run) checkFiles(ctx context.Context, chosen *choice) error {
	l, err := newLayout(r.Table)
	if err != nil {
		return err
	}
	workers := 16 // Footers wait for storage, and rows for cores.
	if r.Deep {
		// A file that finds its share too small is read again, so a share has room for the pages of a usual one.
		const leastShare = 16 << 20
		workers = int(max(min(2*int64(r.Budget.Threads()), r.Budget.Limit()/leastShare), 1))
	}
	c := &checker{run: r, choice: chosen, layout: l, share: r.Budget.Limit() / int64(workers)}
	c.group, ctx = errs.NewGroup(ctx)
	c.group.SetLimit(workers)
	var wanted []int
	for it := c.entries.Iterator(); it.HasNext(); it.AdvanceIfNeeded(place(wanted[len(wanted)-1]+1, 0)) {
		wanted = append(wanted, int(it.PeekNext()>>32))
	}
	for len(wanted) > 0 && err == nil {
		wanted, err = c.dispatch(ctx, wanted)
	}
	return cmp.Or(c.group.Wait(), err)
}

// dispatch starts on the chosen files of some manifests. If one has become unreadable, it returns those after it.
func (c *checker) dispatch(ctx context.Context, wanted []int) ([]int, error) {
	manifests := make([]manifest.File, len(wanted))
	for i, index := range wanted {
		manifests[i] = c.manifests[index]
	}
	var nth int64
	for e, err := range c.tree.Live(ctx, manifests...) {
		if nth == c.manifests[wanted[0]].LiveFiles() && len(wanted) > 1 {
			wanted, nth = wanted[1:], 0
		}
		at, current := place(wanted[0], nth), wanted[0] < c.current
		nth++
		switch {
		case err != nil:
			return wanted[1:], c.note(c.manifests[wanted[0]].Path, current, err)
		case c.doubled.Contains(at):
			_ = c.note(e.File.Path, true, errs.Invalid("%s is in the current snapshot twice", e.File.Path))
		case c.entries.Contains(at):
			c.group.Go(func() error { return c.note(e.File.Path, current, c.checkFile(ctx, &e.File, current)) })
		}
	}
	return nil, nil
}

func (c *checker) checkFile(ctx context.Context, f *schema.DataFile, current bool) error {
	err := c.Budget.Try(ctx, c.share, func(b *budget.Budget) error { return c.checkWithin(ctx, f, current, b) })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result.Files, c.result.Rows, c.result.Bytes = c.result.Files+1, c.result.Rows+f.Rows, c.result.Bytes+readSize(f)
	c.Progress("checking", c.result.Bytes, c.bytes)
	return err
}

func (c *checker) checkWithin(ctx context.Context, f *schema.DataFile, current bool, b *budget.Budget) error {
	switch {
	case len(f.KeyMetadata) > 0:
		return cmp.Or(c.checkSize(ctx, f.Path, f.Size), errs.Unsupported("%s is encrypted, so only its size was checked", f.Path))
	case manifest.IsVector(f):
		return c.checkVector(ctx, f, b)
	case f.Format == iceberg.ParquetFile:
		return c.checkParquet(ctx, f, current, b)
	}
	return cmp.Or(c.checkSize(ctx, f.Path, f.Size), errs.Unsupported("%s is in %s format, so only its size was checked", f.Path, f.Format))
}
