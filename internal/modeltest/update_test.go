package modeltest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/schema"
)

// update sets one or two columns, of which one may be the key, in the rows that match.
func (w *writer) update(r *rand.Rand) *operation {
	p, values := randomPredicate(r), cells{}
	fields := slices.DeleteFunc(w.fields(), func(f iceberg.NestedField) bool { return f.Name == "ver" })
	r.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	fields = fields[:1+r.IntN(2)]
	if rows := w.sees().sortedRows(); len(rows) > 0 && oneIn(r, 3) {
		ver := pick(r, rows...).ver()
		p = predicate{fmt.Sprint("ver = ", ver), func(c cells) bool { return c.ver() == ver }}
	}
	opts := nilas.UpdateOptions{Where: p.text}
	for _, f := range fields {
		literal := "null"
		values[stem(f.Name)] = nil
		if v, single := randomValue(r, f).(schema.Value); single {
			values[stem(f.Name)], literal = v, "'"+strings.ReplaceAll(schema.Format(f.Type, v), "'", "''")+"'"
		}
		opts.Set = append(opts.Set, f.Name+"="+literal)
	}
	op := &operation{text: fmt.Sprintf("%.200q where %s", opts.Set, p.text)}
	if _, setsID := values["id"]; setsID && w.Key != "" {
		op.refusals = []string{"would repeat a key"}
	}
	op.change = func(s *state) {
		keys := map[int64]bool{}
		for _, row := range s.sortedRows() {
			next := maps.Clone(row.cells)
			if maps.Copy(next, values); p.holds(row.cells) && render(s.typesOf(fields), next) != render(s.typesOf(fields), row.cells) {
				s.put(next, row.rowID)
			}
			keys[s.rows[row.ver()].id()] = true
		}
		w.expect(w.Key == "" || s.by.commits == 0 || len(keys) == len(s.rows), "the update has repeated a key")
	}
	op.call = func(ctx context.Context) error {
		report, err := w.table.Update(ctx, opts)
		op.report = &report.Report
		return err
	}
	return op
}

// typesOf returns some fields as the state has them, unless they have been dropped.
func (s *state) typesOf(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, f := range fields {
		if now, kept := s.columns[stem(f.Name)]; kept {
			fields[i] = now
		}
	}
	return fields
}
