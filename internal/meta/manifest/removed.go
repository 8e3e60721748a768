package manifest

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// A Deleted entry stays in the table for as long as its manifest has a live one, which may be long after the snapshots
// that had its file have expired. Bounds are values of rows, so Nilas writes such an entry without them. It keeps the
// path, the partition and the counts, by which other engines validate their commits and find the files to delete.

// HasBounds reports whether an entry has a lower or an upper bound of any column.
func HasBounds(f *schema.DataFile) bool {
	return slices.ContainsFunc(f.Columns, func(c schema.ColumnStats) bool { return c.Lower != nil || c.Upper != nil })
}

// RestoreBounds gives the entries of data files that a snapshot has removed their bounds back, from the parent
// snapshot's manifests. If the parent has expired, the entries stay as they are.
func (t *Tree) RestoreBounds(ctx context.Context, s *metadata.Snapshot, removed []Entry) error {
	if len(removed) == 0 || s.ParentSnapshotID == nil {
		return nil
	}
	err := t.restoreBounds(ctx, t.metadata.SnapshotByID(*s.ParentSnapshotID), s, removed)
	if errors.Is(err, ErrMissing) {
		return nil
	}
	return err
}

func (t *Tree) restoreBounds(ctx context.Context, parent, s *metadata.Snapshot, removed []Entry) error {
	before, err := t.List(ctx, parent)
	if err != nil {
		return err
	}
	after, err := t.List(ctx, s)
	if err != nil {
		return err
	}
	kept, positions := map[string]bool{}, map[string]int{}
	for _, m := range after {
		kept[m.Path] = true
	}
	for i := range removed {
		positions[removed[i].File.Path] = i
	}
	replaced := slices.DeleteFunc(slices.Clone(before), func(m File) bool {
		return kept[m.Path] || m.Content != iceberg.ManifestContentData
	})
	for e, err := range t.Live(ctx, replaced...) {
		if err != nil {
			return err
		}
		if i, ok := positions[e.File.Path]; ok {
			removed[i].File.Columns = e.File.Columns
		}
	}
	return nil
}

// ShowsRemovedValues reports whether a manifest has Deleted entries whose partitions hold the values of rows, or the
// beginnings of those.
func (t *Tree) ShowsRemovedValues(m File) bool {
	spec, err := t.Spec(m.SpecID)
	if err != nil || m.Files[Deleted] == 0 {
		return false
	}
	for _, f := range spec.Fields() {
		if ShowsValues(f) {
			return true
		}
	}
	return false
}

// ShowsValues reports whether the values of a partition field are those of a column, or the beginnings of those.
func ShowsValues(f iceberg.PartitionField) bool {
	switch f.Transform.(type) {
	case iceberg.IdentityTransform, iceberg.TruncateTransform:
		return true
	}
	return false
}

// WithoutRemoved writes the live entries of a manifest as a new one. There is none if it has no such entry.
func (o Output) WithoutRemoved(ctx context.Context, m File) ([]File, error) {
	if m.LiveFiles() == 0 {
		return nil, nil
	}
	return o.Write(ctx, m.SpecID, m.Content, math.MaxInt64, o.stream(ctx, []File{m}, o.carry))
}
