package filter

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/schema"
)

// domain is a type with values at its edges and at those of its transforms. They are listed in SQL's order, equal
// ones joined by "=", so the model compares positions and shares no comparison with the code under test.
type domain struct {
	typ, was   string // was is a type that it can be promoted from
	transforms []string
	values     []string
}

var (
	numeric  = []string{"identity", "bucket[3]", "truncate[1]", "truncate[10]", "truncate[16]", "truncate[2000000000]"}
	textual  = []string{"identity", "bucket[3]", "truncate[1]", "truncate[2]"}
	temporal = []string{"identity", "bucket[3]", "year", "month", "day", "hour"}
	floats   = strings.Fields("-Infinity -1.5 -0.0=0.0 0.25 1 1.5 16777216 Infinity NaN")
	ints     = strings.Fields("-2147483648 -2147483641 -2147483640 -11 -10 -1 0 1 9 10 16 1999999999 2147483639 2147483646 2147483647")
	instants = strings.Fields("1968-12-31T23:59:59.999999 1969-01-01 1969-12-31 1969-12-31T23:00 1969-12-31T23:59:59.999999 1970-01-01 " +
		"1970-01-01T01:00 2024-02-29T23:59:59.999999 2024-03-01 2024-03-01T00:59:59.999999 2024-03-01T01:00 2024-12-31T23:59:59.999999 2025-01-01")

	domains = []domain{
		{"boolean", "", []string{"identity"}, []string{"false", "true"}},
		{"int", "", numeric, ints},
		{"long", "int", numeric, slices.Concat([]string{"-9223372036854775808", "-2147483649"}, ints, []string{"2147483648", "9223372036854775806", "9223372036854775807"})},
		{"float", "", []string{"identity"}, floats},
		{"double", "float", []string{"identity"}, floats},
		{"decimal(22,2)", "decimal(4,2)", numeric, strings.Fields("-99999999999999999999.99 -99.99 -1.29 -1.28 -0.10 -0.01 0 0.09 0.10 1.28 99.99 99999999999999999999.99")},
		{"date", "", temporal[:5], strings.Fields("-5877641-06-23 1968-12-31 1969-01-01 1969-12-31 1970-01-01 2024-02-29 2024-03-01 2024-12-31 2025-01-01 +5881580-07-11")},
		{"time", "", temporal[:2], strings.Fields("00:00 00:00:00.000001 12:00 23:59:59.999999")},
		{"timestamptz", "", temporal, slices.Concat([]string{"-290308-12-21T19:59:05.224192"}, instants, []string{"+294247-01-10T04:00:54.775807"})},
		{"timestamp_ns", "", temporal, slices.Concat([]string{"1677-09-21T00:12:43.145224192"}, instants, []string{"2025-01-01T00:00:00.000000001", "2262-04-11T23:47:16.854775807"})},
		{"string", "", textual, []string{"", "a", "a\x00", "ab", "abc", "abz", "ac", "b", "é", "éé", "\uD7FFx", "\uE000", "\U0010FFFF", "\U0010FFFF\U0010FFFFa"}},
		{"binary", "", textual, []string{"", "00", "0000", "01", "01ff", "01ff00", "02", "80", "ff", "ffff", "ffff01"}},
		{"fixed[2]", "", temporal[:2], strings.Fields("0000 00ff 7fff 8000 ffff")},
		{"uuid", "", temporal[:2], strings.Fields("00000000000000000000000000000000 7fffffffffffffffffffffffffffffff 80000000000000000000000000000000")},
	}
)

// cell is a value of a domain. Null has no value.
type cell struct {
	rank int
	text string
	null bool
}

// truth is SQL's: AND is the lesser, OR the greater and NOT the negative.
type truth int

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// world is one random table of two columns, the second perhaps inside a struct.
type world struct {
	*rand.Rand
	domains [2]domain
	columns [2]schema.Column
	schema  *iceberg.Schema
	spec    iceberg.PartitionSpec
}

type row [2]cell

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	w.domains = [2]domain{pick(w, domains), pick(w, domains)}
	second := pick(w, []string{"b %s", "b %s not null", "s struct<b %s>", "s struct<b %s not null>"})
	w.schema = must(schema.ParseSchema(fmt.Sprintf("a %s, "+second, w.domains[0].typ, w.domains[1].typ)))
	columns := slices.Collect(schema.Columns(w.schema))
	w.columns = [2]schema.Column{columns[0], columns[len(columns)-1]}
	var fields []iceberg.PartitionField
	for i := range w.IntN(4) {
		c := w.IntN(2)
		tr := must(iceberg.ParseTransform(pick(w, append([]string{"void"}, w.domains[c].transforms...))))
		fields = append(fields, iceberg.PartitionField{SourceIDs: []int{w.columns[c].ID}, FieldID: 1000 + i, Name: fmt.Sprint("p", i), Transform: tr})
	}
	w.spec = iceberg.NewPartitionSpec(fields...)
	return w
}

func (w *world) cell(c, rank int) cell {
	rank = min(rank, len(w.domains[c].values)-1)
	return cell{rank: rank, text: pick(w, strings.Split(w.domains[c].values[rank], "="))}
}

// rows draws from a narrow range more often than not, since statistics of the whole domain prove nothing.
func (w *world) rows() []row {
	rows := make([]row, pick(w, []int{1, 2, 3, 5, 8, 70}))
	for c := range 2 {
		from, width, nulls := w.IntN(len(w.domains[c].values)), pick(w, []int{1, 2, 3, 20}), pick(w, []float64{0, 0, 0.3, 1})
		for i := range rows {
			if rows[i][c] = w.cell(c, from+w.IntN(width)); w.columns[c].Nullable && w.Float64() < nulls {
				rows[i][c] = cell{null: true}
			}
		}
	}
	return rows
}

// expression returns a random filter as text and as a function.
func (w *world) expression(depth int) (string, func(row) truth) {
	if depth == 0 {
		return w.condition(w.IntN(2))
	}
	a, left := w.expression(w.IntN(depth))
	b, right := w.expression(w.IntN(depth))
	switch w.IntN(3) {
	case 0:
		return "(" + a + " and " + b + ")", func(r row) truth { return min(left(r), right(r)) }
	case 1:
		return "(" + a + " or " + b + ")", func(r row) truth { return max(left(r), right(r)) }
	}
	return "not " + a, func(r row) truth { return -left(r) }
}

func (w *world) condition(c int) (string, func(row) truth) {
	name, kind := w.columns[c].FullName(), schema.KindOf(w.columns[c].Type)
	literal := func() cell { return w.cell(c, w.IntN(len(w.domains[c].values))) }
	x, y := literal(), literal()
	not, sign := "", yes
	if w.IntN(2) == 0 {
		not, sign = "not ", no
	}
	strict := func(text string, test func(cell) bool) (string, func(row) truth) {
		return text, func(r row) truth {
			if r[c].null {
				return unknown
			}
			return sign * truthOf(test(r[c]))
		}
	}
	switch n := w.IntN(9); {
	case n == 0:
		return name + " is " + not + "null", func(r row) truth { return sign * truthOf(r[c].null) }
	case n == 1:
		return strict(fmt.Sprintf("%s %sbetween '%s' and '%s'", name, not, x.text, y.text), func(v cell) bool { return x.rank <= v.rank && v.rank <= y.rank })
	case n == 2:
		var texts []string
		var ranks []int
		for range pick(w, []int{1, 2, 3, 16}) {
			v := literal()
			texts, ranks = append(texts, v.text), append(ranks, v.rank)
		}
		return strict(fmt.Sprintf("%s %sin ('%s')", name, not, strings.Join(texts, "', '")), func(v cell) bool { return slices.Contains(ranks, v.rank) })
	case n < 5 && kind.Floating():
		return name + " is " + not + "nan", func(r row) truth { return sign * truthOf(r[c].text == "NaN") }
	case n < 6 && kind == schema.String:
		return strict(fmt.Sprintf("%s %slike '%s%%'", name, not, x.text), func(v cell) bool { return strings.HasPrefix(v.text, x.text) })
	}
	op := pick(w, []string{"=", "<>", "<", "<=", ">", ">="})
	return strict(fmt.Sprintf("%s%s %s '%s'", not, name, op, x.text), func(v cell) bool {
		return strings.Contains(op, [...]string{"<", "=", ">"}[cmp.Compare(v.rank, x.rank)+1])
	})
}

// values returns a column as a writer saw it: if old is set and the values allow, before the column's promotion.
func (w *world) values(rows []row, c int, old bool) (iceberg.Type, []schema.Value) {
	typ := w.columns[c].Type
	if old && w.domains[c].was != "" {
		typ = must(schema.ParseSchema("c " + w.domains[c].was)).Field(0).Type
	}
	values := make([]schema.Value, len(rows))
	for i, r := range rows {
		var err error
		if !r[c].null {
			if values[i], err = schema.ParseValue(typ, r[c].text, nil); err != nil && old {
				return w.values(rows, c, false)
			}
			values[i] = must(values[i], err)
		}
	}
	return typ, values
}

// batch returns the rows as a slice of a longer batch, so that no buffer starts at its first bit.
func (w *world) batch(rows []row) arrow.RecordBatch {
	skip := w.IntN(len(rows))
	rows = slices.Concat(rows[:skip], rows)
	b := array.NewRecordBuilder(memory.DefaultAllocator, must(schema.ToArrow(w.schema)))
	for c := range 2 {
		_, values := w.values(rows, c, false)
		for _, v := range values {
			st, nested := b.Field(c).(*array.StructBuilder)
			switch {
			case !nested:
				schema.AppendValue(b.Field(c), v)
			case v == nil && (w.columns[c].Required || w.IntN(2) == 0):
				// What lies under a null struct is arbitrary.
				st.AppendValues([]bool{false})
				st.FieldBuilder(0).AppendEmptyValue()
			default:
				st.Append(true)
				schema.AppendValue(st.FieldBuilder(0), v)
			}
		}
	}
	return b.NewRecordBatch().NewSlice(int64(skip), int64(len(rows)))
}

func measure(t iceberg.Type, values []schema.Value) schema.ColumnStats {
	s, compare := schema.ColumnStats{Values: int64(len(values))}, schema.Compare(t)
	for _, v := range values {
		switch {
		case v == nil:
			s.Nulls++
		case schema.IsNaN(t, v):
			s.NaNs++
		default:
			if s.Lower == nil || compare(v, s.Lower) < 0 {
				s.Lower = v
			}
			if s.Upper == nil || compare(v, s.Upper) > 0 {
				s.Upper = v
			}
		}
	}
	return s
}

func summarise(t iceberg.Type, values []schema.Value) iceberg.FieldSummary {
	s := measure(t, values)
	summary := iceberg.FieldSummary{ContainsNull: s.Nulls > 0, ContainsNaN: new(s.NaNs > 0)}
	if s.Lower != nil {
		summary.LowerBound, summary.UpperBound = &s.Lower, &s.Upper
	}
	return summary
}

// stats returns what some writer might record of a column: cut, with gaps, or spoilt by NaN.
func (w *world) stats(rows []row, c int) schema.ColumnStats {
	typ, values := w.values(rows, c, w.IntN(2) == 0)
	s, width := measure(typ, values), w.IntN(3)
	s.ID, s.Lower, s.Upper = w.columns[c].ID, schema.TruncateLower(typ, s.Lower, width), schema.TruncateUpper(typ, s.Upper, width)
	if s.NaNs > 0 && w.IntN(4) == 0 {
		s.Upper = schema.DoubleValue(nil, math.NaN())
	}
	for _, count := range []*int64{&s.Values, &s.Nulls, &s.NaNs} {
		if w.IntN(8) == 0 {
			*count = schema.Unknown
		}
	}
	for _, bound := range []*schema.Value{&s.Lower, &s.Upper} {
		if w.IntN(8) == 0 {
			*bound = nil
		}
	}
	return s
}

// partitions returns the partition of each row, and their summaries.
func (w *world) partitions(rows []row) ([]schema.Partition, []iceberg.FieldSummary) {
	partitions, old := make([]schema.Partition, len(rows)), w.IntN(2) == 0
	var summaries []iceberg.FieldSummary
	for _, field := range w.spec.Fields() {
		typ, values := w.values(rows, int(bit(field.SourceID() == w.columns[1].ID)), old)
		apply, result := must(schema.Transformer(field.Transform, typ)), field.Transform.ResultType(typ)
		for i, v := range values {
			values[i] = apply(nil, v)
			partitions[i] = append(partitions[i], values[i])
		}
		s := summarise(result, values)
		if s.LowerBound != nil && w.IntN(3) == 0 {
			s.LowerBound, s.UpperBound = new(schema.TruncateLower(result, *s.LowerBound, 1)), new(schema.TruncateUpper(result, *s.UpperBound, 1))
			if *s.UpperBound == nil {
				s.UpperBound = nil
			}
		}
		if w.IntN(4) == 0 {
			s.ContainsNaN = nil
		}
		summaries = append(summaries, s)
	}
	return partitions, summaries
}

func TestPruningNeverDropsARowAndProofNeverClaimsOne(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs on one goroutine, so it is only slow under the race detector")
	}
	const worlds = 6000
	decided := map[string]int{}
	for seed := range uint64(worlds) {
		w := newWorld(seed)
		rows := w.rows()
		text, model := w.expression(w.IntN(3))
		about := fmt.Sprintf("seed %d: %s where %s, partitioned by %s", seed, schema.FormatSchema(w.schema), text, w.spec)
		f, err := Parse(text, w.schema, nil)
		require.NoError(t, err, about)

		exact := func(f *Filter, rows []row) {
			want := []int{}
			for i, r := range rows {
				if model(r) == yes {
					want = append(want, i)
				}
			}
			require.Equal(t, want, selected(f, w.batch(rows)), "%s, as %s, on %v", about, f, rows)
		}
		sound := func(level string, m Match, rows []row) {
			decided[level+" "+m.String()]++
			if i := slices.IndexFunc(rows, func(r row) bool { return m != Some && m != matchIf(model(r) == yes) }); i >= 0 {
				t.Fatalf("%s: the %s says %s, but holds %v", about, level, m, rows[i])
			}
		}

		exact(f, rows)
		exact(must(Parse(f.String(), w.schema, nil)), rows)
		group := schema.DataFile{Columns: []schema.ColumnStats{w.stats(rows, 0), w.stats(rows, 1)}}
		sound("group", f.Stats(group.Column), rows)
		partitions, summaries := w.partitions(rows)
		sound("manifest", f.Manifest(w.spec, summaries), rows)

		var together []row
		for i, p := range partitions {
			if slices.EqualFunc(p, partitions[0], func(a, b schema.Value) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }) {
				together = append(together, rows[i])
			}
			sound("partition", f.Partition(w.spec, p), rows[i:i+1])
		}
		file := schema.DataFile{Rows: int64(len(together)), Partition: partitions[0], Columns: []schema.ColumnStats{w.stats(together, 0), w.stats(together, 1)}}
		sound("file", f.File(w.spec, &file), together)
	}
	// An evaluator that never decided would be sound too.
	for _, level := range []string{"group", "manifest", "partition", "file"} {
		assert.Greater(t, decided[level+" none"], worlds/10, level)
		assert.Greater(t, decided[level+" all"], worlds/20, level)
	}
}
