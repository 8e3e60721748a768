package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
)

// ascending holds the edges of every primitive type, in order and as Format writes them.
var ascending = map[string][]string{
	"boolean":        {"false", "true"},
	"int":            {"-2147483648", "-1", "0", "255", "256", "2147483647"},
	"long":           {"-9223372036854775808", "-1", "0", "4294967296", "9223372036854775807"},
	"float":          {"-Infinity", "-3.4028235E38", "-1.0", "-0.0", "0.0", "1.4E-45", "0.1", "Infinity", "NaN"},
	"double":         {"-Infinity", "-1.5", "-0.0", "0.0", "4.9E-324", "0.001", "9999999.0", "1.0E7", "1.7976931348623157E308", "Infinity", "NaN"},
	"decimal(20,2)":  {"-999999999999999999.99", "-1.29", "-1.28", "-1.00", "-0.01", "0.00", "1.00", "1.27", "1.28", "999999999999999999.99"},
	"decimal(38,0)":  {"-" + strings.Repeat("9", 38), "-18446744073709551616", "0", "9223372036854775808", strings.Repeat("9", 38)},
	"decimal(38,38)": {"-0." + strings.Repeat("9", 38), "0." + strings.Repeat("0", 37) + "1"},
	"date":           {"-5877641-06-23", "-0001-12-31", "0000-02-29", "1969-12-31", "1970-01-01", "9999-12-31", "+5881580-07-11"},
	"time":           {"00:00:00", "00:00:00.000001", "23:59:59.999999"},
	"timestamp":      {"-290308-12-21T19:59:05.224192", "1969-12-31T23:59:59.999999", "1970-01-01T00:00:00", "+294247-01-10T04:00:54.775807"},
	"timestamptz":    {"0001-01-01T00:00:00+00:00", "2026-01-02T03:04:05.5+00:00"},
	"timestamp_ns":   {"1677-09-21T00:12:43.145224192", "1969-12-31T23:59:59.999999999", "2262-04-11T23:47:16.854775807"},
	"timestamptz_ns": {"1970-01-01T00:00:00+00:00", "1970-01-01T00:00:00.000000001+00:00"},
	"string":         {"", "\x00", "a", "ab", "é", "\uFFFD", "😀"},
	"uuid":           {"00000000-0000-0000-0000-000000000000", "7fffffff-ffff-ffff-ffff-ffffffffffff", "80000000-0000-0000-0000-000000000000"},
	"fixed[2]":       {"0000", "7fff", "8000"},
	"binary":         {"", "00", "7f", "80", "ff", "ff00"},
}

func TestEveryTypeKeepsItsValuesAndOrder(t *testing.T) {
	for name, texts := range ascending {
		t.Run(name, func(t *testing.T) {
			typ := typeOf(t, name)
			dt, err := ArrowType(typ)
			require.NoError(t, err)
			b := array.NewBuilder(memory.DefaultAllocator, dt)
			AppendValue(b, nil)
			for i, text := range texts {
				v := valueOf(t, typ, text)
				assert.Equal(t, text, Format(typ, v))
				assert.True(t, Valid(typ, v), text)
				assert.Equal(t, v, Widen(typ, v))
				AppendValue(b, v)
				for j, other := range texts {
					assert.Equal(t, cmp.Compare(i, j), Compare(typ)(v, valueOf(t, typ, other)), "%s against %s", text, other)
				}
			}
			arr := b.NewArray()
			assert.Nil(t, ValueAt(make([]byte, 8), arr, 0))
			for i, text := range texts {
				assert.Equal(t, valueOf(t, typ, text), ValueAt(nil, array.NewSlice(arr, 1, int64(arr.Len())), i), text)
			}
		})
	}
}

func TestValuesHaveTheSpecifiedBytes(t *testing.T) {
	for _, c := range [][3]string{
		{"int", "-2", "\xfe\xff\xff\xff"}, {"date", "1970-01-02", "\x01\x00\x00\x00"}, {"float", "1", "\x00\x00\x80\x3f"},
		{"time", "00:00:00.000258", "\x02\x01\x00\x00\x00\x00\x00\x00"}, {"boolean", "TRUE", "\x01"},
		{"decimal(9,2)", "0", "\x00"}, {"decimal(9,2)", "1.28", "\x00\x80"}, {"decimal(9,2)", "-1.28", "\x80"}, {"decimal(9,2)", "-1.29", "\xff\x7f"},
	} {
		assert.Equal(t, Value(c[2]), valueOf(t, typeOf(t, c[0]), c[1]), "%q", c)
	}
}

func TestBoundsFromBeforeAPromotion(t *testing.T) {
	for _, c := range [][4]string{
		{"int", "-7", "long", "-7"}, {"float", "0.1", "double", "0.10000000149011612"}, {"float", "-0.0", "double", "-0.0"},
		{"date", "1969-12-31", "timestamp", "1969-12-31T00:00:00"}, {"date", "2026-01-02", "timestamp_ns", "2026-01-02T00:00:00"},
	} {
		wide := typeOf(t, c[2])
		old, now := valueOf(t, typeOf(t, c[0]), c[1]), valueOf(t, wide, c[3])
		assert.Equal(t, now, Widen(wide, old))
		assert.Equal(t, c[3], Format(wide, old))
		assert.Zero(t, Compare(wide)(old, now))
	}
}

func TestParseValueNeverRoundsOrGuesses(t *testing.T) {
	for _, c := range [][3]string{
		{"int", "2147483648", "out of range"}, {"long", "1.5", "after the point"}, {"long", "0x10", "not a number"},
		{"long", "1/2", "not a number"}, {"long", "1e999999999", "not a number"}, {"int", "", "not a number"},
		{"decimal(4,2)", "100", "out of range"}, {"decimal(4,2)", "0.001", "after the point"},
		{"float", "1e39", "out of range"}, {"double", "0x1p2", "not a number"}, {"boolean", "1", "true or false"},
		{"date", "2026-02-29", "no such day"}, {"date", "2026-13-01", "no such day"}, {"date", "2026-01-02 10:00", "2026-01-02"},
		{"date", "+5881580-07-12", "out of range"}, {"time", "24:00", "15:04:05"}, {"time", "10:00Z", "15:04:05"},
		{"timestamp", "2026-01-02T03:04:05Z", "no zone"}, {"timestamp", "2026-01-02T03:04:05.0000001", "finer"},
		{"timestamptz", "2026-01-02T03:04:60", "write it as"}, {"timestamp_ns", "2262-04-12", "out of range"},
		{"string", "\xff", "UTF-8"}, {"uuid", "abc", "write it as"}, {"fixed[2]", "00", "1 bytes"}, {"binary", "0", "hexadecimal"},
	} {
		_, err := ParseValue(typeOf(t, c[0]), c[1], nil)
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%q", c)
		require.ErrorContains(t, err, c[2])
	}
}

func TestAZoneAppliesOnlyWhereOneIsNeeded(t *testing.T) {
	east := time.FixedZone("", 2*3600)
	for _, c := range [][3]string{
		{"timestamptz", "2026-01-02", "2026-01-01T22:00:00+00:00"},
		{"timestamptz", "2026-01-02 00:00 -00:30", "2026-01-02T00:30:00+00:00"},
		{"timestamptz", "2026-01-02t00:00:00z", "2026-01-02T00:00:00+00:00"},
		{"timestamp", "2026-01-02 7:05", "2026-01-02T07:05:00"},
	} {
		v, err := ParseValue(typeOf(t, c[0]), c[1], east)
		require.NoError(t, err)
		assert.Equal(t, c[2], Format(typeOf(t, c[0]), v))
	}
}

func TestDefaultsComeFromJSON(t *testing.T) {
	for _, c := range [][3]string{
		{"long", "1000000000000000", "1000000000000000"}, {"boolean", "true", "true"}, {"float", "0.1", "0.1"}, {"int", "null", "null"},
		{"decimal(9,2)", `"14.20"`, "14.20"}, {"binary", `"00FF"`, "00ff"}, {"string", `""`, ""},
		{"timestamptz", `"2017-11-16T22:31:08.123456+00:00"`, "2017-11-16T22:31:08.123456+00:00"},
	} {
		var decoded any
		require.NoError(t, json.Unmarshal([]byte(c[1]), &decoded))
		v, err := ParseDefault(typeOf(t, c[0]), decoded)
		require.NoError(t, err)
		assert.Equal(t, c[2], Format(typeOf(t, c[0]), v))
	}
	_, err := ParseDefault(iceberg.Int64Type{}, float64(1<<53+1))
	require.ErrorContains(t, err, "exactly")
}

func TestAnUpperBoundIsRoundedUp(t *testing.T) {
	for _, c := range []struct {
		typ, value   string
		width        int
		lower, upper Value
	}{
		{"string", "0123456789abcdef0123", 16, Value("0123456789abcdef"), Value("0123456789abcdeg")},
		{"string", "abc", 3, Value("abc"), Value("abc")},
		{"string", "abc", 0, Value("abc"), Value("abc")},
		{"string", "", 3, Value{}, Value{}},
		{"string", "\x7fx", 1, Value("\x7f"), Value("\u0080")},
		{"string", "\uD7FFx", 1, Value("\uD7FF"), Value("\uE000")},
		{"string", "\uFFFDx", 1, Value("\uFFFD"), Value("\uFFFE")},
		{"string", "a\U0010FFFFx", 2, Value("a\U0010FFFF"), Value("b")},
		{"string", "\U0010FFFF\U0010FFFFx", 2, Value("\U0010FFFF\U0010FFFF"), nil},
		{"string", "a\xff", 16, nil, nil},
		{"binary", "\x01\xff\x00", 2, Value("\x01\xff"), Value("\x02")},
		{"binary", "\xff\xff\x00", 2, Value("\xff\xff"), nil},
		{"fixed[3]", "abc", 2, Value("abc"), Value("abc")},
		{"double", string(DoubleValue(nil, math.NaN())), 16, nil, nil},
	} {
		v := Value(c.value)
		assert.Equal(t, c.lower, TruncateLower(typeOf(t, c.typ), v, c.width), "%q", c.value)
		assert.Equal(t, c.upper, TruncateUpper(typeOf(t, c.typ), v, c.width), "%q", c.value)
		assert.Equal(t, c.value, string(v), "the value itself must not change")
	}
	assert.Nil(t, TruncateLower(iceberg.BinaryType{}, nil, 4))
	assert.Nil(t, TruncateUpper(iceberg.StringType{}, nil, 4))
}

func TestCutBoundsEncloseTheirValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	runes := []rune{0, 'a', 0x7f, 0x7ff, 0xd7ff, 0xe000, 0xffff, 0x10fffe, 0x10ffff}
	for range 5000 {
		v, width := Value{}, 1+random.IntN(4)
		for range random.IntN(6) {
			v = utf8.AppendRune(v, runes[random.IntN(len(runes))])
		}
		for _, typ := range []iceberg.Type{iceberg.StringType{}, iceberg.BinaryType{}} {
			lower, upper := TruncateLower(typ, v, width), TruncateUpper(typ, v, width)
			require.True(t, lower != nil && bytes.HasPrefix(v, lower), "%q at %d", v, width)
			require.True(t, upper == nil || bytes.Compare(upper, v) >= 0, "%q at %d", v, width)
			if KindOf(typ) == String {
				require.True(t, utf8.Valid(upper) && utf8.RuneCount(upper) <= width, "%q at %d", v, width)
			}
		}
	}
}

func FuzzParseValue(f *testing.F) {
	for name, texts := range ascending {
		f.Add(name, texts[0])
	}
	f.Add("timestamptz", "2026-01-02 3:04 +0530")
	f.Fuzz(func(t *testing.T, name, text string) {
		_, field, err := ParseColumn("c " + name)
		if err != nil {
			return
		}
		Format(field.Type, Widen(field.Type, Value(text))) // Damaged bytes must not panic.
		v, err := ParseValue(field.Type, text, nil)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalidInput)
			return
		}
		require.Equal(t, v, valueOf(t, field.Type, Format(field.Type, v)))
	})
}
