package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// MaxTerms is the most fields that a partition spec, a sort order or a key may have.
const MaxTerms = 1000

var plainTransforms = map[string]iceberg.Transform{
	"identity": iceberg.IdentityTransform{},
	"year":     iceberg.YearTransform{}, "years": iceberg.YearTransform{},
	"month": iceberg.MonthTransform{}, "months": iceberg.MonthTransform{},
	"day": iceberg.DayTransform{}, "days": iceberg.DayTransform{},
	"hour": iceberg.HourTransform{}, "hours": iceberg.HourTransform{},
}

// term is a column or a transform of one.
type term struct {
	pos       int
	column    Column
	transform iceberg.Transform
}

// parseTerms reads a list, which may be empty, and calls each after every term to read what follows it.
func parseTerms(what, text string, sc *iceberg.Schema, each func(*syntax.Scanner, term)) error {
	s := syntax.NewScanner(what, text)
	seen := map[string]bool{}
	for more := s.Token.Kind != syntax.End; more; more = s.Accept(",") {
		t, ok := parseTerm(s, sc)
		if !ok {
			break
		}
		name := formatTerm(t.transform, t.column.FullName())
		if seen[name] {
			s.Fail(t.pos, "%s is listed twice", name)
		}
		if seen[name] = true; len(seen) > MaxTerms {
			s.Fail(t.pos, "more than %d fields", MaxTerms)
		}
		each(s, t)
	}
	return s.Finish(`"," or the end`)
}

func parseTerm(s *syntax.Scanner, sc *iceberg.Schema) (term, bool) {
	t := term{pos: s.Token.Pos, transform: iceberg.IdentityTransform{}}
	path := s.Path()
	if len(path) == 1 && s.Accept("(") {
		t.transform, path = parseCall(s, t.pos, path[0])
		s.Expect(")")
	}
	var err error
	if t.column, err = Find(sc, path...); err != nil {
		s.Fail(t.pos, "%w", err)
		return t, false
	}
	if t.column.Repeated || KindOf(t.column.Type) == Other {
		s.Fail(t.pos, "column %s is not a single primitive value", t.column.FullName())
		return t, false
	}
	if _, err := Transformer(t.transform, t.column.Type); err != nil {
		s.Fail(t.pos, "column %s: %w", t.column.FullName(), err)
		return t, false
	}
	return t, true
}

// parseCall reads a transform's arguments. The number may come before or after the column, as in Spark.
func parseCall(s *syntax.Scanner, pos int, name string) (iceberg.Transform, []string) {
	name = strings.ToLower(name)
	if tr, ok := plainTransforms[name]; ok {
		return tr, s.Path()
	}
	if name != "bucket" && name != "truncate" {
		s.Fail(pos, "%s is not a transform; use year, month, day, hour, bucket or truncate", syntax.Excerpt(name))
	}
	var n int
	var path []string
	if s.Token.Kind == syntax.Number {
		n = s.Int("a number", 1, math.MaxInt32)
		s.Expect(",")
		path = s.Path()
	} else {
		if path = s.Path(); !s.Accept(",") {
			s.Fail(pos, "%s needs a number, as in %s(16, id)", name, name)
		}
		n = s.Int("a number", 1, math.MaxInt32)
	}
	if name == "bucket" {
		return iceberg.BucketTransform{NumBuckets: n}, path
	}
	return iceberg.TruncateTransform{Width: n}, path
}

func formatTerm(tr iceberg.Transform, column string) string {
	switch tr := tr.(type) {
	case iceberg.IdentityTransform:
		return column
	case iceberg.BucketTransform:
		return fmt.Sprintf("bucket(%d, %s)", tr.NumBuckets, column)
	case iceberg.TruncateTransform:
		return fmt.Sprintf("truncate(%d, %s)", tr.Width, column)
	}
	return fmt.Sprintf("%s(%s)", tr, column)
}

// FormatTerm writes a transform of a column as definitions spell it, such as "bucket(16, id)".
func FormatTerm(tr iceberg.Transform, sourceID int, sc *iceberg.Schema) string {
	if c, ok := ColumnByID(sc, sourceID); ok {
		return formatTerm(tr, c.FullName())
	}
	return formatTerm(tr, fmt.Sprintf("<dropped column %d>", sourceID))
}

// ParsePartitionBy reads a list such as "day(ts), bucket(16, id) as shard, region" into spec 0, with field ids from
// 1000 and, unless it gives others, the names that Java gives a field added to a table.
func ParsePartitionBy(text string, sc *iceberg.Schema) (iceberg.PartitionSpec, error) {
	var fields []iceberg.PartitionField
	err := parseTerms("partitioning", text, sc, func(s *syntax.Scanner, t term) {
		f := iceberg.PartitionField{SourceIDs: []int{t.column.ID}, FieldID: iceberg.PartitionDataIDStart + len(fields), Transform: t.transform}
		if s.Accept("as") {
			f.Name = s.Name()
		}
		var err error
		if f.Name, err = iceberg.GeneratePartitionFieldName(sc, f); err != nil {
			s.Fail(t.pos, "%w", err)
		}
		_, same := t.transform.(iceberg.IdentityTransform)
		if other, taken := sc.FindFieldByName(f.Name); taken && (!same || other.ID != t.column.ID) {
			s.Fail(t.pos, "the partition field would be named %q like a column; add AS and another name", f.Name)
		}
		for _, earlier := range fields {
			if earlier.Name == f.Name {
				s.Fail(t.pos, "two partition fields are named %q", f.Name)
			}
			if earlier.SourceID() == f.SourceID() && isPeriod(earlier.Transform) && isPeriod(f.Transform) {
				s.Fail(t.pos, "column %s is already partitioned by %s; keep only the finer of the two", t.column.FullName(), earlier.Transform)
			}
		}
		fields = append(fields, f)
	})
	if err != nil {
		return iceberg.PartitionSpec{}, err
	}
	return iceberg.NewPartitionSpec(fields...), nil
}

func isPeriod(tr iceberg.Transform) bool {
	_, ok := tr.(iceberg.TimeTransform)
	return ok
}

// FormatPartitionBy writes a spec as ParsePartitionBy reads it, without names or void fields. Two specs that
// partition alike give the same text.
func FormatPartitionBy(spec iceberg.PartitionSpec, sc *iceberg.Schema) string {
	var parts []string
	for _, f := range spec.Fields() {
		if _, void := f.Transform.(iceberg.VoidTransform); !void {
			parts = append(parts, FormatTerm(f.Transform, f.SourceID(), sc))
		}
	}
	return strings.Join(parts, ", ")
}

// ParseSortBy reads a list such as "host, ts desc nulls first". The order's id is 1, or 0 if the list is empty.
func ParseSortBy(text string, sc *iceberg.Schema) (SortOrder, error) {
	var order SortOrder
	err := parseTerms("sort order", text, sc, func(s *syntax.Scanner, t term) {
		f := SortField{SourceID: t.column.ID, Transform: t.transform, Descending: !s.Accept("asc") && s.Accept("desc")}
		f.NullsFirst = !f.Descending
		if s.Accept("nulls") {
			if f.NullsFirst = s.Accept("first"); !f.NullsFirst && !s.Accept("last") {
				s.Unexpected(`"first" or "last"`)
			}
		}
		order.ID, order.Fields = 1, append(order.Fields, f)
	})
	if err != nil {
		return SortOrder{}, err
	}
	return order, nil
}

// FormatSortBy writes an order as ParseSortBy reads it. Two orders that sort alike give the same text.
func FormatSortBy(order SortOrder, sc *iceberg.Schema) string {
	parts := make([]string, len(order.Fields))
	for i, f := range order.Fields {
		parts[i] = FormatTerm(f.Transform, f.SourceID, sc)
		switch {
		case f.Descending && f.NullsFirst:
			parts[i] += " desc nulls first"
		case f.Descending:
			parts[i] += " desc"
		case !f.NullsFirst:
			parts[i] += " nulls last"
		}
	}
	return strings.Join(parts, ", ")
}

// WithKey returns sc with the columns of a list such as "tenant, id" as its identifier fields. They, and the structs
// around them, become required.
func WithKey(text string, sc *iceberg.Schema) (*iceberg.Schema, error) {
	var ids []int
	err := parseTerms("key", text, sc, func(s *syntax.Scanner, t term) {
		if _, plain := t.transform.(iceberg.IdentityTransform); !plain {
			s.Fail(t.pos, "a key is made of columns, not transforms")
		}
		if KindOf(t.column.Type).Floating() {
			s.Fail(t.pos, "column %s is a %s, which cannot be part of a key", t.column.FullName(), t.column.Type)
		}
		ids = append(ids, t.column.ID)
	})
	if err != nil {
		return nil, err
	}
	fields := sc.Fields()
	markRequired(fields, ids)
	return iceberg.NewSchemaWithIdentifiers(sc.ID, ids, fields...), nil
}

// markRequired marks, in place, the fields with the given ids and those around them, and reports whether it found any.
func markRequired(fields []iceberg.NestedField, ids []int) (found bool) {
	for i, f := range fields {
		if markRequired(Children(f.Type), ids) || slices.Contains(ids, f.ID) {
			fields[i].Required, found = true, true
		}
	}
	return found
}

// FormatKey writes a schema's identifier fields as WithKey reads them.
func FormatKey(sc *iceberg.Schema) string {
	parts := make([]string, len(sc.IdentifierFieldIDs))
	for i, id := range sc.IdentifierFieldIDs {
		parts[i] = FormatTerm(iceberg.IdentityTransform{}, id, sc)
	}
	return strings.Join(parts, ", ")
}

// TopLevelKey returns the names of the top-level columns that are identifier fields or hold one, each name once.
func TopLevelKey(sc *iceberg.Schema) (names []string) {
	for _, id := range sc.IdentifierFieldIDs {
		if column, ok := ColumnByID(sc, id); ok && !slices.Contains(names, column.Path[0]) {
			names = append(names, column.Path[0])
		}
	}
	return names
}
