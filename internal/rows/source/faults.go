package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
)

// curable reports whether a survey could make a fault go away.
func (r *reading) curable(fault *columns.Error) bool {
	return r.retry && (fault.Surprise || r.source.doubt.Inferred && errors.Is(fault.Err, columns.ErrUnknown))
}

// fatal returns the error for a fault that ends the reading, or nil if the row can be set aside.
func (r *reading) fatal(place string, fault *columns.Error) error {
	switch {
	case r.curable(fault):
		return errs.Mark(ErrRetry, "%w", r.describe(place, fault))
	case r.Reject == nil || errors.Is(fault.Err, literal.ErrAmbiguous):
		return r.describe(place, fault)
	}
	return nil
}

// refuse returns the error for a fault of a whole file.
func (r *reading) refuse(place string, fault *columns.Error) error {
	if err := r.fatal(place, fault); err != nil {
		return err
	}
	return r.describe(place, fault)
}

func (r *reading) describe(place string, fault *columns.Error) error {
	if errors.Is(fault.Err, columns.ErrUnknown) && r.source.doubt.Inferred && r.source.doubt.Known == nil {
		return errs.Invalid("%s, column %q: the first rows did not have this column; name it in {Schema}", place, fault.Column)
	}
	fault.Settled = fault.Settled && !r.source.config.Showing // There is no table to alter.
	return describe(place, fault, r.Schema)
}

// describe words a fault as: where, which column, which value, and why.
func describe(place string, fault *columns.Error, sc *iceberg.Schema) error {
	if fault.Column != "" {
		place += fmt.Sprintf(", column %q", excerpt(fault.Column))
	}
	switch {
	case errors.Is(fault.Err, columns.ErrUnknown):
		return errs.Invalid("%s: %w (it has %s); pass {WriteOptions.EvolveSchema} to add it, or {InputOptions.Rename} or {InputOptions.Ignore}",
			place, fault.Err, listNames(sc))
	case fault.Settled:
		return errs.Invalid("%s: cannot load %q: %w; {alter AlterOptions.RetypeColumns} changes a column's type", place, excerpt(string(fault.Value)), fault.Err)
	case fault.Value != nil:
		return errs.Invalid("%s: cannot load %q: %w", place, excerpt(string(fault.Value)), fault.Err)
	}
	return errs.Invalid("%s: %w", place, fault.Err)
}

func listNames(sc *iceberg.Schema) string {
	var names []string
	for _, f := range sc.Fields() {
		names = append(names, f.Name)
	}
	return excerpt(strings.Join(names, ", "))
}

func excerpt(text string) string {
	const most = 100
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}
