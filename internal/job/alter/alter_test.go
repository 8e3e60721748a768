package alter

import (
	"fmt"
	"maps"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

const everyColumn = "id int, ts timestamp, region string, price decimal(9,2), s struct<a float, b int>, l list<struct<x int>>, m map<int, int>"

// fixture is a table whose data files are only described, which is all that these jobs look at.
type fixture struct {
	*catalog.Table
	t     *testing.T
	files int
}

func newFixture(t *testing.T, version int) *fixture {
	cat, err := catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cat.Close()) })
	sc, err := schema.ParseSchema(everyColumn)
	require.NoError(t, err)
	created, err := cat.Create(t.Context(), "t", catalog.Definition{Schema: sc, FormatVersion: version})
	require.NoError(t, err)
	return &fixture{Table: created, t: t}
}

func (f *fixture) alter(r Request) Result {
	f.t.Helper()
	res, err := Run(f.t.Context(), f.Table, r, budget.New(1<<26, 1, f.t.TempDir()), func(string, int64, int64) {})
	require.NoError(f.t, err)
	f.Table = res.Table
	return res
}

// refuses checks that a request fails alike in a dry run and for real, and changes nothing.
func (f *fixture) refuses(r Request, want string) {
	f.t.Helper()
	for _, r.DryRun = range []bool{true, false} {
		_, err := Run(f.t.Context(), f.Table, r, budget.New(1<<26, 1, f.t.TempDir()), func(string, int64, int64) {})
		require.ErrorContains(f.t, err, want)
		require.ErrorIs(f.t, err, errs.ErrInvalidInput)
	}
	f.unchanged()
}

func (f *fixture) unchanged() {
	f.t.Helper()
	current, err := f.Refresh(f.t.Context())
	require.NoError(f.t, err)
	require.Equal(f.t, f.MetadataFile, current.MetadataFile)
}

// file describes ten rows, of which some have a null id.
func (f *fixture) file(nulls int64) schema.DataFile {
	f.files++
	spec := f.Spec()
	return schema.DataFile{
		Path: fmt.Sprintf("%s/data/%d.parquet", f.Metadata.Location(), f.files), Format: iceberg.ParquetFile, Rows: 10, Size: 100,
		SpecID: spec.ID(), Partition: make(schema.Partition, spec.NumFields()),
		Columns: []schema.ColumnStats{{ID: 1, Values: 10, Nulls: nulls, NaNs: schema.Unknown}},
	}
}

func (f *fixture) commit(change commit.Change) int64 {
	f.t.Helper()
	res, err := commit.Snapshot(f.t.Context(), f.Table, change)
	require.NoError(f.t, err)
	f.Table = res.Table
	return res.Snapshot.SnapshotID
}

func (f *fixture) append(files ...schema.DataFile) int64 {
	f.t.Helper()
	return f.commit(commit.Change{Operation: commit.Append, Added: files})
}

func (f *fixture) update(updates ...metadata.Update) {
	f.t.Helper()
	var err error
	f.Table, err = f.Commit(f.t.Context(), updates)
	require.NoError(f.t, err)
}

func (f *fixture) id(name string) int {
	field, _ := f.Schema().FindFieldByName(name)
	return field.ID
}

func (f *fixture) spec() (text string) {
	spec := f.Spec()
	for _, field := range spec.Fields() {
		text += fmt.Sprintf(" %d:%s:%s", field.FieldID, field.Name, field.Transform)
	}
	return fmt.Sprint(spec.ID()) + text
}

func list(texts ...string) []string { return texts }

func TestColumnsChangeAtEveryDepthAndKeepTheirIDs(t *testing.T) {
	f := newFixture(t, 2)
	last, id, region, b := f.Metadata.LastColumnID(), f.id("id"), f.id("region"), f.id("s.b")
	request := Request{
		DropColumns:   list("ts"),
		RenameColumns: list("id=region", "region = id", "s=st", `s.b=s."b 2"`),
		AddColumns:    list("ts date", "st.c list<int not null>", "l.element.y string comment 'why'"),
		WidenColumns:  list("region long", "st.a double", "price decimal(20,2)", "m.value long"),
		DryRun:        true,
	}
	planned := f.alter(request).Changes
	f.unchanged()

	request.DryRun = false
	assert.Equal(t, planned, f.alter(request).Changes)
	assert.Len(t, planned, 12)
	assert.Equal(t, `region long, id string, price decimal(20,2), st struct<a double, "b 2" int, c list<int not null>>, `+
		"l list<struct<x int, y string>>, m map<int, long>, ts date", schema.FormatSchema(f.Schema()))
	assert.Equal(t, []int{id, region, b, last + 1}, []int{f.id("region"), f.id("id"), f.id("st.b 2"), f.id("ts")})
	assert.Len(t, f.Metadata.Schemas(), 2, "one commit")
}

func TestTheIDOfADroppedColumnIsNeverUsedAgain(t *testing.T) {
	f := newFixture(t, 2)
	f.alter(Request{AddColumns: list("c int")})
	first := f.id("c")
	f.alter(Request{DropColumns: list("c")})
	assert.Zero(t, f.Schema().ID, "the schema that it had before")
	f.alter(Request{AddColumns: list("c int")})
	assert.Equal(t, first+1, f.id("c"))
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, 2)
	f.alter(Request{PartitionBy: new("day(ts)"), SortBy: new("s.a"), Key: new("id")})
	f.append(f.file(0))
	for want, r := range map[string]Request{
		`AlterOptions.DropColumns "nope": there is no column`: {DropColumns: list("nope")},
		"part of the table's partitioning":                    {DropColumns: list("ts")},
		"s.a: it is part of the table's sort order":           {DropColumns: list("s")},
		"part of the table's key":                             {DropColumns: list("id")},
		"struct without fields":                               {DropColumns: list("l.element.x")},
		"l.element is a fixed part":                           {DropColumns: list("l.element")},
		"m.value is a fixed part":                             {RenameColumns: list("m.value=v")},
		`position 7: expected "="`:                            {RenameColumns: list("region")},
		"both region and region":                              {RenameColumns: list("price=region")},
		"renamed twice":                                       {RenameColumns: list("price=p", "price=q")},
		"cannot move a column":                                {RenameColumns: list("price=s.price")},
		"both region and Region":                              {AddColumns: list("Region int")},
		`no column can be named "ts_day"`:                     {AddColumns: list("ts_day date")},
		"l is not a struct":                                   {AddColumns: list("l.y int")},
		"column c cannot be NOT NULL":                         {AddColumns: list("c int not null")},
		"column s.c cannot be NOT NULL":                       {AddColumns: list("s.c int not null")},
		"needs FormatVersion 3":                               {AddColumns: list("c timestamp_ns")},
		"column id is int; Nilas widens only":                 {WidenColumns: list("id double")},
		"column price is decimal(9,2)":                        {WidenColumns: list("price decimal(12,3)")},
		"the keys of the map m":                               {WidenColumns: list("m.key long")},
		"only the type can be widened":                        {WidenColumns: list("s.b long not null")},
		"AlterOptions.SortBy: sort order, position 1":         {SortBy: new("nope")},
		"AlterOptions.PartitionBy: partitioning, position 1":  {PartitionBy: new("hour(id)"), AddColumns: list("c int")},
		`another partition field named "ts_day"`:              {PartitionBy: new("bucket(4, id) as ts_day")},
		"cannot be lowered":                                   {FormatVersion: 1},
		"no format version 4":                                 {FormatVersion: 4},
		"must be a positive whole number":                     {Set: map[string]string{props.RowCapKey: "0"}},
		"both set and unset":                                  {Set: map[string]string{"a": "1"}, Unset: list("a")},
		`metrics.column.c: there is no column "c"`:            {Set: map[string]string{"write.metadata.metrics.column.c": "full"}},
		"gzip takes":                                          {Set: map[string]string{"write.parquet.compression-codec": "gzip", "write.parquet.compression-level": "19"}},
	} {
		f.refuses(r, want)
	}
	f.alter(Request{FormatVersion: 3, AddColumns: list("c timestamp_ns", "d struct<x int not null>")})
	assert.Equal(t, 3, f.Metadata.Version())
}

func TestWhatIsAlreadySoCommitsNothing(t *testing.T) {
	f := newFixture(t, 2)
	r := Request{PartitionBy: new("day(ts)"), SortBy: new("id desc"), Key: new("id, region"), FormatVersion: 2,
		WidenColumns: list("id long"), Set: map[string]string{"a": ""}}
	assert.Len(t, f.alter(r).Changes, 5)
	before := f.MetadataFile
	r.Key, r.SortBy, r.RenameColumns, r.Unset = new("region, id"), new("ID DESC NULLS LAST"), list("id=id"), list("b")
	res := f.alter(r)
	assert.Empty(t, res.Changes)
	assert.Equal(t, list("table default.t has no property b"), res.Warnings)
	assert.Equal(t, before, f.MetadataFile)
}

func TestPartitionFieldsKeepTheirIdentity(t *testing.T) {
	for version, want := range map[int][]string{
		2: {"1 1000:ts_day:day 1001:region:identity", "2 1001:region:identity 1002:ts_hour:hour", "0", "1 1000:ts_day:day 1001:region:identity"},
		1: {
			"1 1000:ts_day:day 1001:region:identity", "2 1000:ts_day:void 1001:region:identity 1002:ts_hour:hour",
			"3 1000:ts_day:void 1001:region:void 1002:ts_hour:void",
			"4 1000:ts_day_1000:void 1001:region_1001:void 1002:ts_hour:void 1003:ts_day:day 1004:region:identity",
		},
	} {
		f := newFixture(t, version)
		for i, text := range list("day(ts), region", "region, hour(ts)", "", "day(ts), region") {
			f.alter(Request{PartitionBy: &text})
			assert.Equal(t, want[i], f.spec(), "version %d", version)
		}
		res := f.alter(Request{RenameColumns: list("ts=at"), PartitionBy: new("day(at), region")})
		assert.Len(t, res.Changes, 1, "a renamed source is the same field")
	}
}

func TestAnEarlierSortOrderGetsItsIDBack(t *testing.T) {
	f := newFixture(t, 2)
	for _, c := range []struct {
		text string
		id   int
	}{{"id", 1}, {"id desc, day(ts)", 2}, {"", 0}, {"id", 1}} {
		f.alter(Request{SortBy: &c.text})
		assert.Equal(t, c.text, schema.FormatSortBy(f.Order(), f.Schema()))
		assert.Equal(t, c.id, f.Order().ID)
	}
	f.alter(Request{DropColumns: list("id"), SortBy: new("")})
	assert.Zero(t, f.id("id"))
}

func TestAKeyNeedsProofThatThereAreNoNulls(t *testing.T) {
	f := newFixture(t, 2)
	withNulls := f.file(1)
	early := f.append(f.file(0), withNulls)
	f.refuses(Request{Key: new("id")}, withNulls.Path+" do not rule out rows where id IS NULL")

	f.commit(commit.Change{Operation: commit.Overwrite, RemovePaths: list(withNulls.Path)})
	f.refuses(Request{Key: new("region")}, "region IS NULL")
	f.update(metadata.SetRef{Name: "audit", Ref: metadata.Ref{SnapshotID: early, Type: metadata.BranchRef}})
	f.refuses(Request{Key: new("id")}, withNulls.Path)
	f.update(metadata.RemoveRef{Name: "audit"})

	// The check for repeated keys that follows would read the files, and these are only described.
	f.commit(commit.Change{Operation: commit.Overwrite, RemoveWhere: []*filter.Filter{nil}})
	f.alter(Request{RenameColumns: list("id=k"), Key: new("k")})
	assert.True(t, f.Schema().Field(0).Required)
	assert.Equal(t, "k", schema.FormatSortBy(f.Order(), f.Schema()))
	_, err := Rollback(t.Context(), f.Table, early, budget.New(1<<26, 1, t.TempDir()), false)
	require.ErrorContains(t, err, "does not suit the columns")
}

func TestAColumnThatLiveFilesRestOnStays(t *testing.T) {
	f := newFixture(t, 2)
	f.alter(Request{PartitionBy: new("region")})
	partitioned := f.file(0)
	f.append(partitioned)
	f.alter(Request{PartitionBy: new("")})
	f.refuses(Request{DropColumns: list("region")}, "needed by files that are partitioned by it")

	deletes := f.file(0)
	deletes.Content, deletes.EqualityIDs = iceberg.EntryContentEqDeletes, []int{f.id("s.b")}
	f.commit(commit.Change{Operation: commit.Overwrite, Added: []schema.DataFile{f.file(0), deletes}, RemovePaths: list(partitioned.Path)})
	f.refuses(Request{DropColumns: list("s")}, "column s.b is needed by the equality deletes")
	f.alter(Request{DropColumns: list("region")})
	f.alter(Request{AddColumns: list("region string")})
	f.refuses(Request{PartitionBy: new("region")}, "add AS and a new name")
}

func TestPropertiesAndTheNameMappingFollowTheirColumns(t *testing.T) {
	const metrics = "write.metadata.metrics.column."
	f := newFixture(t, 2)
	f.alter(Request{DropColumns: list("s", "l", "m"), Set: map[string]string{
		metrics + "id": "full", metrics + "ts": "none", metrics + "region": "counts", "owner": "me",
		props.NameMappingKey: `[{"field-id":1,"names":["id"]},{"field-id":2,"names":["ts"]},{"field-id":3,"names":["region"]}]`,
	}})
	f.alter(Request{DropColumns: list("region", "price"), RenameColumns: list("id=k"), AddColumns: list("id string", "c int"), Unset: list("owner")})
	got := maps.Clone(f.Metadata.Properties())
	assert.JSONEq(t, fmt.Sprintf(`[{"field-id":1,"names":["id","k"]},{"field-id":2,"names":["ts"]},{"field-id":3,"names":["region"]},{"field-id":%d,"names":["c"]}]`,
		f.id("c")), got[props.NameMappingKey])
	delete(got, props.NameMappingKey)
	delete(got, "write.metadata.delete-after-commit.enabled")
	assert.Equal(t, iceberg.Properties{metrics + "k": "full", metrics + "ts": "none"}, got)
}

func TestAWrongPropertyCanBeRepaired(t *testing.T) {
	f := newFixture(t, 2)
	f.update(metadata.SetProperties{Updates: iceberg.Properties{"commit.retry.num-retries": "many", props.RowCapKey: "0"}})
	assert.Len(t, f.alter(Request{Unset: list("commit.retry.num-retries")}).Warnings, 1)
	assert.Empty(t, f.alter(Request{Unset: list(props.RowCapKey)}).Warnings)
	assert.Contains(t, f.alter(Request{Set: map[string]string{"write.format.default": "orc"}}).Warnings[0], "cannot write to this table")
}

func TestAnotherWritersColumnsAreKept(t *testing.T) {
	f := newFixture(t, 2)
	stale := f.Table
	f.alter(Request{RenameColumns: list("id=region", "region=id"), AddColumns: list("theirs int")})
	_, err := Run(t.Context(), stale, Request{DropColumns: list("id")}, nil, nil)
	require.ErrorIs(t, err, errs.ErrConflict)

	f.Table = stale
	f.alter(Request{AddColumns: list("ours int")})
	assert.Equal(t, f.id("theirs")+1, f.id("ours"))
}

func TestAWidenedColumnKeepsTheValuesOfItsDefaults(t *testing.T) {
	f := newFixture(t, 3)
	added := iceberg.NestedField{ID: 100, Name: "f", Type: iceberg.PrimitiveTypes.Float32, InitialDefault: 0.1, WriteDefault: 0.2}
	var err error
	f.Table, err = f.Commit(t.Context(), []metadata.Update{
		metadata.AddSchema{Schema: iceberg.NewSchema(1, append(f.Schema().Fields(), added)...)}, metadata.SetCurrentSchema{ID: metadata.LastAdded},
	})
	require.NoError(t, err)
	f.alter(Request{WidenColumns: []string{"f double"}})
	widened, _ := f.Schema().FindFieldByName("f")
	assert.Equal(t, []any{float64(float32(0.1)), float64(float32(0.2))}, []any{widened.InitialDefault, widened.WriteDefault})
}
