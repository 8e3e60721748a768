package commit

import (
	"context"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// Restate commits a snapshot that has the same files as the current one, so it never conflicts. The manifests with the
// given paths are written again without their entries for removed files. Each attempt calls summary, and adds the
// result to the snapshot's summary.
func Restate(ctx context.Context, t *catalog.Table, paths map[string]bool, summary func(*metadata.Table) iceberg.Properties) (*Result, error) {
	var r Result
	committed, snapshot, err := produce(ctx, t, func(a *attempt) (*draft, error) {
		r.Parent = a.parent
		d := &draft{operation: metadata.OpReplace, summary: baseSummary(a, manifest.Tally{}, manifest.Tally{})}
		var entries int64
		for _, m := range a.manifests {
			kept := []manifest.File{m}
			if paths[m.Path] || m.LiveFiles() == 0 {
				var err error
				if kept, err = a.WithoutRemoved(ctx, m); err != nil {
					return nil, err
				}
				entries += m.LiveFiles()
			}
			d.manifests = append(d.manifests, kept...)
		}
		d.summary["entries-processed"] = number(entries)
		maps.Copy(d.summary, summary(a.current.Metadata))
		return d, nil
	})
	r.Table, r.Snapshot = committed, snapshot
	return &r, err
}
