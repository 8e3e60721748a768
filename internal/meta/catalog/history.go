package catalog

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/rest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// History returns the table's metadata files: those in its log, then the current one.
func (t *Table) History() []string {
	var files []string
	for entry := range t.Metadata.PreviousFiles() {
		files = append(files, entry.MetadataFile)
	}
	return append(files, t.MetadataFile)
}

// Earlier yields the versions before this one, newest first and without a gap. It ends with the metadata log, or at the
// first file that has been deleted. Nessie has no such log, so there Earlier yields this version again and again, each
// time with more ancestors of its snapshot.
func (t *Table) Earlier(ctx context.Context) iter.Seq2[*metadata.Table, error] {
	if r, ok := t.backend.(*rest.Catalog); ok {
		if hidden := r.Hidden(ctx, t.version()); hidden != nil {
			return hidden
		}
	}
	return func(yield func(*metadata.Table, error) bool) {
		files, later := t.History(), t.Metadata
		for _, file := range slices.Backward(files[:len(files)-1]) {
			m, err := metadata.ReadSharing(ctx, t.Store, file, later, nil)
			if errors.Is(err, errs.ErrNotFound) || !yield(m, err) || err != nil {
				return
			}
			later = m
		}
	}
}

// OpenVersion opens another metadata file of the same table, read-only.
func (t *Table) OpenVersion(ctx context.Context, file string, b *budget.Budget) (*Table, error) {
	m, err := metadata.ReadSharing(ctx, t.Store, file, t.Metadata, b)
	if err != nil {
		return nil, err
	}
	if m.TableUUID() != t.Metadata.TableUUID() {
		return nil, errs.Invalid("%s belongs to another table than %s", file, t.Name)
	}
	return &Table{Name: t.Name, MetadataFile: file, Metadata: m, Store: t.Store}, nil
}
