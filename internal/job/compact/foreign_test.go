package compact

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"

	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

func TestFilesOfAnotherEnginesRewriteAreRecognised(t *testing.T) {
	const sparkRewrite, sparkAppend, ownRewrite, expired = 1, 2, 3, 4
	known := foreignRewrites{}
	known.add(&metadata.Snapshot{SnapshotID: sparkRewrite, Summary: metadata.NewSummary(metadata.OpReplace, nil)})
	known.add(&metadata.Snapshot{SnapshotID: sparkAppend, Summary: metadata.NewSummary(metadata.OpAppend, nil)})
	known.add(&metadata.Snapshot{SnapshotID: ownRewrite, Summary: metadata.NewSummary(metadata.OpReplace, iceberg.Properties{"engine-name": "nilas"})})
	sparks, ours := fmt.Sprintf("/t/00003-41-%036d-0-00001.parquet", 1), fmt.Sprintf("/t/%036d-00000-00001.parquet", 1)
	for _, c := range []struct {
		snapshot, sequence int64
		path               string
		want               bool
	}{
		{sparkRewrite, 9, sparks, true},
		{sparkAppend, 9, sparks, false},
		{ownRewrite, 8, ours, false},
		{expired, 8, sparks, true},
		{expired, 9, sparks, false},
		{expired, 8, ours, false},
	} {
		e := manifest.Entry{SnapshotID: c.snapshot, SequenceNumber: c.sequence, FileSequenceNumber: 9, File: schema.DataFile{Path: c.path}}
		assert.Equal(t, c.want, known.wrote(&e), "%+v", c)
	}
}
