package compact

import (
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/write"
)

// foreignRewrites tells which files come from another engine's rewrite. Such files may be arranged in a way that the table's
// sort order does not describe, as along a z-curve, and sorting them again would undo that work.
// It holds, for each snapshot of the table, whether that is such a rewrite.
type foreignRewrites map[int64]bool

func (r foreignRewrites) add(s *metadata.Snapshot) {
	r[s.SnapshotID] = s.Summary.Operation == metadata.OpReplace && s.Summary.Get("engine-name") != "nilas"
}

// wrote reports whether another engine's rewrite added a file. After the snapshot has expired, the entry still shows
// a rewrite if it kept the sequence number of its inputs, as Spark's and Flink's do by default.
func (r foreignRewrites) wrote(e *manifest.Entry) bool {
	if foreign, known := r[e.SnapshotID]; known {
		return foreign
	}
	namedByNilas := write.RunOf(e.File.Path) != e.File.Path
	return e.SequenceNumber < e.FileSequenceNumber && !namedByNilas
}
