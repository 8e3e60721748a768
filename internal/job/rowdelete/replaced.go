package rowdelete

import (
	"context"

	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Replaced prepares the removal of the partitions that new files are for. The caller adds those files.
func (j *Job) Replaced(ctx context.Context, files []schema.DataFile) (Removal, error) {
	at, err := j.snapshot()
	if err != nil {
		return Removal{}, err
	}
	r := Removal{Change: commit.Change{Operation: commit.ReplacePartitions}}
	manifests, err := manifest.New(at.Store, at.Metadata).List(ctx, at.Snapshot)
	if _, deletes := manifest.ByContent(manifests); err != nil || len(deletes) == 0 {
		return r, err
	}
	chosen := map[manifest.PartitionID]bool{}
	for i := range files {
		chosen[manifest.PartitionOf(&files[i])] = true
	}
	everything := at.Spec().IsUnpartitioned()
	var withDeletes []scan.Task
	for task, err := range at.Plan(ctx, nil, nil) {
		if err != nil {
			return Removal{}, err
		}
		if len(task.Deletes) > 0 && (everything || chosen[manifest.PartitionOf(&task.File)]) {
			withDeletes = append(withDeletes, slim(task))
		}
	}
	r.Hidden, err = j.countHidden(ctx, at, withDeletes)
	return r, err
}
