package schema

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

const everyType = `b boolean, i int not null, l long, f float, d double, price decimal(10,2), day date, t time, ts timestamp, ` +
	`tz timestamptz, ns timestamp_ns, tzns timestamptz_ns, s string, u uuid, fx fixed[3], bin binary, tags list<string not null>, ` +
	`m map<string, list<int> not null>, st struct<a int, "b c" struct<x long not null>>, "say ""hi""" int, "a.b" int, größe int`

func TestSchemaReadsBackFromTextAndArrow(t *testing.T) {
	sc := schemaOf(t, everyType)
	assert.Equal(t, everyType, FormatSchema(sc))

	canonical, err := ToArrow(sc)
	require.NoError(t, err)
	back, err := FromArrow(canonical, 3)
	require.NoError(t, err)
	assert.True(t, sc.Equals(back), back.String())

	var got, want []int
	var collect func([]arrow.Field)
	collect = func(fields []arrow.Field) {
		for _, f := range fields {
			id, _ := FieldID(f)
			got = append(got, id)
			switch dt := f.Type.(type) {
			case *arrow.MapType:
				collect([]arrow.Field{dt.KeyField(), dt.ItemField()})
			case arrow.NestedType:
				collect(dt.Fields())
			}
		}
	}
	collect(canonical.Fields())
	for c := range Columns(sc) {
		want = append(want, c.ID)
	}
	assert.Equal(t, want, got, "ids at every depth")
	assert.Equal(t, []int{17, 23, 18, 24, 25, 26, 19, 27, 28, 29, 20, 21, 22}, want[16:])
}

func TestSchemaTakesSQLSpellings(t *testing.T) {
	sc := schemaOf(t, "ID BIGINT NOT NULL COMMENT 'it''s the key',\n`a b` ARRAY<STRUCT<x: Integer>>, f fixed(2), d decimal(5)")
	assert.Equal(t, `ID long not null, "a b" list<struct<x int>>, f fixed[2], d decimal(5,0)`, FormatSchema(sc))
	assert.Equal(t, "it's the key", sc.Field(0).Doc)
}

func TestSchemaErrorsSayWhere(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "position 1: expected a column name, found the end",
		"id":                         "position 3: expected a type, found the end",
		"é lung":                     `position 3: "lung" is not a type`,
		"id long,":                   "position 9: expected a column name",
		"id long name string":        `position 9: expected "," or the end, found "name"`,
		"id long, id int":            `position 10: two columns are named "id"`,
		`a struct<b int>, "a.b" int`: `two columns are named "a.b"`,
		"d decimal(39,0)":            "position 11: expected a precision from 1 to 38",
		"d decimal(2,3)":             "position 13: expected a scale from 0 to 2",
		"f fixed[0]":                 "position 9: expected a length",
		"l list<int":                 `position 11: expected ">"`,
		"s struct< >":                "position 11: expected a column name",
		`"id long`:                   "position 1: the quote",
		`"" long`:                    "position 1: a name cannot be empty",
		"my-col int":                 "position 3: unexpected character '-'",
		"2nd int":                    `position 1: "2nd" is not a number`,
		"g geography('a', 'b')":      `"b" is no algorithm`,
		"g geometry(srid)":           "expected a coordinate reference system in single quotes",
		"x " + strings.Repeat("list<", 1_000_000): "nested more than 100 levels",
		strings.Repeat(" ", syntax.MaxLength+1):   "the limit is 16777216",
	} {
		_, err := ParseSchema(text)
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%.40s", text)
		require.ErrorContains(t, err, want)
	}
}

func TestOpaqueTypesKeepTheirParametersInTextAndInArrow(t *testing.T) {
	const text = "v variant not null, l list<variant>, a geometry, b geometry('it''s'), c geography, d geography('srid:4326', 'karney')"
	sc := schemaOf(t, text)
	assert.Equal(t, text, FormatSchema(sc))
	exported, err := ExportSchema(sc)
	require.NoError(t, err)
	back, err := FromArrow(exported, 3)
	require.NoError(t, err)
	assert.Equal(t, text, FormatSchema(back))
	require.ErrorContains(t, Check(schemaOf(t, "u unknown not null"), 3), "cannot be required")
}

func TestTheTypesOfVersion3NeedIt(t *testing.T) {
	for _, name := range []string{"variant", "geometry", "geography", "unknown"} {
		sc := schemaOf(t, "s struct<c "+name+">")
		require.ErrorContains(t, Check(sc, 2), "column s.c: the type "+name+" needs FormatVersion 3")
		require.NoError(t, Check(sc, 3))
	}
	nanos := schemaOf(t, "s struct<at timestamp_ns>")
	require.ErrorContains(t, Check(nanos, 2), "column s.at: the type timestamp_ns needs FormatVersion 3")
	require.NoError(t, Check(nanos, 3))
}

func TestFromArrowWidensOrRefuses(t *testing.T) {
	convert := func(dt arrow.DataType) (*iceberg.Schema, error) {
		return FromArrow(arrow.NewSchema([]arrow.Field{{Name: "c", Type: dt, Nullable: true}}, nil), 2)
	}
	for dt, want := range map[arrow.DataType]string{
		arrow.PrimitiveTypes.Int8:                                                     "int",
		arrow.PrimitiveTypes.Uint16:                                                   "int",
		arrow.PrimitiveTypes.Uint32:                                                   "long",
		arrow.PrimitiveTypes.Uint64:                                                   "decimal(20,0)",
		arrow.FixedWidthTypes.Float16:                                                 "float",
		arrow.FixedWidthTypes.Date64:                                                  "date",
		arrow.FixedWidthTypes.Time32s:                                                 "time",
		arrow.FixedWidthTypes.Timestamp_ns:                                            "timestamptz",
		&arrow.TimestampType{Unit: arrow.Second}:                                      "timestamp",
		&arrow.Decimal256Type{Precision: 38, Scale: 2}:                                "decimal(38,2)",
		&arrow.Decimal128Type{Precision: 5, Scale: -2}:                                "decimal(7,0)",
		&arrow.Decimal32Type{Precision: 2, Scale: 5}:                                  "decimal(5,5)",
		&arrow.Decimal256Type{Precision: 50, Scale: 2}:                                "decimal(38,2)",
		&arrow.Decimal256Type{Precision: 76, Scale: 38}:                               "decimal(38,18)",
		&arrow.Decimal256Type{Precision: 40, Scale: 35}:                               "decimal(38,33)",
		arrow.FixedWidthTypes.Duration_s:                                              "decimal(28,9)",
		arrow.FixedWidthTypes.MonthInterval:                                           "string",
		arrow.Null:                                                                    "string",
		arrow.BinaryTypes.StringView:                                                  "string",
		arrow.BinaryTypes.LargeBinary:                                                 "binary",
		extensions.NewUUIDType():                                                      "uuid",
		arrow.LargeListOf(arrow.PrimitiveTypes.Uint8):                                 "list<int>",
		arrow.FixedSizeListOfNonNullable(3, arrow.PrimitiveTypes.Float32):             "vector(3)",
		arrow.FixedSizeListOfNonNullable(3, arrow.PrimitiveTypes.Float64):             "list<double not null>",
		arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64): "long",
		&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}: "string",
	} {
		sc, err := convert(dt)
		require.NoError(t, err)
		assert.Equal(t, "c "+want, FormatSchema(sc))
	}
	for _, dt := range []arrow.DataType{
		arrow.SparseUnionOf(nil, nil), arrow.ListOf(arrow.SparseUnionOf(nil, nil)),
	} {
		_, err := convert(dt)
		require.ErrorIs(t, err, errors.ErrUnsupported, "%s", dt)
		require.ErrorContains(t, err, `column "c"`)
	}
	_, err := convert(arrow.StructOf())
	require.ErrorContains(t, err, "struct without fields")
}

func TestFindSaysWhenANameNeedsQuotes(t *testing.T) {
	sc := schemaOf(t, `"User Id" int, total int`)
	_, err := Find(sc, "User")
	require.EqualError(t, err, `there is no column "User"; choose from "User Id", total; a name such as "User Id" needs its double quotes`)
	_, err = Find(sc, "tot")
	require.EqualError(t, err, `there is no column "tot"; choose from "User Id", total`)
}

func TestFindForgivesCaseUnlessAmbiguous(t *testing.T) {
	sc := schemaOf(t, `ab int, AB int, Name string not null, s struct<x int not null>, "p.q" int, l list<int>`)
	for path, want := range map[string]string{"ab": "ab", "AB": "AB", "name": "Name", "S.X": "s.x", "p.q": `"p.q"`} {
		c, err := Find(sc, strings.Split(path, ".")...)
		require.NoError(t, err)
		assert.Equal(t, want, c.FullName())
		assert.Equal(t, want != "Name", c.Nullable, path)
	}
	for path, want := range map[string]string{"Ab": "any of ab, AB", "nope": "choose from ab, AB, Name", "s.y": `"s.y"; choose from x`, "ab.c": "ab has no fields"} {
		_, err := Find(sc, strings.Split(path, ".")...)
		require.ErrorContains(t, err, want)
	}
}

func TestPartitionBy(t *testing.T) {
	sc := schemaOf(t, everyType)
	spec, err := ParsePartitionBy(`DAYS(ts), bucket(l, 16), truncate(4, s) as prefix, st."b c".x, day`, sc)
	require.NoError(t, err)
	assert.Equal(t, `day(ts), bucket(16, l), truncate(4, s), st."b c".x, day`, FormatPartitionBy(spec, sc))
	for i, name := range []string{"ts_day", "l_bucket_16", "prefix", "st.b c.x", "day"} {
		assert.Equal(t, name, spec.Field(i).Name)
		assert.Equal(t, 1000+i, spec.Field(i).FieldID)
	}
	spec, err = ParsePartitionBy(" ", sc)
	require.NoError(t, err)
	assert.Zero(t, spec.NumFields())

	for text, want := range map[string]string{
		"i, nope":           `position 4: there is no column "nope"`,
		"week(ts)":          `position 1: "week" is not a transform`,
		"bucket(l)":         "position 1: bucket needs a number",
		"bucket(0, l)":      "position 8: expected a number from 1",
		"hour(day)":         "position 1: column day: the transform hour does not apply to the type date",
		"day(ts), hour(ts)": "position 10: column ts is already partitioned by day",
		"i, identity(i)":    "position 4: i is listed twice",
		"day(ts) as s":      "like a column",
		"i as p, l as p":    `two partition fields are named "p"`,
		"tags":              "not a single primitive value",
		"tags.element":      "not a single primitive value",
		"day(ts":            `position 7: expected ")"`,
	} {
		_, err := ParsePartitionBy(text, sc)
		require.ErrorIs(t, err, errs.ErrInvalidInput, text)
		require.ErrorContains(t, err, want)
	}
}

func TestSortByPutsNullsAsSparkDoes(t *testing.T) {
	sc := schemaOf(t, "a int, b int, c int, d timestamp")
	order, err := ParseSortBy("a ASC, b desc, c nulls last, day(d) desc nulls first", sc)
	require.NoError(t, err)
	same := iceberg.IdentityTransform{}
	assert.Equal(t, SortOrder{ID: 1, Fields: []SortField{
		{1, same, false, true}, {2, same, true, false}, {3, same, false, false}, {4, iceberg.DayTransform{}, true, true},
	}}, order)
	assert.Equal(t, "a, b desc, c nulls last, day(d) desc nulls first", FormatSortBy(order, sc))

	order, err = ParseSortBy("", sc)
	require.NoError(t, err)
	assert.Zero(t, order)
	for text, want := range map[string]string{"a nulls": `position 8: expected "first" or "last"`, "a, a desc": "twice", "a up": `position 3: expected ","`} {
		_, err := ParseSortBy(text, sc)
		require.ErrorContains(t, err, want)
	}
}

func TestAKeyBecomesRequired(t *testing.T) {
	sc := schemaOf(t, "id long, s struct<a int, b int>, f float")
	keyed, err := WithKey("s.b, ID", sc)
	require.NoError(t, err)
	assert.Equal(t, "id long not null, s struct<a int, b int not null> not null, f float", FormatSchema(keyed))
	assert.Equal(t, "s.b, id", FormatKey(keyed))
	assert.Equal(t, "id long, s struct<a int, b int>, f float", FormatSchema(sc), "the original must not change")
	for text, want := range map[string]string{"f": "cannot be part of a key", "bucket(2, id)": "not transforms", "s": "not a single"} {
		_, err := WithKey(text, sc)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParseSchema(f *testing.F) {
	f.Add(everyType)
	f.Add("`a` ARRAY<STRUCT<x: Integer>> comment 'c'")
	f.Fuzz(func(t *testing.T, text string) {
		sc, err := ParseSchema(text)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalidInput)
			return
		}
		require.Equal(t, FormatSchema(sc), FormatSchema(schemaOf(t, FormatSchema(sc))))
		_, err = ToArrow(sc)
		require.NoError(t, err)
	})
}

func FuzzParseLayout(f *testing.F) {
	f.Add(`day(ts), bucket(l, 16) as shard, st."b c".x`)
	f.Add("truncate(4, s) desc nulls first, a.b")
	sc := schemaOf(f, everyType)
	f.Fuzz(func(t *testing.T, text string) {
		if spec, err := ParsePartitionBy(text, sc); err == nil {
			again, err := ParsePartitionBy(FormatPartitionBy(spec, sc), sc)
			require.NoError(t, err)
			require.Equal(t, FormatPartitionBy(spec, sc), FormatPartitionBy(again, sc))
		}
		if order, err := ParseSortBy(text, sc); err == nil {
			again, err := ParseSortBy(FormatSortBy(order, sc), sc)
			require.NoError(t, err)
			require.Equal(t, order, again)
		}
		if keyed, err := WithKey(text, sc); err == nil {
			again, err := WithKey(FormatKey(keyed), sc)
			require.NoError(t, err)
			require.True(t, keyed.Equals(again))
		}
	})
}
