package load

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/alter"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// suit readies the job for an input of Debezium's events, whose ops and offsets are not among the columns of their rows.
func (j *Job) suit(events bool) error {
	switch {
	case !events:
		return nil
	case j.Mode != Upsert && !j.Log:
		return errs.Invalid("{InputOptions.Format} debezium-json is a log of changes: apply it with 'nilas upsert'")
	case j.OpColumn != "":
		return errs.Invalid("{InputOptions.Format} debezium-json has its own ops: leave out {UpsertOptions.OpColumn}")
	}
	j.OpColumn = debezium.OpColumn
	if j.Offsets.Column != "" {
		j.Offsets.Column = debezium.Column(j.Offsets.Column)
	}
	j.Offsets.By = slices.Clone(j.Offsets.By)
	for i, path := range j.Offsets.By {
		j.Offsets.By[i] = debezium.Column(path)
	}
	return nil
}

// aimEvents tells an input of change events about the table. sc is nil while the table's columns are still to be
// inferred.
func (a *attempt) aimEvents(properties iceberg.Properties, sc *iceberg.Schema) {
	if !a.in.HasEvents() {
		return
	}
	t := debezium.Table{
		Sequence:  strings.TrimSpace(properties[props.SequenceFieldKey]),
		NullKeeps: strings.EqualFold(properties[props.MergeEngineKey], props.PartialUpdate),
		Identity:  props.List(properties, props.ReplicaIdentityKey),
		Log:       a.Log,
		Offsets:   append([]string{a.Offsets.Column}, a.Offsets.By...),
	}
	if a.target != nil {
		t.Widened = a.target.Widened()
	}
	if sc != nil {
		if column, err := schema.Find(sc, t.Sequence); err == nil {
			t.Sequence = column.Name
		}
		t.Key = schema.TopLevelKey(sc)
	}
	a.in.ApplyTo(t)
}

// retypeForEvents converts the columns whose source has got a type that Iceberg cannot promote them to. As with 'nilas alter',
// that is a commit of its own on main.
func (a *attempt) retypeForEvents(ctx context.Context) error {
	if !a.in.HasEvents() || !a.EvolveSchema || a.DryRun || a.Table.Metadata.Branch() != metadata.MainBranch {
		return nil
	}
	if err := a.in.Survey(ctx); err != nil {
		return err
	}
	retypes := ingest.Versions(a.in.Versions()).Retypes(a.Table, a.declared)
	if len(retypes) == 0 {
		return nil
	}
	res, err := alter.Run(ctx, a.Table, alter.Request{RetypeColumns: retypes}, a.writing, a.Progress)
	if err != nil {
		return errs.Errorf("following the source table to %s, which {Definition.Schema} with the present type would prevent: %w", strings.Join(retypes, ", "), err)
	}
	a.Table, a.altered = res.Table, true
	return nil
}

// noteEvents checks which source tables the change events of a batch come from, and notes what they show of new columns.
func (a *attempt) noteEvents(batch arrow.RecordBatch, g *guesses) error {
	if !a.in.HasEvents() {
		g.note(batch, false)
		return nil
	}
	tables, stated := debezium.Provenance(batch)
	g.note(batch, stated)
	return a.sources.note(tables, a.target.Table)
}
