package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/schema"
)

// foreign is a table of format version 3 with an unknown field, whose name starts with "x-", in every kind of object.
const foreign = `{"format-version": 3, "table-uuid": "11111111-1111-4111-8111-111111111111", "location": "t",
	"x-top": {"n": 12345678901234567890}, "x-empty": [], "last-sequence-number": 2, "next-row-id": 20, "last-updated-ms": 2000,
	"last-column-id": 3, "current-schema-id": 0, "schemas": [{"type": "struct", "schema-id": 0, "x-schema": 1, "fields": [
		{"id": 1, "name": "a", "type": "long", "required": false, "x-column": 2, "initial-default": -9223372036854775808},
		{"id": 2, "name": "s", "required": false, "type": {"type": "struct", "fields": [
			{"id": 3, "name": "b", "type": "long", "required": false, "x-nested": 3, "write-default": 9007199254740993}]}}]}],
	"default-spec-id": 0, "last-partition-id": 1000, "partition-specs": [{"spec-id": 0, "x-spec": 4, "fields": [
		{"source-id": 1, "field-id": 1000, "name": "a", "transform": "identity", "x-partition": 5}]}],
	"default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "x-order": 6, "fields": [
		{"source-ids": [1, 3], "transform": "bucket[4]", "direction": "asc", "null-order": "nulls-first", "x-key": 7}]}],
	"current-snapshot-id": 8, "refs": {"main": {"snapshot-id": 8, "type": "branch", "max-ref-age-ms": 5, "x-ref": 8}},
	"snapshots": [` + oldSnapshot + `,
		{"snapshot-id": 8, "parent-snapshot-id": 7, "sequence-number": 2, "timestamp-ms": 2000, "manifest-list": "l\u00e9",
		 "first-row-id": 10, "added-rows": 10, "schema-id": 0, "summary": {"k": "\"v\"", "oper\u0061tion": "delete"}}],
	"snapshot-log": [{"snapshot-id": 7, "timestamp-ms": 1000, "x-log": 9}, {"snapshot-id": 8, "timestamp-ms": 2000}],
	"metadata-log": [{"metadata-file": "m", "timestamp-ms": 1000, "x-file": 10}],
	"statistics": [{"snapshot-id": 7, "statistics-path": "s", "file-size-in-bytes": 9, "file-footer-size-in-bytes": 8, "x-stats": 11,
		"blob-metadata": [{"type": "some", "snapshot-id": 7, "sequence-number": 1, "fields": [1], "x-blob": 12}]}],
	"partition-statistics": [{"snapshot-id": 8, "statistics-path": "p", "file-size-in-bytes": 9, "x-parts": 13}]}`

const oldSnapshot = `{ "x-snapshot" : [1.50], "snapshot-id": 7, "sequence-number": 1, "timestamp-ms": 1000, "manifest-list": "l",
	"first-row-id": 0, "added-rows": 10, "summary": {"no": "operation"} }`

// oldest has only what format version 1 requires.
const oldest = `{"format-version": 1, "location": "t", "last-updated-ms": 1, "last-column-id": 1,
	"schema": {"type": "struct", "fields": [{"id": 1, "name": "a", "type": "int", "required": false}]},
	"partition-spec": [{"source-id": 1, "name": "a", "transform": "identity"}],
	"current-snapshot-id": 7, "snapshots": [{"snapshot-id": 7, "timestamp-ms": 1, "manifests": ["m"]}]}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parsed(text string) *Table { return must(Parse([]byte(text))) }
func encoded(t *Table) string   { return string(must(t.MarshalJSON())) }

// committed applies updates, and returns what a reader of the new file gets.
func committed(t *Table, updates ...Update) *Table {
	return parsed(encoded(must(t.Apply(updates, "previous"))))
}

// appended returns the updates that add a snapshot to main.
func appended(t *Table, id int64) []Update {
	s := &Snapshot{SnapshotID: id, TimestampMs: t.Now(), ManifestList: fmt.Sprint("list-", id), SchemaID: &t.CurrentSchema().ID,
		Summary: NewSummary(OpAppend, iceberg.Properties{"added-records": "3"})}
	if parent := t.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	if t.Version() > 1 {
		s.SequenceNumber = t.LastSequenceNumber() + 1
	}
	if t.Version() > 2 {
		s.FirstRowID, s.AddedRows = new(t.NextRowID()), new(int64(3))
	}
	return []Update{AddSnapshot{s}, t.MoveMain(id)}
}

func widened(t *Table) []Update {
	id := t.LastColumnID() + 1
	added := iceberg.NestedField{ID: id, Name: fmt.Sprint("c", id), Type: iceberg.PrimitiveTypes.Int32}
	return []Update{AddSchema{iceberg.NewSchema(0, append(t.CurrentSchema().Fields(), added)...)}, SetCurrentSchema{LastAdded}}
}

func TestUnknownFieldsSurviveCommits(t *testing.T) {
	m := parsed(foreign)
	m = committed(m, appended(m, 9)...)
	m = committed(m, widened(m)...)
	text := encoded(m)
	for _, field := range []string{
		`top":{"n":12345678901234567890}`, `empty":[]`, `schema":1`, `spec":4`, `partition":5`, `order":6`, `key":7`, `ref":8`,
		`log": 9`, `file":10`, `stats":11`, `blob":12`, `parts":13`,
	} {
		assert.Equal(t, 1, strings.Count(text, `"x-`+field), field)
	}
	assert.Equal(t, 2, strings.Count(text, `"x-column":2`), "the column has it in the new schema too")
	assert.Equal(t, 2, strings.Count(text, `"x-nested":3`))
	assert.Contains(t, text, oldSnapshot)
	assert.Equal(t, Ref{SnapshotID: 9, Type: BranchRef, MaxRefAgeMs: new(int64(5))}, m.Refs()[MainBranch])
	assert.Nil(t, committed(m, SetRef{MainBranch, Ref{SnapshotID: 9, Type: BranchRef}}).Refs()[MainBranch].MaxRefAgeMs)
}

func TestSnapshotsAreReadWhole(t *testing.T) {
	m := parsed(foreign)
	s := m.CurrentSnapshot()
	assert.Equal(t, OpDelete, s.Summary.Operation)
	assert.Equal(t, iceberg.Properties{"k": `"v"`}, s.Summary.Properties())
	assert.Equal(t, []string{`"v"`, "", ""}, []string{s.Summary.Get("k"), s.Summary.Get("v"), Summary{}.Get("k")})
	assert.Equal(t, &Snapshot{SnapshotID: 8, ParentSnapshotID: new(int64(7)), SequenceNumber: 2, TimestampMs: 2000, ManifestList: "lé",
		Summary: s.Summary, SchemaID: new(0), FirstRowID: new(int64(10)), AddedRows: new(int64(10))}, s)
	assert.Equal(t, OpOverwrite, m.SnapshotByID(7).Summary.Operation, "Java assumes that too")
	assert.Empty(t, parsed(oldest).CurrentSnapshot().Summary.Properties())
}

func TestLargeDefaultsKeepTheirDigits(t *testing.T) {
	m := parsed(foreign)
	for _, sc := range committed(m, widened(m)...).Schemas() {
		b, _ := sc.FindFieldByName("s.b")
		assert.Equal(t, json.Number("-9223372036854775808"), sc.Field(0).InitialDefault)
		assert.Equal(t, json.Number("9007199254740993"), b.WriteDefault)
	}
}

// Java refuses the whole file if a floating-point default is written as an integer.
func TestWholeFloatingPointDefaultsKeepTheirPoint(t *testing.T) {
	m := parsed(strings.Replace(foreign, `{"id": 2, "name": "s",`, `
		{"id": 4, "name": "f", "type": "float", "required": false, "initial-default": 1.0E10, "write-default": 0.0},
		{"id": 5, "name": "g", "type": "float", "required": false, "initial-default": 1.0E20, "write-default": 0.1},
		{"id": 6, "name": "l", "required": false, "write-default": [2.0, 2.5],
		 "type": {"type": "list", "element-id": 7, "element": "double", "element-required": false}},
		{"id": 2, "name": "s",`, 1))
	fields := m.CurrentSchema().Fields()
	fields[2] = schema.Promote(fields[2], iceberg.PrimitiveTypes.Float64)
	next := must(m.Apply([]Update{AddSchema{iceberg.NewSchema(0, fields...)}}, ""))
	for _, written := range []string{next.schemas[1].text, string(must(json.Marshal(Updates(next.Changes()))))} {
		for _, want := range []string{
			`"initial-default":1.0E10`, `"write-default":0.0`, `"write-default":[2.0,2.5]`,
			`"initial-default":100000002004087734272.0`, `"write-default":0.10000000149011612`,
		} {
			assert.Contains(t, written, want)
		}
	}
	value, err := schema.ParseDefault(fields[1].Type, fields[1].InitialDefault)
	require.NoError(t, err)
	assert.InDelta(t, 1e10, schema.AsDouble(value), 0)
}

func TestASortKeyOfSeveralColumnsIsNotTakenForItsFirst(t *testing.T) {
	_, err := schema.Transformer(parsed(foreign).SortOrder().Fields[0].Transform, iceberg.PrimitiveTypes.Int64)
	assert.EqualError(t, err, "the transform multi-argument bucket[4] is not supported")
}

func TestTheOldestMetadataKeepsItsFormUntilItIsUpgraded(t *testing.T) {
	const field = `{"source-id": 1, "field-id": 1000, "name": "a", "transform": "identity"}`
	m := committed(parsed(oldest))
	written := must(keep(m)).fields()
	assert.JSONEq(t, "["+field+"]", string(written["partition-spec"]))
	assert.Contains(t, written, "schema")
	assert.NotContains(t, written, "table-uuid")
	assert.NotContains(t, written, "last-sequence-number")
	assert.Equal(t, []string{"m"}, m.CurrentSnapshot().ManifestLocations)
	assert.Contains(t, encoded(committed(m, AddSpec{}, SetDefaultSpec{LastAdded})), `"partition-spec":[]`)

	written = must(keep(committed(m, UpgradeFormat{2}))).fields()
	assert.JSONEq(t, `[{"spec-id": 0, "fields": [`+field+`]}]`, string(written["partition-specs"]))
	assert.Equal(t, "1000", string(written["last-partition-id"]))
	assert.Contains(t, written, "table-uuid")
	assert.NotContains(t, written, "schema")
}

func TestLogsStayInOrderAfterAWriterWhoseClockWasAhead(t *testing.T) {
	ahead := time.Now().Add(time.Hour).UnixMilli()
	for _, stamp := range []string{`"last-updated-ms": `, `8, "timestamp-ms": `} {
		m := parsed(strings.Replace(foreign, stamp+"2000", fmt.Sprint(stamp, ahead), 1))
		m = committed(m, SetProperties{iceberg.Properties{"k": "v"}})
		m = committed(m, m.MoveMain(7))
		late := appended(m, 9)
		late[0].(AddSnapshot).Snapshot.TimestampMs = time.Now().UnixMilli()
		m = committed(m, late...)
		assert.Equal(t, []SnapshotLogEntry{{7, ahead + 2}, {9, ahead + 2}}, slices.Collect(m.SnapshotLogs())[2:])
		assert.Equal(t, []FileLogEntry{{"previous", ahead}, {"previous", ahead + 1}, {"previous", ahead + 2}}, slices.Collect(m.PreviousFiles())[1:])
		assert.Equal(t, ahead+2, m.LastUpdatedMillis())
	}
}

func TestATableWhoseLogIsOutOfOrderOpens(t *testing.T) {
	m := parsed(strings.Replace(foreign, `7, "timestamp-ms": 1000, "x-log"`, `7, "timestamp-ms": 9000000000000, "x-log"`, 1))
	assert.Less(t, committed(m).LastUpdatedMillis(), int64(9000000000000), "one wrong entry does not date all later commits")
}

func TestUnsignedSnapshotIDsMakeATableReadOnly(t *testing.T) {
	m := parsed(strings.ReplaceAll(oldest, `snapshot-id": 7`, `snapshot-id": 18446744073709551614`))
	assert.EqualValues(t, -2, m.CurrentSnapshot().SnapshotID)
	assert.Contains(t, m.Unwritable(), "can only be read")
	assert.Empty(t, parsed(oldest).Unwritable())
	assert.Contains(t, parsed(strings.Replace(foreign, "x-empty\": []", `encryption-keys": [{}]`, 1)).Unwritable(), "encrypted")
}

func TestDamageIsAnError(t *testing.T) {
	for _, c := range [][3]string{
		{`"table-uuid"`, `"table-uuiD"`, "no table-uuid"},
		{`"next-row-id": 20`, `"next-row-id": null`, "no next-row-id"},
		{`"format-version": 3`, `"format-version": 2`, "fields that format version 2 does not have"},
		{`"format-version": 3`, `"format-version": 0`, "no format version 0"},
		{`"current-schema-id": 0`, `"current-schema-id": 1`, "no schema with the id 1"},
		{`"default-spec-id": 0`, `"default-spec-id": 1`, "no partition spec with the id 1"},
		{`"default-sort-order-id": 1`, `"default-sort-order-id": 2`, "no sort order with the id 2"},
		{`"schemas": [`, `"schemas": [null, `, "not an object"},
		{`"source-ids": [1, 3]`, `"source-id": 2`, "cannot sort column s"},
		{`"asc"`, `"up"`, "direction"},
		{`"current-snapshot-id": 8`, `"current-snapshot-id": 7`, "main branch is at snapshot 8"},
		{`"snapshots"`, `"snapshotz"`, "no snapshot 8"},
		{`"type": "branch"`, `"type": "twig"`, "neither branch nor tag"},
		{`[1.50], "snapshot-id": 7`, `0, "snapshot-id": 8`, "two snapshots"},
		{`[1.50], "snapshot-id": 7`, `0`, "lacks its snapshot-id"},
		{`[1.50], "snapshot-id": 7`, `0, "snapshot-id": 7.5`, "expected a long"},
		{`[1.50]`, `[1.]`, "invalid character"},
		{`{"no": "operation"}`, `{"no": 1}`, "expected a string"},
		{`{"no": "operation"}`, `[]`, "expected {"},
		{`"last-sequence-number": 2`, `"last-sequence-number": 1`, "above last-sequence-number"},
		{`"statistics-path": "p"`, `"path": "p"`, "no statistics-path"},
		{`13}]}`, `13}]}}`, "goes on after"},
	} {
		_, err := Parse([]byte(strings.Replace(foreign, c[0], c[1], 1)))
		assert.ErrorContains(t, err, c[2], c[1])
	}
	for end := range len(foreign) {
		_, err := Parse([]byte(foreign[:end]))
		require.Error(t, err, "cut at byte %d", end)
	}
	_, err := Parse([]byte(`{"format-version": 4, "snapshots": "elsewhere"}`))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestARefusedUpdateChangesNothing(t *testing.T) {
	m := parsed(foreign)
	before := encoded(m)
	snapshot := func(change func(*Snapshot)) Update {
		u := appended(m, 9)[0]
		change(u.(AddSnapshot).Snapshot)
		return u
	}
	for want, u := range map[string]Update{
		"already has a snapshot 8":   snapshot(func(s *Snapshot) { s.SnapshotID = 8 }),
		"sequence number 2, which":   snapshot(func(s *Snapshot) { s.SequenceNumber = 2 }),
		"first-row-id 19, which":     snapshot(func(s *Snapshot) { *s.FirstRowID = 19 }),
		"needs first-row-id":         snapshot(func(s *Snapshot) { s.AddedRows = nil }),
		"cannot be removed":          RemoveSnapshots{[]int64{8}},
		"no snapshot 1":              m.MoveMain(1),
		"must be a branch":           SetRef{MainBranch, Ref{SnapshotID: 8, Type: TagRef}},
		"no branch or tag v":         RemoveRef{"v"},
		"cannot go down":             UpgradeFormat{2},
		"no format version 4":        UpgradeFormat{4},
		"timestamp-ms is reserved":   SetProperties{iceberg.Properties{"current-snapshot-timestamp-ms": ""}},
		"uuid is reserved":           SetProperties{iceberg.Properties{"uuid": ""}},
		"no schema with the id -1":   SetCurrentSchema{LastAdded},
		"no column with the id 9":    AddSortOrder{schema.SortOrder{Fields: []schema.SortField{{SourceID: 9}}}},
		"no sort order with the id ": SetDefaultSortOrder{5},
	} {
		_, err := m.Apply([]Update{RemoveSnapshots{[]int64{7}}, SetProperties{iceberg.Properties{"k": "v"}}, u}, "file")
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, before, encoded(m))
	_, err := parsed(oldest).Apply([]Update{AddSchema{m.CurrentSchema()}}, "")
	assert.ErrorContains(t, err, "a default value needs format version 3")
}

// longHistory returns the JSON of a table with n snapshots like those of a stream.
func longHistory(n int) []byte {
	var snapshots, log []string
	summary := `"operation":"append"`
	for i := range 16 {
		summary += fmt.Sprintf(`,"total-data-files-%d":"123456"`, i)
	}
	for i := range n {
		id := 1<<62 + i
		snapshots = append(snapshots, fmt.Sprintf(`{"snapshot-id":%d,"parent-snapshot-id":%d,"sequence-number":1,"timestamp-ms":1700000000000,`+
			`"manifest-list":"s3://bucket/warehouse/db/events/metadata/snap-%[1]d-1-11111111-1111-4111-8111-111111111111.avro",`+
			`"summary":{%[3]s},"schema-id":0},`, id, id-1, summary))
		log = append(log, fmt.Sprintf(`{"snapshot-id":%d,"timestamp-ms":1700000000000},`, id))
	}
	return []byte(strings.NewReplacer(`"snapshots": [`, `"snapshots": [`+strings.Join(snapshots, ""),
		`"snapshot-log": [`, `"snapshot-log": [`+strings.Join(log, "")).Replace(foreign))
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALongHistoryTakesLittleMoreMemoryThanItsBytes(t *testing.T) {
	data := longHistory(20_000)
	var m *Table
	assert.Less(t, allocated(func() { m = must(Parse(data)) }), uint64(2*len(data)))
	assert.Less(t, allocated(func() { require.NoError(t, must(m.Apply(appended(m, 9), "file")).Encode(io.Discard)) }), uint64(len(data)/3))
}

func BenchmarkLongHistory(b *testing.B) {
	data := longHistory(50_000)
	m := must(Parse(data))
	for name, work := range map[string]func(){
		"parse":  func() { must(Parse(data)) },
		"commit": func() { require.NoError(b, must(m.Apply(appended(m, 9), "file")).Encode(io.Discard)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}

// FuzzParse checks that whatever opens can be committed to, and that the result opens with the same history.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{foreign, oldest, encoded(committed(parsed(oldest), UpgradeFormat{2})), `{"snapshots":[{}]}`, "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse(bytes.Clone(data))
		if err != nil {
			return
		}
		require.True(t, json.Valid(data))
		next := committed(m, SetProperties{iceberg.Properties{"k": "v"}})
		require.Equal(t, m.Snapshots(), next.Snapshots())
		require.Equal(t, m.Refs(), next.Refs())
		require.True(t, next.Meets(m.RequireAll()))
		for _, s := range m.Snapshots() {
			require.NotContains(t, s.Summary.Properties(), operationKey)
		}
	})
}
