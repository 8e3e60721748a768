package alter

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// foreignRows commits rows of JSON in some columns of a schema to one partition. They are equality deletes if keys are named.
func (f *fixture) foreignRows(sc *iceberg.Schema, spec int, partition, rows string, keys ...string) int64 {
	names, ids := keys, []int(nil)
	if keys == nil {
		names = list("id", "region", "s.b")
	}
	for _, name := range names {
		field, _ := sc.FindFieldByName(name)
		ids = append(ids, field.ID)
	}
	sc = iceberg.NewSchema(0, schema.Narrow(sc.Fields(), ids)...)
	form, err := schema.ToArrow(sc)
	require.NoError(f.t, err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, form, strings.NewReader("["+rows+"]"))
	require.NoError(f.t, err)
	var data bytes.Buffer
	w, err := write.NewStreamWriter(&data, sc, nil, budget.New(1<<26, 1, ""))
	require.NoError(f.t, err)
	require.NoError(f.t, w.Write(f.t.Context(), batch))
	file, err := w.Close(f.t.Context())
	require.NoError(f.t, err)
	f.files++
	file.Path, file.SpecID = fmt.Sprintf("%s/data/%d.parquet", f.Metadata.Location(), f.files), spec
	if partition != "" {
		file.Partition = schema.Partition{schema.Value(partition)}
	}
	if keys != nil {
		file.Content, file.EqualityIDs = iceberg.EntryContentEqDeletes, ids
	}
	require.NoError(f.t, store.WriteAll(f.t.Context(), f.Store, file.Path, data.Bytes()))
	return f.commit(commit.Change{Operation: commit.Overwrite, Added: []schema.DataFile{file}})
}

func (f *fixture) hasIDs(v scan.Version, want ...string) {
	f.t.Helper()
	got, err := f.values(v, "id")
	require.NoError(f.t, err)
	assert.ElementsMatch(f.t, want, got)
}

func TestLateDeletesByNestedKeysKeepToTheirPartitions(t *testing.T) {
	for _, retype := range list("s.b string", "s struct<a float, b string>") {
		f := newFixture(t, 2)
		f.alter(Request{PartitionBy: new("region")})
		old, spec := f.Schema(), 1
		f.foreignRows(old, spec, "a", `{"id":1,"region":"a","s":{"b":1}},{"id":2,"region":"a","s":{"b":2}},{"id":3,"region":"a"},{"id":4,"region":"a","s":{"b":4}}`)
		f.foreignRows(old, spec, "b", `{"id":5,"region":"b","s":{"b":1}},{"id":6,"region":"b","s":{"b":2}},{"id":7,"region":"b","s":{}},{"id":8,"region":"b","s":{"b":8}}`)
		before := f.foreignRows(old, spec, "a", `{"s":{"b":4}}`, "s.b")
		request := Request{RetypeColumns: list(retype)}
		f.alter(request)

		// Neither a delete from before the retype nor one in the new type is refused.
		f.foreignRows(f.Schema(), spec, "b", `{"s":{"b":"8"}}`, "s.b")
		f.hasIDs(scan.Version{SnapshotID: &before}, "1", "2", "3", "5", "6", "7", "8")
		f.hasIDs(scan.Version{}, "1", "2", "3", "5", "6", "7")

		f.foreignRows(old, spec, "a", `{"s":{"b":1}},{}`, "s.b")
		f.foreignRows(old, 0, "", `{"region":"b","s":{"b":2}},{"region":"a","s":{"b":9}}`, "s.b", "region")
		_, err := f.values(scan.Version{}, "id")
		require.ErrorContains(t, err, "repair the table by repeating")
		f.alter(request)
		f.hasIDs(scan.Version{}, "2", "5", "7")
	}
}

func TestALateDeleteInAPartitionOfTheOldColumnIsConverted(t *testing.T) {
	f := newFixture(t, 2)
	f.alter(Request{PartitionBy: new("region")})
	f.alter(Request{PartitionBy: new("")})
	old, request := f.Schema(), Request{RetypeColumns: list("region long")}
	f.foreignRows(old, 0, "", `{"id":1,"region":"1"},{"id":2,"region":"2"}`)
	f.alter(request)
	f.foreignRows(old, 1, "1", `{"region":"1"}`, "region")
	f.alter(request)
	f.hasIDs(scan.Version{}, "1", "2")
}

func TestALateDeleteIsNotHiddenByDroppingItsColumn(t *testing.T) {
	f := newFixture(t, 2)
	old := f.Schema()
	f.foreignRows(old, 0, "", `{"id":1,"region":"1"},{"id":2,"region":"2"},{"id":3}`)
	f.alter(Request{RetypeColumns: list("region long")})
	f.foreignRows(old, 0, "", `{"region":"1"},{}`, "region")
	f.refuses(Request{DropColumns: list("region")}, "column region is needed by the equality deletes")
	f.alter(Request{RetypeColumns: list("region long")})
	f.hasIDs(scan.Version{}, "2")
}
