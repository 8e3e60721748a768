package export

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// series names the files of one partition. Names sort by the time of their export, and then in the order of their rows.
type series struct {
	*target
	id uuid.UUID
}

func (t *target) newSeries() series { return series{t, uuid.Must(uuid.NewV7())} }

func (s series) name(position int) string {
	return fmt.Sprintf("part-%s-%05d.%s", s.id, position, s.Format)
}

// staged is where a file waits. The ending keeps it from the globs of readers that enter hidden directories.
func (t *target) staged(name string) string { return t.staging + name + ".tmp" }

// file is a complete file in the staging directory.
type file struct {
	name       string
	rows, size int64
}

// put stages the file that fill writes.
func (s series) put(ctx context.Context, position int, fill func(io.Writer) (schema.DataFile, error)) (file, error) {
	var written schema.DataFile
	name := s.name(position)
	err := store.Write(local.Staging(ctx), s.store, s.staged(name), func(w store.Writer) (err error) {
		written, err = fill(w)
		return err
	})
	return file{name, written.Rows, written.Size}, err
}

// keep makes staged files part of the export. Those that are never kept are discarded with the staging directory.
func (t *target) keep(p schema.Partition, files ...file) error {
	dir, err := t.dirOf(p)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkInside(dir); err != nil {
		return err
	}
	for _, f := range files {
		t.result.Files, t.result.Rows, t.result.Bytes = t.result.Files+1, t.result.Rows+f.rows, t.result.Bytes+f.size
		if err := t.journal.Add(entry{dir, newFile, f.name, f.size}.encode()); err != nil {
			return err
		}
	}
	return nil
}

// writeEmpty stages a file without rows, which still tells readers the columns.
func (t *target) writeEmpty(ctx context.Context) error {
	b := t.Budget.Rest()
	defer b.Close()
	var text bytes.Buffer
	if _, err := sink.Copy(ctx, &text, sink.Config{Format: t.Format, Schema: t.written, Budget: b}, seq.Of[arrow.RecordBatch]()); err != nil {
		return err
	}
	f, err := t.newSeries().put(ctx, 0, func(w io.Writer) (schema.DataFile, error) {
		size, err := text.WriteTo(w)
		return schema.DataFile{Size: size}, err
	})
	if err != nil {
		return err
	}
	return t.keep(nil, f)
}
