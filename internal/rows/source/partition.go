package source

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/schema"
)

// appendLevels adds the columns that directories named k=v stand for.
func appendLevels(constants []columns.Constant, levels []string) ([]columns.Constant, error) {
	for _, level := range levels {
		key, value, ok := strings.Cut(level, "=")
		if !ok || strings.TrimSpace(key) == "" {
			continue
		}
		c := columns.Constant{Name: strings.TrimSpace(string(unescape(key)))}
		if value != "" && value != "__HIVE_DEFAULT_PARTITION__" && value != "__DEFAULT_PARTITION__" {
			c.Text = unescape(value)
		}
		if hasKey(constants, c.Name) {
			return nil, fmt.Errorf("two levels of the path set the column %q", c.Name)
		}
		constants = append(constants, c)
	}
	return constants, nil
}

func hasKey(constants []columns.Constant, name string) bool {
	return slices.ContainsFunc(constants, func(c columns.Constant) bool { return strings.EqualFold(c.Name, name) })
}

func (s *Source) inAllPaths(key string) bool {
	return !slices.ContainsFunc(s.files, func(f *file) bool { return !hasKey(f.constants, key) })
}

// unescape undoes Hive's escaping: %XX is a byte, and all else, + too, stands for itself.
func unescape(text string) []byte {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if decoded, err := hex.AppendDecode(out, []byte(text[i+1:i+3])); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, text[i])
	}
	return out
}

func (s *Source) noteKeys(constants []columns.Constant) {
	s.keys.Open()
	for _, c := range constants {
		// As in a comma-separated file, 1,2 is not taken for a number.
		(&infer.Reader{Style: s.style}).Text(s.keys.Field([]byte(c.Name)), c.Text, ',')
	}
}

// pruner rules out the directories and files whose k=v levels no row of Config.Where can have.
type pruner struct {
	source *Source
	// off rules out nothing, and blind does not even note the values.
	off, blind bool
	// used lists the types by which something was ruled out.
	used []*iceberg.Schema
	// asked holds the keys that the filter names.
	asked  []string
	spares []entry
}

func (p *pruner) prune(entries []entry) []entry {
	s := p.source
	var last []columns.Constant
	for _, e := range entries {
		if !p.blind && !sameConstants(last, e.constants) {
			last = e.constants
			s.noteKeys(last)
		}
	}
	if p.off || len(s.keys.Fields) == 0 {
		return entries
	}
	sc, hints := s.keySchema()
	if sc == nil {
		return entries
	}
	// The caller parses the whole filter against the whole schema, and reports what is wrong with it.
	where, err := filter.ParsePartial(s.config.Where, sc, s.style.Zone)
	if err != nil {
		return entries
	}
	builder, err := columns.New(columns.Config{Schema: sc, Style: s.style, Hints: hints})
	if err != nil {
		return entries
	}
	p.used = append(p.used, sc)
	for _, id := range where.IDs() {
		if key, ok := sc.FindFieldByID(id); ok && !slices.Contains(p.asked, key.Name) {
			p.asked = append(p.asked, key.Name)
		}
	}
	out := false
	last = nil
	return slices.DeleteFunc(entries, func(e entry) bool {
		if !sameConstants(last, e.constants) {
			last, out = e.constants, rulesOut(where, sc, builder, e.constants)
		}
		if out {
			s.ruledOut++
			p.spares = append(p.spares, e)
		}
		return out
	})
}

func sameConstants(a, b []columns.Constant) bool {
	return slices.EqualFunc(a, b, func(x, y columns.Constant) bool { return x.Name == y.Name && string(x.Text) == string(y.Text) })
}

// keySchema is the schema of the k=v levels so far, or nil if they have none.
func (s *Source) keySchema() (*iceberg.Schema, map[int]columns.Hint) {
	judge, shapes := infer.NewJudge(&s.keys, s.style), s.keys.Columns()
	fields, err := judge.Fields(shapes, nil, "")
	if err != nil {
		return nil, nil
	}
	sc, err := schema.New(fields)
	if err != nil {
		return nil, nil
	}
	hints := map[int]columns.Hint{}
	judge.Hints(hints, shapes, sc.Fields(), infer.Doubt{})
	return sc, hints
}

// keyValues returns the values of constants by field id, or false if one does not fit its type.
func keyValues(sc *iceberg.Schema, builder *columns.Builder, constants []columns.Constant) (map[int]schema.Value, bool) {
	if builder.SetConstants(constants) != nil {
		return nil, false
	}
	builder.EndRow()
	row, values := builder.Batch(), map[int]schema.Value{}
	for i, f := range row.Schema().Fields() {
		if field, ok := sc.FindFieldByName(f.Name); ok && hasKey(constants, f.Name) {
			values[field.ID] = schema.ValueAt(nil, row.Column(i), 0)
		}
	}
	return values, true
}

func rulesOut(where *filter.Filter, sc *iceberg.Schema, builder *columns.Builder, constants []columns.Constant) bool {
	values, ok := keyValues(sc, builder, constants)
	return ok && filter.None == where.Stats(func(id int) schema.ColumnStats {
		if v, ok := values[id]; ok {
			return filter.Constant(id, v)
		}
		return schema.ColumnStats{ID: id, Size: schema.Unknown, Values: schema.Unknown, Nulls: schema.Unknown, NaNs: schema.Unknown}
	})
}

// misled reports whether a key has changed its type since something was ruled out, as when it also
// occurs at a deeper level, or still may, because one of the files that are left could have it as a column.
func (p *pruner) misled(files []entry) bool {
	if len(p.spares) == 0 {
		return false
	}
	for _, key := range p.asked {
		if slices.ContainsFunc(files, func(e entry) bool { return !hasKey(e.constants, key) }) {
			return true
		}
	}
	final, _ := p.source.keySchema()
	for _, sc := range p.used {
		for i, f := range sc.Fields() {
			if final == nil || !f.Type.Equals(final.Field(i).Type) {
				return true
			}
		}
	}
	return false
}
