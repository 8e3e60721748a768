package source

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
)

func conform(t *testing.T, columns string, arr arrow.Array) (string, error) {
	t.Helper()
	sc := parseSchema(t, columns)
	c, err := NewConformer(sc)
	require.NoError(t, err)
	out, err := c.Conform(array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field("V", arr.DataType())}, nil), []arrow.Array{arr}, int64(arr.Len())))
	if err != nil {
		require.ErrorIs(t, err, errs.ErrInvalidInput)
		return "", err
	}
	return strings.Join(show(t, sc, out), ";"), nil
}

func TestConformCastsOnlyWithoutLoss(t *testing.T) {
	prims := arrow.PrimitiveTypes
	nanos := &arrow.TimestampType{Unit: arrow.Nanosecond}
	pair := arrow.StructOf(field("b", texts), field("a", prims.Int32))
	for _, c := range []struct {
		from                   arrow.DataType
		values, to, want, fail string
	}{
		{from: int64s, values: `[1, null]`, to: "long, absent string", want: "1|∅;∅|∅"},
		{from: prims.Uint8, values: `[255]`, to: "int", want: "255"},
		{from: prims.Uint64, values: `["18446744073709551615"]`, to: "decimal(20,0)", want: "18446744073709551615"},
		{from: prims.Uint64, values: `["18446744073709551615"]`, to: "long", fail: "out of range"},
		{from: int64s, values: `[1, 2147483648]`, to: "int", fail: `row 2, column "v": cannot load "2147483648"`},
		{from: int64s, values: `["9007199254740992"]`, to: "double", want: "9.007199254740992E15"},
		{from: int64s, values: `["9007199254740993"]`, to: "double", fail: "cannot hold all of its digits"},
		{from: int64s, values: `[16777217]`, to: "float", fail: "cannot hold all of its digits"},
		{from: doubles, values: `[0.5, "NaN"]`, to: "float", want: "0.5;NaN"},
		{from: doubles, values: `[0.1]`, to: "float", fail: "cannot hold all of its digits"},
		{from: doubles, values: `[3]`, to: "long", want: "3"},
		{from: doubles, values: `[3.5]`, to: "long", fail: "cannot hold all of its digits"},
		{from: doubles, values: `["NaN"]`, to: "long", fail: "not a valid long"},
		{from: &arrow.Decimal256Type{Precision: 50, Scale: 3}, values: `["-1.500"]`, to: "decimal(3,1)", want: "-1.5"},
		{from: &arrow.Decimal128Type{Precision: 5, Scale: 2}, values: `["1.25"]`, to: "decimal(5,1)", fail: "cannot hold all of its digits"},
		{from: texts, values: `["007"]`, to: "long", fail: "does not convert to long without loss"},
		{from: int64s, values: `[7]`, to: "string", fail: "does not convert to string without loss"},
		{from: arrow.BinaryTypes.LargeString, values: `["é", ""]`, to: "string", want: "é;"},
		{from: arrow.BinaryTypes.StringView, values: `["longer than twelve bytes", null]`, to: "string", want: "longer than twelve bytes;∅"},
		{from: arrow.BinaryTypes.Binary, values: `["/w=="]`, to: "string", fail: "not valid UTF-8"},
		{from: arrow.BinaryTypes.Binary, values: `["/w=="]`, to: "fixed(2)", fail: "it has 1 bytes"},
		{from: &arrow.DictionaryType{IndexType: prims.Int8, ValueType: texts}, values: `["a", null, "a"]`, to: "string", want: "a;∅;a"},
		{from: arrow.RunEndEncodedOf(prims.Int32, int64s), values: `[1, 1, null]`, to: "long", want: "1;1;∅"},
		{from: arrow.Null, values: `[null]`, to: "list<int>", want: "∅"},
		{from: arrow.Null, values: `[null]`, to: "int not null", fail: "the column is required"},
		{from: int64s, values: `[1, null]`, to: "long not null", fail: "row 2"},
		{from: nanos, values: `[-1000]`, to: "timestamptz", want: "1969-12-31T23:59:59.999999+00:00"},
		{from: nanos, values: `[1]`, to: "timestamp", fail: "cannot hold all of its digits"},
		{from: &arrow.TimestampType{Unit: arrow.Second}, values: `[9300000000000]`, to: "timestamp", fail: "out of range"},
		{from: &arrow.TimestampType{Unit: arrow.Second, TimeZone: "+01:00"}, values: `[0]`, to: "timestamp", fail: "without loss"},
		{from: arrow.FixedWidthTypes.Date64, values: `[-86400000]`, to: "date", want: "1969-12-31"},
		{from: arrow.FixedWidthTypes.Time32ms, values: `[1500]`, to: "time", want: "00:00:01.5"},
		{from: arrow.FixedWidthTypes.Time64us, values: `[86400000000]`, to: "time", fail: "out of range"},
		{from: arrow.ListOf(int64s), values: `[[1], null, [2, null]]`, to: "list<long>", want: "[1];∅;[2 ∅]"},
		{from: arrow.LargeListViewOf(prims.Int8), values: `[[1], []]`, to: "list<long>", want: "[1];[]"},
		{from: arrow.FixedSizeListOf(2, prims.Float32), values: `[[1, 2], null]`, to: "list<float not null>", want: "[1.0 2.0];∅"},
		{from: arrow.ListOf(int64s), values: `[[null]]`, to: "list<long not null>", fail: `column "v.element"`},
		{from: arrow.MapOf(texts, int64s), values: `[[{"key":"k","value":1}], null]`, to: "map<string, long>", want: "{k:1};∅"},
		{from: arrow.MapOf(texts, int64s), values: `[[{"key":"k","value":1}], null]`, to: "map<string, int>", want: "{k:1};∅"},
		{from: pair, values: `[{"a":1,"b":"x"}, null]`, to: "struct<b string, a int>", want: "(x 1);∅"},
		{from: pair, values: `[{"a":1,"b":"x"}, null]`, to: "struct<a long not null, c date, B string>", want: "(1 ∅ x);∅"},
		{from: pair, values: `[{"a":1}]`, to: "struct<a int>", fail: `column "v.b": the table has no such column`},
	} {
		t.Run(c.from.String()+" to "+c.to, func(t *testing.T) {
			arr, _, err := array.FromJSON(memory.DefaultAllocator, c.from, strings.NewReader(c.values))
			require.NoError(t, err)
			got, err := conform(t, "v "+c.to, arr)
			if c.fail != "" {
				require.ErrorContains(t, err, c.fail)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, got)

			got, err = conform(t, "v "+c.to, array.NewSlice(arr, 1, int64(arr.Len())))
			require.NoError(t, err)
			_, rest, _ := strings.Cut(c.want, ";")
			assert.Equal(t, rest, got)
		})
	}
}

func TestConformChecksWhatArrowsTypesDoNotPromise(t *testing.T) {
	text := array.NewStringBuilder(memory.DefaultAllocator)
	text.AppendValues([]string{"\xc3", "\xa9"}, nil) // valid only end to end
	_, err := conform(t, "v string", text.NewArray())
	require.ErrorContains(t, err, "not valid UTF-8")

	decimals := array.NewDecimal128Builder(memory.DefaultAllocator, &arrow.Decimal128Type{Precision: 3, Scale: 1})
	decimals.Append(decimal128.FromI64(-1000))
	_, err = conform(t, "v decimal(3,1)", decimals.NewArray())
	require.ErrorContains(t, err, "out of range")
}

func TestConformBorrowsMemoryWithoutHoldingIt(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	in, _, err := array.RecordFromJSON(mem, arrow.NewSchema([]arrow.Field{field("l", arrow.ListOf(int64s))}, nil), strings.NewReader(`[{"l":[1]}]`))
	require.NoError(t, err)
	defer in.Release()
	c, err := NewConformer(parseSchema(t, "l list<long>"))
	require.NoError(t, err)
	out, err := c.Conform(in)
	require.NoError(t, err)
	values := func(b arrow.RecordBatch) *int64 {
		return &b.Column(0).(*array.List).ListValues().(*array.Int64).Values()[0]
	}
	assert.Same(t, values(in), values(out))
}
