package schema

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
)

func typeOf(t testing.TB, name string) iceberg.Type {
	t.Helper()
	_, f, err := ParseColumn("c " + name)
	require.NoError(t, err)
	return f.Type
}

func valueOf(t testing.TB, typ iceberg.Type, text string) Value {
	t.Helper()
	v, err := ParseValue(typ, text, nil)
	require.NoError(t, err)
	return v
}

func schemaOf(t testing.TB, text string) *iceberg.Schema {
	t.Helper()
	sc, err := ParseSchema(text)
	require.NoError(t, err)
	return sc
}

// The hashes are those of the Iceberg specification, appendix B.
func TestBucketHashesAsTheSpecificationSays(t *testing.T) {
	for _, c := range []struct {
		typ, value string
		hash       int32
	}{
		{"int", "34", 2017239379},
		{"long", "34", 2017239379},
		{"decimal(9,2)", "14.20", -500754589},
		{"date", "2017-11-16", -653330422},
		{"time", "22:31:08", -662762989},
		{"timestamp", "2017-11-16T22:31:08", -2047944441},
		{"timestamp", "2017-11-16T22:31:08.000001", -1207196810},
		{"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
		{"timestamptz", "2017-11-16T14:31:08.000001-08:00", -1207196810},
		{"timestamp_ns", "2017-11-16T22:31:08", -2047944441},
		{"timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810},
		{"timestamptz_ns", "2017-11-16T14:31:08.000001001-08:00", -1207196810},
		{"string", "iceberg", 1210000089},
		{"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
		{"fixed[4]", "00010203", -188683207},
		{"binary", "00010203", -188683207},
	} {
		typ := typeOf(t, c.typ)
		for _, n := range []int32{1, 16, 1000, math.MaxInt32} {
			apply, err := Transformer(iceberg.BucketTransform{NumBuckets: int(n)}, typ)
			require.NoError(t, err)
			assert.Equal(t, IntValue(nil, (c.hash&math.MaxInt32)%n), apply(nil, valueOf(t, typ, c.value)), "%v in %d buckets", c, n)
		}
	}
}

func TestTransformsAtTheEdges(t *testing.T) {
	for _, c := range [][4]string{
		{"truncate[10]", "int", "1", "0"},
		{"truncate[10]", "int", "-1", "-10"},
		{"truncate[10]", "int", "-10", "-10"},
		{"truncate[10]", "int", "2147483647", "2147483640"},
		{"truncate[10]", "int", "-2147483648", "2147483646"},
		{"truncate[10]", "long", "-2147483648", "-2147483650"},
		{"truncate[10]", "long", "-9223372036854775808", "9223372036854775806"},
		{"truncate[50]", "decimal(9,2)", "10.65", "10.50"},
		{"truncate[10]", "decimal(9,2)", "-0.05", "-0.10"},
		{"truncate[10]", "decimal(2,0)", "-99", "-100"},
		{"truncate[7]", "decimal(38,0)", strings.Repeat("9", 38), strings.Repeat("9", 37) + "8"},
		{"truncate[3]", "string", "iceberg", "ice"},
		{"truncate[2]", "string", "é😀x", "é😀"},
		{"truncate[2]", "string", "😀", "😀"},
		{"truncate[2]", "string", "", ""},
		{"truncate[3]", "binary", "0102030405", "010203"},
		{"truncate[1]", "binary", "c3a9", "c3"},
		{"year", "date", "1969-12-31", "-1"},
		{"year", "date", "0001-01-01", "-1969"},
		{"year", "date", "+5881580-07-11", "5879610"},
		{"month", "date", "1969-12-01", "-1"},
		{"month", "date", "1969-11-30", "-2"},
		{"month", "timestamptz", "2017-12-01T00:30:00+01:00", "574"},
		{"day", "date", "1969-12-31", "1969-12-31"},
		{"day", "timestamp", "1969-12-31T23:59:59.999999", "1969-12-31"},
		{"day", "timestamp", "1969-12-31T00:00:00", "1969-12-31"},
		{"day", "timestamp_ns", "1969-12-31T23:59:59.999999999", "1969-12-31"},
		{"hour", "timestamp", "1969-12-31T23:00:00", "-1"},
		{"hour", "timestamp", "1969-12-31T22:59:59.999999", "-2"},
		{"hour", "timestamptz_ns", "1970-01-01T00:59:59.999999999Z", "0"},
		{"hour", "timestamp", "+294247-01-10T04:00:54.775807", "-1732919508"},
		{"identity", "double", "-0.0", "-0.0"},
		{"identity", "string", "", ""},
		{"void", "long", "1", "null"},
	} {
		tr, err := iceberg.ParseTransform(c[0])
		require.NoError(t, err)
		typ := typeOf(t, c[1])
		apply, err := Transformer(tr, typ)
		require.NoError(t, err)
		v := valueOf(t, typ, c[2])
		assert.Equal(t, c[3], Format(tr.ResultType(typ), apply(nil, v)), "%v", c)
		assert.Nil(t, apply(make([]byte, 16), nil), "null in %v", c)

		dst := make([]byte, 32)
		assert.Zero(t, testing.AllocsPerRun(3, func() { apply(dst, v) }), "allocations in %v", c)
		assert.Equal(t, c[3], Format(tr.ResultType(typ), apply(v, v)), "in place, %v", c)
	}
}

func TestEqualValuesShareAPartition(t *testing.T) {
	for _, c := range []struct {
		transform, typ string
		a, b           Value
	}{
		{"identity", "double", LongValue(nil, -1), DoubleValue(nil, math.NaN())},
		{"identity", "float", IntValue(nil, -1), IntValue(nil, 0x7fc00000)},
		{"identity", "long", IntValue(nil, -5), LongValue(nil, -5)},
		{"identity", "decimal(9,2)", Value{0xff, 0xff, 0x80}, Value{0x80}},
		{"bucket[1000]", "decimal(9,2)", Value{0, 0, 0x05, 0x8c}, Value{0x05, 0x8c}},
	} {
		tr, err := iceberg.ParseTransform(c.transform)
		require.NoError(t, err)
		apply, err := Transformer(tr, typeOf(t, c.typ))
		require.NoError(t, err)
		assert.Equal(t, apply(nil, c.a), apply(nil, c.b), "%v", c)
	}
	assert.NotEqual(t, Partition{nil}.Key(), Partition{{}}.Key())
	assert.NotEqual(t, Partition{{1}, {}}.Key(), Partition{{}, {1}}.Key())
}

func TestTransformsRefuseOtherTypes(t *testing.T) {
	for _, c := range [][2]string{
		{"bucket[4]", "double"}, {"bucket[4]", "boolean"}, {"truncate[4]", "uuid"}, {"truncate[4]", "fixed[8]"},
		{"truncate[4]", "date"}, {"hour", "date"}, {"day", "time"}, {"year", "long"}, {"identity", "list<int>"},
	} {
		tr, err := iceberg.ParseTransform(c[0])
		require.NoError(t, err)
		_, err = Transformer(tr, typeOf(t, c[1]))
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%v", c)
	}
	_, err := Transformer(iceberg.BucketTransform{}, iceberg.Int32Type{})
	require.ErrorIs(t, err, errs.ErrInvalidInput)
	unknown, err := iceberg.ParseTransform("zorder")
	require.NoError(t, err)
	_, err = Transformer(unknown, iceberg.Int32Type{})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "zorder")
}

func TestPartitionPathEscapesNamesAndValues(t *testing.T) {
	for _, c := range [][4]string{
		{`"data#1" string`, `"data#1"`, "a b/c", "data%231=a+b%2Fc"},
		{`"../x" string`, `"../x"`, "..", "..%2Fx=.."},
		{"s string", "s", "*~é=%+", "s=*%7E%C3%A9%3D%25%2B"},
		{"s string", "s", "%2A", "s=%252A"},
		{"s string", "s", "", "s="},
		{"s string", "s", strings.Repeat("é", 100), "s=" + strings.Repeat("%C3%A9", 42)},
		{"b binary", "b", "fbff", "b=%2B%2F8%3D"},
		{"d double", "d", "1e10", "d=1.0E10"},
		{"p decimal(9,2)", "truncate(50, p)", "10.65", "p_trunc_50=10.50"},
		{"ts timestamptz", "ts", "2026-01-02T03:04:05Z", "ts=2026-01-02T03%3A04%3A05%2B00%3A00"},
		{"ts timestamp", "year(ts)", "1969-06-01", "ts_year=1969"},
		{"ts timestamp", "month(ts)", "1969-06-01", "ts_month=1969-06"},
		{"ts timestamp", "day(ts)", "1969-06-01T05:00", "ts_day=1969-06-01"},
		{"ts timestamp", "hour(ts)", "1969-06-01T05:59", "ts_hour=1969-06-01-05"},
	} {
		sc := schemaOf(t, c[0])
		spec, err := ParsePartitionBy(c[1], sc)
		require.NoError(t, err)
		apply, err := Transformer(spec.Field(0).Transform, sc.Field(0).Type)
		require.NoError(t, err)
		assert.Equal(t, c[3], PartitionPath(spec, sc, Partition{apply(nil, valueOf(t, sc.Field(0).Type, c[2]))}))
	}

	sc := schemaOf(t, "ts timestamp, id long")
	spec, err := ParsePartitionBy("day(ts), id", sc)
	require.NoError(t, err)
	assert.Equal(t, "ts_day=null/id=7", PartitionPath(spec, sc, Partition{nil, IntValue(nil, 7)}))
	assert.Equal(t, "ts_day=1970-01-02/id=07000000", PartitionPath(spec, schemaOf(t, "ts timestamp"), Partition{IntValue(nil, 1), IntValue(nil, 7)}),
		"a dropped source column")
	assert.Empty(t, PartitionPath(*iceberg.UnpartitionedSpec, sc, nil))
}
