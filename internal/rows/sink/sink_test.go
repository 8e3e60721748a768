package sink_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

type row = rowtest.Row

func parse(t *testing.T, columns string) *iceberg.Schema {
	t.Helper()
	sc, err := schema.ParseSchema(columns)
	require.NoError(t, err)
	return sc
}

// write writes rows as two slices of one batch.
func write(t *testing.T, c sink.Config, rows ...row) (string, error) {
	t.Helper()
	var out bytes.Buffer
	c.Budget = budget.New(64<<20, 1, t.TempDir())
	batch, cut := rowtest.Batch(c.Schema, rows), int64(len(rows)/3)
	n, err := sink.Copy(t.Context(), &out, c, func(yield func(arrow.RecordBatch, error) bool) {
		_ = len(rows) > 0 && yield(batch.NewSlice(0, cut), nil) && yield(batch.NewSlice(cut, batch.NumRows()), nil)
	})
	if err == nil {
		assert.EqualValues(t, len(rows), n)
	}
	return out.String(), err
}

func mustWrite(t *testing.T, c sink.Config, rows ...row) string {
	t.Helper()
	text, err := write(t, c, rows...)
	require.NoError(t, err)
	return text
}

// anyNaN hides the one bit by which Go's NaN differs from Java's. Text cannot carry it.
var anyNaN = strings.NewReplacer(fmt.Sprintf("%#v", schema.DoubleValue(nil, math.NaN()))[len("[]byte"):], "{0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0xf8, 0x7f}")

func TestEveryFormatLoadsBackUnchanged(t *testing.T) {
	sc := parse(t, rowtest.Primitives+", n timestamptz_ns, "+rowtest.Nested+", keys map<struct<a: int>, date>, bytes map<binary, double>")
	all := rowtest.Random(rand.New(rand.NewPCG(1, 8)), sc, 400, 60)
	for i, awkward := range []string{`"`, `a,"b"`, " padded ", "line\r\nend\n", "\x1b[0m\u009b\u202e", "null", "\ufeffmark", `back\slash`, "a;b|c\td"} {
		all[i][13] = schema.Value(awkward)
	}
	for _, format := range []string{sink.CSV, sink.JSONL, sink.Parquet, sink.Arrow, sink.ArrowFile} {
		for _, rows := range [][]row{all, nil} {
			files := storetest.NewMemory()
			require.NoError(t, store.WriteAll(t.Context(), files, "/out", []byte(mustWrite(t, sink.Config{Format: format, Schema: sc}, rows...))))
			src, err := source.Open(t.Context(), source.Config{Store: files, Budget: budget.New(64<<20, 1, "")}, "/out")
			require.NoError(t, err, format)
			var got []row
			for batch, err := range src.Read(t.Context(), source.ReadOptions{Schema: sc}) {
				require.NoError(t, err, format)
				got = append(got, rowtest.Rows(sc, batch)...)
			}
			src.Close()
			require.Len(t, got, len(rows), format)
			for i := range rows {
				require.Equal(t, anyNaN.Replace(fmt.Sprintf("%#v", rows[i])), anyNaN.Replace(fmt.Sprintf("%#v", got[i])), "%s, row %d", format, i)
			}
		}
	}
}

func TestTimesAndDecimalsAreSpelledAsEverywhereElse(t *testing.T) {
	sc := parse(t, "a date, b timestamp, c timestamptz, d timestamp_ns, e decimal(9,0), f decimal(18,18), g decimal(38,30), h decimal(38,2)")
	rows := rowtest.Random(rand.New(rand.NewPCG(1, 9)), sc, 2000, 3000)
	lines := strings.Split(mustWrite(t, sink.Config{Format: sink.CSV, Schema: sc}, rows...), "\n")
	for i, r := range rows {
		for j, cell := range strings.Split(lines[i+1], ",") {
			if v, ok := r[j].(schema.Value); ok {
				require.Equal(t, schema.Format(sc.Field(j).Type, v), cell)
			}
		}
	}
}

func TestSpelling(t *testing.T) {
	sc := parse(t, `"a,b" string, x double, m map<int, binary>`)
	double := func(f float64) schema.Value { return schema.DoubleValue(nil, f) }
	rows := []row{
		{nil, double(100), row{row{schema.IntValue(nil, 1), schema.Value{0xca, 0xfe}}}},
		{schema.Value(""), double(math.Inf(-1)), nil},
		{schema.Value("東京\x1b\n"), double(1e21), row{}},
	}
	assert.Equal(t, `"a,b",x,m
,100.0,"{""1"":""cafe""}"
"",-Infinity,
`+"\"東京\x1b\n\",1e+21,{}\n", mustWrite(t, sink.Config{Format: sink.CSV, Schema: sc}, rows...))
	assert.Equal(t, `{"a,b":null,"x":100.0,"m":{"1":"cafe"}}
{"a,b":"","x":"-Infinity","m":null}
{"a,b":"東京\u001b\n","x":1e+21,"m":{}}
`, mustWrite(t, sink.Config{Format: sink.JSONL, Schema: sc}, rows...))
	assert.Equal(t, `a,b                 x  m
----------  ---------  ------------
NULL            100.0  {"1":"cafe"}
            -Infinity  NULL
東京\x1b\n      1e+21  {}
`, mustWrite(t, sink.Config{Format: sink.Table, Schema: sc}, rows...))
}

func TestNothingThatATerminalObeysReachesIt(t *testing.T) {
	const hostile = "\x1b]0;title\a\r\b\x7f\u009b\u202e"
	sc := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: hostile, Type: iceberg.PrimitiveTypes.String}, parse(t, "a int, l list<string>").Field(1))
	for _, format := range []string{sink.Table, sink.CSV, sink.JSONL} {
		out := mustWrite(t, sink.Config{Format: format, Schema: sc, Terminal: true}, row{schema.Value(hostile), row{schema.Value(hostile)}})
		assert.False(t, strings.ContainsAny(out, "\x1b\a\r\b\x7f\u009b\u202e"), "%s: %q", format, out)
		if format == sink.JSONL {
			var decoded map[string]any
			require.NoError(t, json.Unmarshal([]byte(out), &decoded))
			assert.Equal(t, hostile, decoded[hostile])
		}
	}
}

func TestTextThatIsNotUTF8IsNeverChangedSilently(t *testing.T) {
	sc, broken := parse(t, "s string"), row{schema.Value("a\x9b")}
	_, err := write(t, sink.Config{Format: sink.JSONL, Schema: sc}, broken)
	assert.ErrorIs(t, err, errs.ErrInvalidInput)
	assert.Equal(t, "s\na\x9b\n", mustWrite(t, sink.Config{Format: sink.CSV, Schema: sc}, broken))
	assert.Contains(t, mustWrite(t, sink.Config{Format: sink.Table, Schema: sc}, broken), `a\x9b`)
}

func TestAStreamThatFailsAtOnceWritesNothing(t *testing.T) {
	failure := errors.New("no such file")
	for _, format := range []string{sink.Table, sink.CSV, sink.JSONL, sink.Parquet, sink.Arrow, sink.ArrowFile} {
		var out bytes.Buffer
		c := sink.Config{Format: format, Schema: parse(t, "a int"), Budget: budget.New(64<<20, 1, "")}
		_, err := sink.Copy(t.Context(), &out, c, func(yield func(arrow.RecordBatch, error) bool) { yield(nil, failure) })
		assert.ErrorIs(t, err, failure)
		assert.Zero(t, out.Len(), format)
	}
}

func TestEveryByteIsEscapedWhereverItLies(t *testing.T) {
	var rows []row
	for b := range rune(0x100) {
		for at := range 9 {
			rows = append(rows, row{schema.Value(strings.Repeat("~", at) + string(b) + " !#[]^_~ ")})
		}
	}
	lines := strings.Split(mustWrite(t, sink.Config{Format: sink.JSONL, Schema: parse(t, "s string")}, rows...), "\n")
	for i, r := range rows {
		var decoded struct{ S string }
		require.NoError(t, json.Unmarshal([]byte(lines[i]), &decoded))
		require.Equal(t, string(r[0].(schema.Value)), decoded.S)
		require.False(t, strings.ContainsFunc(lines[i], unicode.IsControl), "%q", lines[i])
	}
}

// writerFunc is an output that a test watches or breaks.
type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }

func TestLinesKeepTheirOrderAndStopAtAFailure(t *testing.T) {
	c := sink.Config{Format: sink.CSV, Schema: parse(t, "s string"), Budget: budget.New(64<<20, 4, "")}
	want, batches := "s\n", []arrow.RecordBatch(nil)
	for i := range 12 {
		// Long batches, of more text than may wait, take turns with short ones.
		line, count := fmt.Sprintf("%0*d", 300<<10, i), 1+i%4/3*10
		want += strings.Repeat(line+"\n", count)
		batches = append(batches, rowtest.Batch(c.Schema, slices.Repeat([]row{{schema.Value(line)}}, count)))
	}
	broken, full := errors.New("the input broke"), errors.New("the disk is full")
	stream := func(yield func(arrow.RecordBatch, error) bool) {
		if !slices.ContainsFunc(batches, func(batch arrow.RecordBatch) bool { return !yield(batch, nil) }) {
			yield(nil, broken)
		}
	}
	var out strings.Builder
	_, err := sink.Copy(t.Context(), &out, c, stream)
	require.ErrorIs(t, err, broken)
	assert.True(t, want == out.String(), "the rows before the failure are written, in order")

	writes := 0
	_, err = sink.Copy(t.Context(), writerFunc(func([]byte) error {
		if writes++; writes == 3 {
			return full
		}
		return nil
	}), c, stream)
	require.ErrorIs(t, err, full)
	assert.Equal(t, 3, writes)
}

func TestALineDoesNotWaitForTheNextBatch(t *testing.T) {
	c, written := sink.Config{Format: sink.JSONL, Schema: parse(t, "s string"), Budget: budget.New(64<<20, 4, "")}, make(chan string, 1)
	_, err := sink.Copy(t.Context(), writerFunc(func(p []byte) error {
		written <- string(p)
		return nil
	}), c, func(yield func(arrow.RecordBatch, error) bool) {
		yield(rowtest.Batch(c.Schema, []row{{nil}}), nil)
		assert.Equal(t, `{"s":null}`+"\n", <-written)
	})
	require.NoError(t, err)
}

func TestParquetRefusesARowThatItCannotWriteWithinTheBudget(t *testing.T) {
	c, long := sink.Config{Format: sink.Parquet, Schema: parse(t, "a string, b string")}, []byte(strings.Repeat("x", 20<<20))
	mustWrite(t, c, row{long, nil}, row{nil, long})
	_, err := write(t, c, row{nil, nil}, row{long, long})
	require.ErrorIs(t, err, errs.ErrBudget)
	assert.ErrorContains(t, err, "writing one row as Parquet needs 80 MiB, but the memory budget leaves 64 MiB")
}

func TestParquetWritesNoMoreAfterAFailure(t *testing.T) {
	var out bytes.Buffer
	c := sink.Config{Format: sink.Parquet, Schema: parse(t, "a string"), Budget: budget.New(64<<20, 1, t.TempDir())}
	_, err := sink.Copy(t.Context(), &out, c, func(yield func(arrow.RecordBatch, error) bool) {
		_ = yield(rowtest.Batch(c.Schema, []row{{bytes.Repeat([]byte("x"), 10<<20)}}), nil) && yield(nil, errs.ErrNotFound)
	})
	require.ErrorIs(t, err, errs.ErrNotFound)
	// A writer that still lent its memory would flush its rows for this loan.
	size, loan := out.Len(), c.Budget.Split(1).Loan()
	assert.True(t, loan.Resize(60<<20))
	assert.Equal(t, size, out.Len())
}
