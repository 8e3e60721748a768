package manifest

import (
	"context"
	"math"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// AsOf returns a tree that writes the manifests and the list of an existing snapshot again. It hands out no row ids
// that the snapshot did not have.
func (t *Tree) AsOf(s *metadata.Snapshot) *Tree {
	earlier := &Tree{store: t.store, metadata: t.metadata, version: min(t.version, 2)}
	if s.FirstRowID != nil {
		earlier.version, earlier.nextRowID = t.version, *s.FirstRowID
	}
	return earlier
}

// Copy writes a manifest again at another path, with each of its files as edit leaves it. Statuses, snapshot ids and
// sequence numbers stay, and row ids go on being inherited. It returns nil for a manifest without entries.
func (t *Tree) Copy(ctx context.Context, f File, to string, edit func(file *schema.DataFile, live bool) error) (*File, error) {
	f.FirstRowID = nil
	o := Output{Tree: t, SnapshotID: f.SnapshotID, NewPath: func() string { return to }}
	files, err := o.Write(ctx, f.SpecID, f.Content, math.MaxInt64, func(yield func(Entry, error) bool) {
		for e, err := range t.Entries(ctx, f) {
			if err == nil {
				err = edit(&e.File, e.Status != Deleted)
			}
			if !yield(e, err) {
				return
			}
		}
	})
	if len(files) == 0 {
		return nil, err
	}
	return &files[0], nil
}

// Replacing returns f, which is a copy of the manifest original, with the original's snapshot id, sequence numbers and
// first row id. The copy can then take the original's place in a list.
func (f File) Replacing(original File) File {
	f.SnapshotID, f.FirstRowID = original.SnapshotID, original.FirstRowID
	f.SequenceNumber, f.MinSequenceNumber = original.SequenceNumber, original.MinSequenceNumber
	return f
}
