package manifest

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/binpack"
	"github.com/nilas-io/nilas/internal/errs"
)

// Merger keeps the number of manifests down by merging small ones as commits go by.
type Merger struct {
	TargetSize int64
	// MinCount is how many manifests must gather at the newest end before they are merged.
	MinCount int

	merged map[string][]File // Later attempts reuse these, by the keys of the merged manifests.
}

// Merge takes manifests of one content, newest first, and returns them with each group of Plan merged into one.
// Those of a spec that cannot be written stay as they are.
func (m *Merger) Merge(ctx context.Context, o Output, files []File) ([]File, error) {
	groups := m.Plan(files)
	keys := make([]string, len(groups))
	work, ctx := errs.NewGroup(ctx)
	work.SetLimit(writers)
	for i, group := range groups {
		if len(group) == 1 || !o.CanWrite(group[0].SpecID) {
			continue
		}
		var key strings.Builder
		for _, f := range group {
			key.WriteString(f.Key() + "\x00")
		}
		keys[i] = key.String()
		if groups[i] = m.merged[keys[i]]; groups[i] == nil {
			work.Go(func() (err error) {
				groups[i], err = o.Write(ctx, group[0].SpecID, group[0].Content, math.MaxInt64, o.stream(ctx, group, o.carry))
				return err
			})
		}
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}
	for i, key := range keys {
		if key != "" {
			if m.merged == nil {
				m.merged = map[string][]File{}
			}
			m.merged[key] = groups[i]
		}
	}
	return slices.Concat(groups...), nil
}

// Plan returns a group of inputs for each manifest of the result. Specs never mix, and newer specs come first. Each
// spec's manifests are packed starting with the oldest, so only the newest bin is not full. That bin is left unmerged
// until it has MinCount manifests.
func (m *Merger) Plan(files []File) [][]File {
	bySpec := map[int][]File{}
	for _, f := range files {
		bySpec[f.SpecID] = append(bySpec[f.SpecID], f)
	}
	var groups [][]File
	for _, specID := range slices.Backward(slices.Sorted(maps.Keys(bySpec))) {
		for _, bin := range binpack.PackFromEnd(bySpec[specID], m.TargetSize, func(f File) int64 { return f.Length }) {
			if bin[0].Path == files[0].Path && len(bin) < m.MinCount {
				groups = slices.AppendSeq(groups, slices.Chunk(bin, 1))
			} else {
				groups = append(groups, bin)
			}
		}
	}
	return groups
}

// carry prepares an entry for a manifest of this snapshot, and reports whether it belongs there. An entry that this
// snapshot adds or deletes keeps its status. An earlier live entry becomes Existing and keeps its sequence numbers. An
// earlier deleted entry is left out.
func (o Output) carry(e *Entry) bool {
	switch {
	case e.SnapshotID == o.SnapshotID:
	case e.Status == Deleted:
		return false
	default:
		e.Status = Existing
	}
	return true
}
