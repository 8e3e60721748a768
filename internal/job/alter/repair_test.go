package alter

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
)

// foreign commits a file of one column as another engine would, whatever the table's schema is.
func (f *fixture) foreign(content iceberg.ManifestEntryContent, column iceberg.NestedField, values ...schema.Value) int64 {
	var (
		data bytes.Buffer
		rows []rowtest.Row
	)
	for _, v := range values {
		rows = append(rows, rowtest.Row{v})
	}
	sc := iceberg.NewSchema(0, column)
	w, err := write.NewStreamWriter(&data, sc, nil, budget.New(1<<26, 1, ""))
	require.NoError(f.t, err)
	require.NoError(f.t, w.Write(f.t.Context(), rowtest.Batch(sc, rows)))
	file, err := w.Close(f.t.Context())
	require.NoError(f.t, err)
	f.files++
	file.Path, file.Content = fmt.Sprintf("%s/data/%d.parquet", f.Metadata.Location(), f.files), content
	if content == iceberg.EntryContentEqDeletes {
		file.EqualityIDs = []int{column.ID}
	}
	require.NoError(f.t, store.WriteAll(f.t.Context(), f.Store, file.Path, data.Bytes()))
	return f.commit(commit.Change{Operation: commit.Overwrite, Added: []schema.DataFile{file}})
}

// values returns a column of a version. It also finds the deleted rows as compaction does, which must fail alike.
func (f *fixture) values(v scan.Version, column string) (values []string, failure error) {
	ctx := f.t.Context()
	at, err := scan.At(f.Table, v)
	require.NoError(f.t, err)
	q, err := at.Bind(scan.Selection{Select: list(column)}, nil)
	require.NoError(f.t, err)
	for batch, err := range scan.NewReader(f.Store, budget.New(1<<26, 1, "")).All(ctx, at, q, nil) {
		if failure = err; err != nil {
			break
		}
		for i := range int(batch.NumRows()) {
			values = append(values, batch.Column(0).ValueStr(i))
		}
	}
	failed := false
	for task, err := range at.Plan(ctx, nil, nil) {
		require.NoError(f.t, err)
		_, err = deletedIn(ctx, at, task, budget.New(1<<26, 1, ""))
		failed = failed || err != nil
	}
	assert.Equal(f.t, failure != nil, failed)
	return values, failure
}

func TestAnEqualityDeleteThatMissedARetypeIsRefusedUntilItIsConverted(t *testing.T) {
	const data, deletes = iceberg.EntryContentData, iceberg.EntryContentEqDeletes
	text := func(s string) schema.Value { return schema.Value(s) }
	for _, version := range []int{2, 3} {
		f, retype := newFixture(t, version), Request{RetypeColumns: list("region long")}
		old, _ := f.Schema().FindFieldByName("region")
		f.foreign(data, old, text("1"), text("2"), text("3"), text("4"), nil)

		// This delete comes during the conversion.
		planned, during := f.Table, true
		res, err := Run(t.Context(), planned, retype, budget.New(1<<26, 1, t.TempDir()), func(string, int64, int64) {
			if during {
				during = false
				f.foreign(deletes, old, text("1"))
			}
		})
		require.NoError(t, err)
		f.Table = res.Table
		got, err := f.values(scan.Version{}, "region")
		require.NoError(t, err)
		assert.Equal(t, list("2", "3", "4", "(null)"), got)

		// These come after it. The key "x" must not become a null, and the second row with 2 is newer than its delete.
		late := f.foreign(deletes, old, text("x"), text("2"), text("y"))
		f.foreign(data, old, text("2"), text("5"), text("6"), text("z"))
		f.foreign(deletes, old, text("5"), text("3"))
		f.foreign(deletes, old, text("z"))
		now, _ := f.Schema().FindFieldByName("region")
		f.foreign(deletes, now, schema.LongValue(nil, 6))
		for _, v := range []scan.Version{{}, {SnapshotID: &late}} {
			_, err = f.values(v, "id")
			require.ErrorContains(t, err, "repair the table by repeating")
		}
		f.refuses(Request{RetypeColumns: list("region string")}, "repair the table by repeating")

		for _, retype.DryRun = range []bool{true, false} {
			before := f.Table
			assert.Equal(t, list("convert 4 files that still had an earlier type"), f.alter(retype).Changes)
			if retype.DryRun {
				f.Table = before
			}
		}
		got, err = f.values(scan.Version{}, "region")
		require.NoError(t, err)
		assert.ElementsMatch(t, list("2", "4", "(null)"), got)
		assert.Empty(t, f.alter(retype).Changes)
	}
}
