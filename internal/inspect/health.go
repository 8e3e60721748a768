// Package inspect describes a table from its metadata: its health, its parts, and a page with pictures. It changes
// nothing and reads no data file. Its advice comes from the jobs' own planners, so it suggests no work that they would
// not do.
//
// The root package exports each result under a type of its own, which describes the fields.
package inspect

import (
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
)

// Health is the state of a table's current snapshot, and what would improve it.
type Health struct {
	Table, Location     string
	FormatVersion       int
	SnapshotID          *int64
	PartitionBy, SortBy string

	Rows, DataFiles, DataBytes                                           int64
	Partitions                                                           int
	SmallFiles, TargetFileSize, MinFileSize, MedianFileSize, MaxFileSize int64
	OverlapDepth                                                         int

	ClusterBy        string
	UnclusteredFiles int64
	LookupFiles      map[string]int

	DeleteFiles, DeletedRows int64
	DeletedShare             float64
	EqualityDeletes          int64
	DeadDeleteFiles          int64

	Manifests      int
	ManifestBytes  int64
	Snapshots      int
	OldestSnapshot time.Time

	FilesToCompact, DeleteFilesToCompact, ManifestsToMerge, SnapshotsToExpire int

	UnfinishedBackfills int
	AwaitedBranches     []string

	Streams  []Stream
	Findings []Finding

	pictures pictures
}

// Stream is how far a stream has been loaded.
type Stream struct {
	OffsetColumn string
	OffsetBy     []string
	Offsets      map[string]int64
}

// Finding is something about a table that is worth an operator's attention.
type Finding struct {
	Topic, Text, Command string

	due bool
}

// Options adjust the advice.
type Options struct {
	// Budget is for the inspection, and as large as the one that a compaction would have.
	Budget *budget.Budget
	// Tiered advises only the compaction that maintain would do.
	Tiered bool
}

// Inspect reads a table's manifests and no data file. The size of the result does not depend on the number of files.
func Inspect(ctx context.Context, t *catalog.Table, o Options) (*Health, error) {
	m := t.Metadata
	h := &Health{
		Table: t.Name, Location: m.Location(), FormatVersion: m.Version(), Snapshots: m.SnapshotCount(),
		PartitionBy: schema.FormatPartitionBy(t.Spec(), t.Schema()), SortBy: schema.FormatSortBy(t.Order(), t.Schema()),
		Streams: []Stream{}, Findings: []Finding{},
	}
	if s := m.CurrentSnapshot(); s != nil {
		h.SnapshotID = new(s.SnapshotID)
	}
	for s := range m.AllSnapshots {
		if at := timeOf(s); h.OldestSnapshot.IsZero() || at.Before(h.OldestSnapshot) {
			h.OldestSnapshot = at
		}
	}
	var notable notables
	c, err := takeCensus(ctx, t, o.Budget, func(p *partition) {
		h.add(p)
		notable.add(t, p)
	})
	if err != nil {
		return nil, err
	}
	h.count(c)
	h.pictures = draw(t, &c.sizes, &notable)
	if err := h.advise(ctx, t, c.manifests, o); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Health) add(p *partition) {
	h.Partitions, h.Rows, h.DataFiles, h.DataBytes = h.Partitions+1, h.Rows+p.Rows, h.DataFiles+p.DataFiles, h.DataBytes+p.DataBytes
	h.SmallFiles, h.DeleteFiles = h.SmallFiles+p.SmallFiles, h.DeleteFiles+p.DeleteFiles
	h.OverlapDepth = max(h.OverlapDepth, p.OverlapDepth)
}

func (h *Health) count(c *census) {
	h.TargetFileSize, h.MinFileSize, h.MedianFileSize, h.MaxFileSize = c.sizes.target, c.sizes.least, c.sizes.median, c.sizes.most
	h.DeletedRows, h.EqualityDeletes = min(c.applied.positions+c.applied.equalities, h.Rows), c.applied.equalities
	h.DeleteFiles, h.DeadDeleteFiles = c.applied.files, h.DeleteFiles-c.applied.files
	h.DeletedShare = float64(h.DeletedRows) / float64(max(h.Rows, 1))
	h.ClusterBy, h.UnclusteredFiles, h.LookupFiles = c.clustering.columns, c.clustering.unclustered, c.clustering.lookups
	h.Manifests, h.ManifestBytes = len(c.manifests), totalLength(c.manifests)
}

func totalLength(manifests []manifest.File) (bytes int64) {
	for _, m := range manifests {
		bytes += max(m.Length, 0)
	}
	return bytes
}
