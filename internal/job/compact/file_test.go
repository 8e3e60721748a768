package compact

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/schema"
)

// LimitInputs stands in for a budget that has room for so few files in a commit.
func (p *Plan) LimitInputs(n int) { p.maxInputs = n }

func TestAFileComesBackFromItsRecord(t *testing.T) {
	full := &file{sequence: 1 << 40, groups: 3, age: 70_000, deletes: []int{0, 300}, fresh: true, arranged: true, DataFile: schema.DataFile{
		Content: iceberg.EntryContentEqDeletes, Path: "s3://b/é", Format: iceberg.ParquetFile, SpecID: 2, Partition: schema.Partition{nil, {}, {0}},
		Rows: 5, Size: 6, SortOrderID: new(0), FirstRowID: new(int64(7)),
		Columns: []schema.ColumnStats{{ID: 1, Size: 2, Values: 3, Nulls: 4, NaNs: schema.Unknown, Lower: []byte{}, Upper: []byte("z")}, {}},
	}}
	bare := &file{deletes: []int{}, DataFile: schema.DataFile{Format: iceberg.ParquetFile, Columns: []schema.ColumnStats{}}}
	r := fileDecoder(full.appendRecord(bare.appendRecord(nil)))
	require.Equal(t, []*file{bare, full}, []*file{r.file(), r.file()})
	require.Empty(t, r)
}
