package source

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/schema/variant"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func isRefusal(err error) bool {
	return errors.Is(err, errs.ErrInvalidInput) || errors.Is(err, errs.ErrBudget) || errors.Is(err, errors.ErrUnsupported)
}

// checkAnyText reads a text whole and in tiny blocks. It must be refused as bad input, or give the
// same table both ways: neither the cuts nor the smaller sample may show.
func checkAnyText(t *testing.T, name, text string) {
	c := Config{Store: storetest.NewMemory(), Budget: budget.New(smallBudget, 1, "")}
	require.NoError(t, store.WriteAll(t.Context(), c.Store, "s3://b/"+name, []byte(text)))
	refused := func(err error) bool {
		require.True(t, err == nil || isRefusal(err), "%v", err)
		return err != nil
	}
	_, err := load(t, open(t, c), everyType, ReadOptions{Reject: func(Reject) error { return nil }})
	refused(err)

	// Detection looks at the first block, so it is left out of the comparison.
	c.Options = Options{Delimiter: ",", Quote: `"`, SkipRows: new(0), Encoding: "utf-8"}
	want, err := create(t, open(t, c), "")
	if refused(err) || strings.Contains(text, ", ") || name == "in.json" && !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{}\n") {
		return
	}
	s := open(t, c)
	s.buffers = &textio.Buffers{Size: 16, Limit: smallBudget}
	got, err := create(t, s, "")
	require.NoError(t, err)
	got.retried = want.retried
	require.Equal(t, want, got)
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{
		"i,l,d,m,day\n1,2,3.5,\"1,234.5\",31/01/2024\n\n007,,1e3,-1,2024-01-01 10:00\r\n",
		"Title\n\nb;t;ts;tz\ntrue;10:00;1 Jan 2024;2024-01-01T10:00:00.5+01:00\n",
		"li,ma,st,u,x,y,\n[1],\"{\"\"1\"\":[]}\",{},,00ff,\"a\nb\",\n",
		"\xff\xfes\x00\n\x00a\x00", "s\n\xe9\n", "\x1f\x8b\x08", "sep=;\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkAnyText(t, "in.csv", text) })
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		"{}\n" + `{"i":1,"d":NaN,"s":{"a":[]},"li":[1,null],"ma":{"1":["a"]},"st":{"a":1,"b":"2024-01-01"}}` + "\n" + `{"I":0.5,"d":"inf","st":null}`,
		`[{"ts":"2024-01-01","b":true,"m":"1.50"},{"ts":"2024-01-01T10:00","b":null},{"l":[[],[{"a":1}]]}]`,
		"{\n\"s\":\"\\u00e9\"\n}{}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkAnyText(t, "in.json", text) })
}

// FuzzVariantText checks that whatever JSON a variant column takes is encoded soundly.
func FuzzVariantText(f *testing.F) {
	for _, seed := range []string{`{"b":[1,{"a":null}],"a":"\u00e9\ud83d\ude00"}`, `{"a":1,"a":2}`, `[-0.0,1.50,1e-400,NaN,99999999999999999999]`, `["\ud83d",`} {
		f.Add([]byte(seed))
	}
	sc := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "v", Type: iceberg.VariantType{}})
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := NewConformer(sc)
		require.NoError(t, err)
		b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field("v", texts)}, nil))
		b.Field(0).(*array.StringBuilder).Append(string(text))
		rows, err := c.Conform(b.NewRecordBatch())
		if err != nil {
			require.True(t, isRefusal(err), "%v", err)
		} else if v := rows.Column(0).(*array.Struct); v.IsValid(0) {
			keys, _, err := variant.Check(v.Field(0).(*array.Binary).Value(0), v.Field(1).(*array.Binary).Value(0))
			require.NoError(t, err)
			require.False(t, keys.Disordered)
		}
	})
}

func FuzzArrow(f *testing.F) {
	batch := batchOf(f, `[{"s":"abc","v":"a string of more than twelve bytes","d":"x","l":[1,2],"m":[{"key":"k","value":1.5}]},{}]`,
		field("s", texts), field("v", arrow.BinaryTypes.StringView), field("l", arrow.ListOf(int64s)), field("m", arrow.MapOf(texts, doubles)),
		field("d", &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: texts}))
	f.Add(asArrow(f, batch, true))
	f.Add(asArrow(f, batch, false))
	f.Fuzz(func(t *testing.T, data string) {
		c := Config{Store: storetest.NewMemory(), Budget: budget.New(smallBudget, 1, t.TempDir())}
		require.NoError(t, store.WriteAll(t.Context(), c.Store, "s3://b/in.arrow", []byte(data)))
		if _, err := create(t, open(t, c), ""); err != nil {
			require.True(t, isRefusal(err), "%v", err)
		}
	})
}
