package source

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/schema"
)

func (s *Source) noteKeys(constants []columns.Constant) {
	s.keys.Open()
	for _, c := range constants {
		// As in a comma-separated file, 1,2 is not taken for a number.
		(&infer.Reader{Style: s.style}).Text(s.keys.Field([]byte(c.Name)), c.Text, ',')
	}
}

// keyShapes returns the shapes of the keys, with the types that files state for them.
func (s *Source) keyShapes() []*infer.Shape {
	keys := s.keys.Columns()
	for i, key := range keys {
		if j := indexOfShape(s.stated.Fields, key.Name); j >= 0 {
			keys[i] = key.WithTypesOf(s.stated.Fields[j])
		}
	}
	return keys
}

func indexOfShape(shapes []*infer.Shape, name string) int {
	return slices.IndexFunc(shapes, func(c *infer.Shape) bool { return columns.Fold(c.Name) == columns.Fold(name) })
}

// prunes reports whether a listing may rule anything out. It may then have to be repeated, which a stream cannot be.
func (s *Source) prunes() bool { return s.config.Where != "" && s.paths != nil && s.Size() >= 0 }

// noteStated takes in the columns that a look at the files has shown. It reports whether that changes the type of a
// key, so that the filter may rule out other directories than it has.
func (s *Source) noteStated(shape *infer.Shape) (stale bool) {
	if len(s.keys.Fields) == 0 {
		return false
	}
	before, _ := s.keySchema()
	s.stated.Merge(shape)
	after, _ := s.keySchema()
	return s.prunes() && before != nil && (after == nil || !before.Equals(after))
}

// pruner rules out the directories and files whose k=v levels no row of Config.Where can have.
type pruner struct {
	source *Source
	// off means that nothing is ruled out. blind means that the levels' values are not even noted in the source's keys.
	off, blind bool
	// used has each schema of the keys that the filter has been applied with.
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
	builder, err := columns.New(columns.Config{Schema: sc, Style: s.style, Hints: hints, Null: s.config.Null})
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
	return slices.EqualFunc(a, b, func(x, y columns.Constant) bool {
		return x.Name == y.Name && string(x.Text) == string(y.Text) && (x.Text == nil) == (y.Text == nil)
	})
}

// keySchema is the schema of the k=v levels so far, or nil if they have none.
func (s *Source) keySchema() (*iceberg.Schema, map[int]columns.Hint) {
	judge, shapes := infer.NewJudge(&s.keys, s.style), s.keyShapes()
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
	builder.EndRows(1)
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
		return schema.UnknownStats(id)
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
