package merge

import (
	"context"
	"io"

	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// earlyFile is a merge's first file, emitted while the merge runs so that the disk or the network works meanwhile.
// Its first row group goes out column by column, and the others while the last column is gathered. Where the second
// file starts is not known until then.
//
// The file is completed only by keep, so it can be given up if the pass fails or its rows have to be cut again.
type earlyFile struct {
	kept    chan struct{}
	cancel  context.CancelFunc
	running errs.Group
}

// emitEarly starts to output the first file. groups are all row groups of a draft, begun and not yet written.
func (m *Merger) emitEarly(ctx context.Context, groups []*write.Group, out Output) *earlyFile {
	for _, g := range groups {
		g.Watch()
	}
	e := &earlyFile{kept: make(chan struct{})}
	ctx, e.cancel = context.WithCancel(ctx)
	fill := func(w io.Writer) (schema.DataFile, error) {
		file := write.NewFileWriter(w, m.layout, m.tableFiles, true)
		if err := m.addFirstFile(ctx, file, groups); err != nil {
			return schema.DataFile{}, err
		}
		select {
		case <-e.kept:
			return file.Close()
		case <-ctx.Done():
			return schema.DataFile{}, ctx.Err()
		}
	}
	e.running.Go(func() error { return out(ctx, 0, fill) })
	return e
}

// addFirstFile adds the row groups that pack will put first.
func (m *Merger) addFirstFile(ctx context.Context, file *write.FileWriter, groups []*write.Group) error {
	var rows, bytes int64
	for i, g := range groups {
		if i > 0 {
			if err := g.Wait(ctx); err != nil || !m.limits.fits(rows+g.Rows, bytes+g.Size()) {
				return err
			}
		}
		if err := file.Follow(ctx, g); err != nil {
			return err
		}
		rows, bytes = rows+g.Rows, bytes+g.Size()
	}
	return nil
}

// keep completes the file, once the draft is finished and needs no cutting.
func (e *earlyFile) keep() error {
	close(e.kept)
	return e.running.Wait()
}

// drop gives the file up, unless it was kept. It may be called on nil.
func (e *earlyFile) drop() {
	if e != nil {
		e.cancel()
		_ = e.running.Wait() // The error does not matter: the rows are written again, or the merge has failed.
	}
}
