package load

import (
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
)

// divert tells the input about the rest column, and about the columns in which a null would do harm.
func (a *attempt) divert() (err error) {
	engine := strings.ToLower(a.target.Table.Metadata.Properties()[props.MergeEngineKey])
	folds := a.Mode == Upsert && (engine == props.PartialUpdate || engine == props.Aggregation)
	switch {
	case a.Rest == "":
		a.in.Divert(columns.Rest{Barred: folds})
		return nil
	case folds:
		return errs.Invalid("{IngestOptions.Rest} cannot go with the merge engine %s, where the null that stands for a misfit would keep the row's "+
			"old value: set such records aside with {IngestOptions.Rejects}", engine)
	case a.in.HasEvents():
		return errs.Invalid("{IngestOptions.Rest} is for plain records: the table follows the columns of change events with {WriteOptions.EvolveSchema}")
	}
	if a.rest.Column, err = a.target.RestColumn(a.Rest); err != nil {
		return err
	}
	sc := a.target.Columns
	for _, f := range sc.Fields() {
		if f.Required { // An upsert reads these as optional, since a delete need not have them.
			a.rest.Firm = append(a.rest.Firm, f.ID)
		}
	}
	if spec := a.target.Table.Spec(); a.Mode == OverwritePartitions {
		// A null would replace the rows of a partition that the input is not about.
		for _, f := range spec.Fields() {
			source, _ := schema.ColumnByID(sc, f.SourceID())
			for depth := range source.Path {
				above, _ := schema.Find(sc, source.Path[:depth+1]...)
				a.rest.Firm = append(a.rest.Firm, above.ID)
			}
		}
	}
	a.in.Divert(a.rest)
	return nil
}
