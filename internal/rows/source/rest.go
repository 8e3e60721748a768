package source

import (
	"errors"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
)

// Divert makes Read keep, in a rest column, the parts of a text record that no other column can hold. If to names no
// column, errors suggest one, unless to.Barred is set.
func (s *Source) Divert(to columns.Rest) { s.rest = &to }

// restColumn returns the name of the rest column, or "" if there is none.
func (s *Source) restColumn() string {
	if s.rest == nil {
		return ""
	}
	return s.rest.Column
}

// warnOfMisfits tells the user that a rest column has been used, since a null alone does not show it.
func (w *converter) warnOfMisfits(t *task) {
	for _, path := range w.builder.Misfits() {
		text := errs.Sprintf("fields that the table lacks are kept in the column %q", w.source.restColumn())
		if path != "" {
			text = errs.Sprintf("values that do not fit %q are null there, and are kept in the column %q", excerpt(path), w.source.restColumn())
		}
		t.pending.warnings = append(t.pending.warnings, text)
	}
}

// adviseRest adds to the error of a text record what a rest column can do about its fault.
func (w *converter) adviseRest(err error, fault *columns.Error) error {
	switch {
	case err == nil || w.source.rest == nil || w.source.rest.Barred || w.source.HasEvents() || errors.Is(fault.Err, literal.ErrAmbiguous):
		return err
	case !w.builder.Diverts() && w.builder.IsMisfit(fault):
		return errs.Errorf("%w; or pass {IngestOptions.Rest} COLUMN, which keeps such values there and loads the row", err)
	case w.builder.Diverts() && w.Reject == nil && fault.Value != nil:
		return errs.Errorf("%w; the row cannot load without this value, so {IngestOptions.Rest} does not take it, "+
			"but {IngestOptions.Rejects} sets the row aside", err)
	}
	return err
}
