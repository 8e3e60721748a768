package filter

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// must is for the set-up of a test, which is not expected to fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var sample = must(schema.ParseSchema(`x int, d double, s string, ts timestamptz, ok boolean, price decimal(4,2), ` +
	`st struct<a long not null>, tags list<string>, "my col" date, bin binary, u uuid`))

func sampleBatch() arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, must(schema.ToArrow(sample)), strings.NewReader(`[
		{"x": 1, "d": -0.0, "s": "it's", "ts": "2026-01-01T23:00:00Z", "ok": true, "price": "-1.00", "st": {"a": 1}, "tags": [], "my col": "2026-01-02"},
		{"x": 5, "d": "NaN", "s": "a_b%", "ts": "2026-01-02T00:00:00Z", "ok": false, "price": "99.99", "st": {"a": 0}, "bin": "/w=="},
		{},
		{"x": 7, "d": 2.5, "s": "007", "price": "0.05", "u": "f79c3e09-677c-4bbd-a479-3f349cb785e7"}]`))
	return must(batch, err)
}

func selected(f *Filter, batch arrow.RecordBatch) []int {
	mask, rows := must(f.Eval(batch)), []int{}
	for i := range mask.Len() {
		if mask.Value(i) {
			rows = append(rows, i)
		}
	}
	return rows
}

var language = map[string][]int{
	"x = 5": {1}, "x == '5'": {1}, "x != 5": {0, 3}, "x <> 5": {0, 3}, "NOT x = 5": {0, 3}, "not not x = 5": {1},
	"x < 5": {0}, "x<=5": {0, 1}, "x>-1": {0, 1, 3}, "X >= 5": {1, 3}, "5 < x": {3}, "5 != x": {0, 3},
	"x in (7, 1, 7)": {0, 3}, "x NOT IN (7, 1)": {1}, "x between 1 and 5": {0, 1}, "x not between 1 and 5": {3},
	"x between 5 and 1": {}, "x is null": {2}, "x is not null": {0, 1, 3}, "not x is not null": {2},
	"x = 1 or x = 5 and ok": {0}, "(x = 1 or x = 5) and not ok": {1}, "not (x = 1 or ok)": {1}, "not (x = 1 and ok)": {1, 3},
	"x < 5.5": {0, 1}, "x = 5.5": {}, "x != 5.5": {0, 1, 3}, "x < 1e30": {0, 1, 3}, "x <= -1e30": {}, "x = 4294967297": {},
	"price > 0.049": {1, 3}, "price < 100": {0, 1, 3}, "price = -1": {0},
	"d = 0": {0}, "d < 0": {}, "d > 1": {1, 3}, "d = 'NaN'": {1}, "d <= 'Infinity'": {0, 3}, "d is nan": {1}, "d is not nan": {0, 2, 3},
	"s = 'it''s'": {0}, "s = 007": {3}, "s like 'it%'": {0}, "s not like 'it%'": {1, 3}, "s like 'it'": {}, "s like '%'": {0, 1, 3},
	`s like 'a\_%'`: {1}, `s like 'a\_b\%'`: {1},
	"ts >= '2026-01-02'": {1}, "ts = TIMESTAMP '2026-01-02 00:00:00+01:00'": {0}, `"my col" = date '2026-01-02'`: {0},
	"ok": {0}, "ok = false": {1}, "true": {0, 1, 2, 3}, "false or not true": {},
	"st.a = 0": {1}, "st.a is null": {2, 3}, "st.a != 1": {1}, "st is not null": {0, 1}, "tags is null": {1, 2, 3},
	"bin = X'ff'": {1}, "u > '80000000-0000-0000-0000-000000000000'": {3},
}

func TestLanguage(t *testing.T) {
	batch := sampleBatch()
	for text, want := range language {
		f, err := Parse(text, sample, nil)
		require.NoError(t, err, text)
		require.NotNil(t, f, text)
		assert.Equal(t, want, selected(f, batch), text)
	}
	assert.Equal(t, []int{0, 1, 2, 3}, selected(must(Parse("", sample, nil)), batch))
}

func TestErrorsSayWhere(t *testing.T) {
	for text, want := range map[string]string{
		" ":                            "position 2: expected a column name, found the end",
		"x = 1 and nope = 2":           `position 11: there is no column "nope"; choose from x, d, s`,
		"s = 'é' and and":              `position 13: expected a column name, found "and"`,
		"x =":                          "position 4: expected a value, found the end",
		"x 5":                          "position 3: expected a comparison",
		"x":                            "position 2: expected a comparison",
		"(x = 1":                       `position 7: expected ")"`,
		"x = 1)":                       `position 6: expected AND, OR or the end, found ")"`,
		"x = 1; drop":                  "position 6: unexpected character ';'",
		"x = 1 && ok":                  "position 7: unexpected character '&'",
		"x in ()":                      "position 7: expected a value",
		"x not = 1":                    "position 7: expected IN, BETWEEN or LIKE",
		"x = NULL":                     "position 5: nothing equals NULL",
		"x not in (1, null)":           "position 14: nothing equals NULL",
		"x = 'five'":                   `position 5: column x: "five" is not a valid int`,
		`s = "abc"`:                    "position 5: expected a value, found the name \"abc\"; put text in 'single quotes'",
		"s = 'abc":                     "position 5: the quote ' is never closed",
		"s > 9":                        "position 5: column s: it holds text",
		"s = x'61'":                    "position 5: column s: it holds text",
		"ts > 2026-01-02":              "position 6: column ts: put a timestamptz value in 'single quotes'",
		"ts > '2026-02-30'":            "no such day",
		"day(ts) = 1":                  "position 1: a filter cannot call functions",
		"x is nan":                     "position 1: NAN does not apply to column x",
		"x like '1%'":                  "LIKE does not apply to column x",
		"s like '%x'":                  "position 8: LIKE matches only a prefix",
		"s like 'a_%'":                 `write \_ for the character itself`,
		`s like 'a\'`:                  "must be followed by",
		"tags = 'a'":                   "only be tested with IS NULL",
		"tags.element is null":         "inside a list or map",
		strings.Repeat("(", 1_000_000): "position 102: nested more than 100 levels",
	} {
		_, err := Parse(text, sample, nil)
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%.40s", text)
		require.ErrorContains(t, err, want)
	}
}

func TestTextOfAFilterCarriesItsZone(t *testing.T) {
	f := must(Parse("not (ts < '2026-01-02' or (st.a = 1 and x in (2, 3)))", sample, time.FixedZone("", 3600)))
	assert.Equal(t, "NOT ts < '2026-01-01T23:00:00+00:00' AND (NOT st.a = 1 OR NOT x IN (2, 3))", f.String())
	assert.Equal(t, []int{1, 4, 12}, f.IDs())
}

func TestAndOrTakeNilForEveryRow(t *testing.T) {
	f := must(Parse("x = 1", sample, nil))
	assert.Equal(t, []string{"x = 1", "true", "false", "true"}, []string{And(nil, f).String(), Or(f, nil).String(), Or().String(), And().String()})
}

func TestPartialFilterNeverRulesOutOnOtherColumns(t *testing.T) {
	for text, want := range map[string]Match{
		"x = 2 and other = 1": None, "x = 2 or other = 1": All, "not (x = 1 and other = 1)": All, "not (x = 1 or other)": None,
	} {
		f := must(ParsePartial(text, sample, nil))
		assert.Equal(t, want, f.Stats(func(id int) schema.ColumnStats { return Constant(id, schema.IntValue(nil, 1)) }), text)
	}
}

func TestEvalRefusesABatchThatDoesNotFit(t *testing.T) {
	_, err := must(Parse("x = 1", must(schema.ParseSchema("x long")), nil)).Eval(sampleBatch())
	require.ErrorContains(t, err, "column x is int32 in the batch")
	other := iceberg.NewSchema(0, iceberg.NestedField{ID: 99, Name: "x", Type: iceberg.Int32Type{}})
	_, err = must(Parse("x = 1", other, nil)).Eval(sampleBatch())
	require.ErrorContains(t, err, "lacks column x")
}

func TestDeletingFromNoonOfADay(t *testing.T) {
	spec := must(schema.ParsePartitionBy("day(ts)", sample))
	f := must(Parse("ts >= '2026-01-02T12:00'", sample, nil))
	for _, c := range []struct {
		day, from, to   string
		partition, want Match
	}{
		{"2026-01-01", "", "", None, None},
		{"2026-01-03", "", "", All, All},
		{"2026-01-02", "13:00", "20:00", Some, All},
		{"2026-01-02", "01:00", "09:00", Some, None},
		{"2026-01-02", "09:00", "15:00", Some, Some},
		{"2026-01-02", "", "", Some, Some},
	} {
		file := schema.DataFile{Rows: 10, Partition: schema.Partition{must(schema.ParseValue(iceberg.DateType{}, c.day, nil))}}
		if c.from != "" {
			at := func(clock string) schema.Value {
				return must(schema.ParseValue(iceberg.TimestampTzType{}, c.day+"T"+clock, nil))
			}
			file.Columns = []schema.ColumnStats{{ID: 4, Values: 10, NaNs: schema.Unknown, Lower: at(c.from), Upper: at(c.to)}}
		}
		assert.Equal(t, c.want, f.File(spec, &file), "%v", c)
		assert.Equal(t, c.partition, f.Partition(spec, file.Partition), "%v", c)
	}
}

func TestPartitionsDecide(t *testing.T) {
	for _, c := range []struct {
		by, row, filter string
		want            Match
	}{
		{"truncate(2, s)", "abz", "s not like 'abc%'", Some},
		{"truncate(2, s)", "abz", "s not like 'ab%'", None},
		{"truncate(2, s)", "abz", "s like 'a%'", All},
		{"truncate(2, s)", "abz", "s like 'abc%'", Some},
		{"truncate(2, s)", "abz", "s >= 'ac'", None},
		{"truncate(2, s)", "a", "s = 'a'", All},
		{"truncate(10, x)", "15", "x between 10 and 19", All},
		{"truncate(10, x)", "15", "x > 10", Some},
		{"truncate(10, x)", "-2147483648", "x < 0", Some},
		{"truncate(50, price)", "0.75", "price < 1", All},
		{"bucket(16, x)", "34", "x = 34", Some},
		{"bucket(16, x)", "34", "x in (35, 36)", None},
		{"bucket(16, x)", "34", "x != 35", All},
		{"bucket(16, x)", "34", "x > 100", Some},
		{"bucket(16, x)", "34", "x is null", None},
		{"month(ts)", "2026-02-10", "ts >= '2026-02-01' and ts < '2026-03-01'", All},
		{"hour(ts)", "2026-02-10T05:30", "ts >= '2026-02-10T06:00'", None},
		{`year("my col")`, "2026-02-10", `"my col" between '2026-01-01' and '2026-12-31'`, All},
		{"day(ts)", "1970-01-01", "ts = '1969-12-31T12:00'", Some},
		{"day(ts)", "1969-12-30", "ts = '1969-12-31T00:00:00.999999'", Some},
		{"day(ts)", "1969-12-30", "ts >= '1969-12-31T00:00:01'", None},
		{"hour(ts)", "-290308-12-22", "ts < '1970-01-01'", Some},
		{"hour(ts)", "+294247-01-10", "ts > '1970-01-01'", Some},
		{"d", "NaN", "d > 5", All},
		{"d", "-0.0", "d = 0", All},
		{"x", "null", "x != 5", None},
		{"bucket(4, x)", "null", "x is null", All},
	} {
		spec := must(schema.ParsePartitionBy(c.by, sample))
		typ, _ := sample.FindTypeByID(spec.Field(0).SourceID())
		var v schema.Value
		if c.row != "null" {
			v = must(schema.Transformer(spec.Field(0).Transform, typ))(nil, must(schema.ParseValue(typ, c.row, nil)))
		}
		f := must(Parse(c.filter, sample, nil))
		assert.Equal(t, c.want, f.Partition(spec, schema.Partition{v}), "%v", c)
		assert.Equal(t, c.want, f.Manifest(spec, []iceberg.FieldSummary{summarise(spec.Field(0).Transform.ResultType(typ), []schema.Value{v})}), "%v", c)
	}
}

func TestVoidAndUnknownTransformsProveNothing(t *testing.T) {
	for _, name := range []string{"void", "zorder"} {
		spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "p", Transform: must(iceberg.ParseTransform(name))})
		assert.Equal(t, Some, must(Parse("x is null", sample, nil)).Partition(spec, schema.Partition{nil}))
	}
}

func TestMetricsDecide(t *testing.T) {
	const unknown = schema.Unknown
	one, five, two := schema.IntValue(nil, 1), schema.IntValue(nil, 5), schema.DoubleValue(nil, 2)
	for _, c := range []struct {
		filter string
		stats  schema.ColumnStats
		want   Match
	}{
		{"x != 5", schema.ColumnStats{ID: 1, Values: 4, Nulls: 4}, None},
		{"x != 5", schema.ColumnStats{ID: 1, Values: 4, Nulls: 1, Lower: five, Upper: five}, None},
		{"x = 5", schema.ColumnStats{ID: 1, Values: 4, Lower: five, Upper: five}, All},
		{"x = 5", schema.ColumnStats{ID: 1, Values: 4, Nulls: unknown, Lower: five, Upper: five}, Some},
		{"x in (0, 6)", schema.ColumnStats{ID: 1, Values: 4, Lower: one, Upper: five}, None},
		{"x > 5", schema.ColumnStats{ID: 1, Values: 4, Upper: five}, None},
		{"x = 3", schema.ColumnStats{ID: 1, Values: 4, Lower: five, Upper: one}, Some},
		{"x = 3", schema.ColumnStats{ID: 1, Values: 4, Lower: schema.Value{1}, Upper: schema.Value{}}, Some},
		{"x is null", schema.ColumnStats{ID: 2}, Some},
		{"d < 3", schema.ColumnStats{ID: 2, Values: 4, Lower: two, Upper: two}, All},
		{"d < 3", schema.ColumnStats{ID: 2, Values: 4, NaNs: unknown, Lower: two, Upper: two}, Some},
		{"d > 3", schema.ColumnStats{ID: 2, Values: 4, NaNs: 1, Lower: two, Upper: two}, Some},
		{"d < 1", schema.ColumnStats{ID: 2, Values: 4, Lower: schema.DoubleValue(nil, math.NaN()), Upper: two}, Some},
		{"d is nan", schema.ColumnStats{ID: 2, Values: 4, NaNs: 4}, All},
		{"st.a >= 1", schema.ColumnStats{ID: 12, Values: 4, Lower: one, Upper: five}, All},
		{"st.a >= 1", schema.ColumnStats{ID: 12, Values: 3, Lower: one, Upper: five}, Some},
		{"st.a is null", schema.ColumnStats{ID: 12, Values: unknown}, Some},
	} {
		file := schema.DataFile{Rows: 4, Columns: []schema.ColumnStats{c.stats}}
		assert.Equal(t, c.want, must(Parse(c.filter, sample, nil)).File(*iceberg.UnpartitionedSpec, &file), "%v", c)
	}
}

func TestOnlyTheKeyOfAnEqualityDeleteCounts(t *testing.T) {
	file := schema.DataFile{Content: iceberg.EntryContentEqDeletes, Rows: 1, EqualityIDs: []int{1}, Columns: []schema.ColumnStats{
		Constant(1, schema.IntValue(nil, 1)), Constant(3, schema.Value("a")),
	}}
	assert.Equal(t, None, must(Parse("x = 2", sample, nil)).File(*iceberg.UnpartitionedSpec, &file))
	assert.Equal(t, Some, must(Parse("s = 'b'", sample, nil)).File(*iceberg.UnpartitionedSpec, &file))
}

func FuzzParse(f *testing.F) {
	for text := range language {
		f.Add(text)
	}
	batch := sampleBatch()
	f.Fuzz(func(t *testing.T, text string) {
		filter, err := Parse(text, sample, nil)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalidInput)
			return
		}
		rows := selected(filter, batch)
		again, err := Parse(filter.String(), sample, nil)
		require.NoError(t, err)
		require.Equal(t, rows, selected(again, batch))
		// Row 2 is null throughout.
		m := filter.Stats(func(id int) schema.ColumnStats { return Constant(id, nil) })
		require.Contains(t, []Match{Some, matchIf(must(filter.Eval(batch)).Value(2))}, m)
	})
}

func BenchmarkEval(b *testing.B) {
	const rows = 1 << 16
	sc := must(schema.ParseSchema("n long, d double, s string"))
	builder := array.NewRecordBuilder(memory.DefaultAllocator, must(schema.ToArrow(sc)))
	for i := range int64(rows) {
		n := i * 2654435761 % 1009
		schema.AppendValue(builder.Field(0), schema.LongValue(nil, n))
		schema.AppendValue(builder.Field(1), schema.DoubleValue(nil, float64(n)))
		schema.AppendValue(builder.Field(2), schema.Value("host-"+schema.Format(iceberg.Int64Type{}, schema.LongValue(nil, n))))
	}
	batch := builder.NewRecordBatch()
	for _, text := range []string{"n >= 500", "n in (1, 5, 9)", "d < 500", "s = 'host-7'", "s in ('host-7', 'host-9')", "s like 'host-1%'"} {
		f := must(Parse(text, sc, nil))
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				must(f.Eval(batch))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rows, "ns/row")
		})
	}
}
