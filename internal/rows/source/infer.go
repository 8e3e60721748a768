package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Infer returns a schema with fresh ids: the source's columns, and then those of known that it lacks.
// A column that matches one of known, which may be nil, keeps that one's name and type.
func (s *Source) Infer(ctx context.Context, known *iceberg.Schema) (*iceberg.Schema, error) {
	if err := s.sample(ctx); err != nil {
		return nil, err
	}
	// A sample proves neither that a renamed column is missing, nor that a column has only words such as NA.
	if s.renaming.Unused() != nil && known == nil || s.doubtsGaps() && slices.ContainsFunc(s.newColumns(known), hasGap) {
		if err := s.Survey(ctx); err != nil {
			return nil, err
		}
	}
	sc, err := s.infer(known)
	if err != nil {
		return nil, err
	}
	return sc, cmp.Or(s.checkRenaming(sc, known), s.checkHeader(sc, known), s.checkWords(known))
}

// Own returns the fields that Infer would, without those that only known has. Every column of known keeps its type,
// even one whose type is still open.
func (s *Source) Own(ctx context.Context, known *iceberg.Schema) ([]iceberg.NestedField, error) {
	known = iceberg.NewSchema(0, schema.Settle(known.Fields(), func(int) bool { return true })...)
	all, err := s.Infer(ctx, known)
	if err != nil {
		return nil, err
	}
	return all.Fields()[:len(s.columns(known.Fields()))], nil
}

// Peek returns the source's columns to a caller that will not read it in those types.
func (s *Source) Peek(ctx context.Context) (*iceberg.Schema, error) {
	defer func(doubt infer.Doubt) { s.doubt = doubt }(s.doubt)
	if err := s.sample(ctx); err != nil {
		return nil, err
	}
	return s.infer(nil)
}

// Versions returns the schemas that change events and Avro messages state for their rows, as far as Infer has seen them.
func (s *Source) Versions() []*iceberg.StructType {
	if s.shape == nil {
		return nil
	}
	return s.shape.Versions
}

func (s *Source) infer(known *iceberg.Schema) (*iceberg.Schema, error) {
	s.doubt = infer.Doubt{Inferred: true, Known: fieldsOf(known)}
	fields, err := infer.NewJudge(s.shape, s.style).Fields(s.columns(s.doubt.Known), s.doubt.Known, "")
	switch {
	case err != nil:
		return nil, err
	case len(fields) == 0:
		return nil, cmp.Or(s.fault, errs.Mark(ErrEmpty, "%w", errs.Invalid("%s is empty, so there are no columns to infer", s.name())))
	case slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Name == "" }):
		return nil, errs.Invalid("%s has a column whose name is empty: name it with {InputOptions.Rename} =NAME", s.name())
	}
	return schema.New(fields)
}

func fieldsOf(sc *iceberg.Schema) []iceberg.NestedField {
	if sc == nil {
		return nil
	}
	return sc.Fields()
}

// newColumns returns the shapes of the columns that known lacks.
func (s *Source) newColumns(known *iceberg.Schema) []*infer.Shape {
	names := columns.NewNames(fieldsOf(known))
	return slices.DeleteFunc(s.columns(fieldsOf(known)), func(c *infer.Shape) bool {
		_, err := names.Find(c.Name)
		return err == nil
	})
}

// doubtsGaps reports whether words such as NA might mean null. By listing "" in Null, the user says that they do not.
func (s *Source) doubtsGaps() bool { return !s.config.Showing && !slices.Contains(s.config.Null, "") }

func hasGap(c *infer.Shape) bool {
	word, _ := c.Gap()
	return word != ""
}

// checkRenaming refuses a misspelt name, which would let a column in under its old name, or let in one that was to be
// left out. A load that recurs is only warned, since not every input need have every column.
func (s *Source) checkRenaming(sc, known *iceberg.Schema) error {
	switch unused := s.renaming.Unused(); {
	case unused == nil || known != nil && sc.NumFields() == known.NumFields():
	case known == nil && !slices.ContainsFunc(s.files, func(f *file) bool { return f.part != nil }):
		return fmt.Errorf("%w (it has %s)", unused, listNames(sc))
	default:
		s.warn(unused.Error())
	}
	return nil
}

// checkHeader refuses a first row that has as many fields as there are known columns, and names none of them.
func (s *Source) checkHeader(sc, known *iceberg.Schema) error {
	n := len(fieldsOf(known))
	if !s.shape.Headed || s.config.SkipRows != nil || n < 2 || len(s.shape.Fields) != n || sc.NumFields() < 2*n {
		return nil
	}
	return errs.Invalid("the first row of %s names none of the columns %s: pass {InputOptions.NoHeader}, or {InputOptions.SkipRows} 0 if it is the header",
		s.name(), listNames(known))
}

// checkWords refuses to make a string column of numbers or dates because a few of its values, such as NA, may mean
// null. If those few are other words, the column is text for sure, and checkWords only warns.
func (s *Source) checkWords(known *iceberg.Schema) error {
	for _, c := range s.newColumns(known) {
		if word, among := c.Gap(); among && s.doubtsGaps() {
			return errs.Invalid("%s, column %q: it would be text only because of values such as %q: "+
				"pass {InputOptions.Null} '%[3]s' if that means null, or {Schema} '%s string'", s.name(), excerpt(c.Name), word, syntax.Quote(c.Name))
		}
		if c.Stray() != "" {
			s.warn(errs.Sprintf("column %q is mostly numbers or dates, but is read as text because of values such as %q; "+
				"see {InputOptions.Null}, {InputOptions.SkipRows} and {Schema}", excerpt(c.Name), excerpt(c.Stray())))
		}
	}
	return nil
}
