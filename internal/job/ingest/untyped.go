package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// A column that was added without a value is marked schema.Untyped. When an input shows another type for it, and the
// table still has no value in it, a column of that type takes its place under a new id.

// untyped returns the marked columns whose type may still change. That rules out those that the table's key, partitions
// or order use, and those that the user has declared.
func untyped(t *catalog.Table, d Declared) (open []schema.Column) {
	used := slices.Clone(t.Schema().IdentifierFieldIDs)
	for _, spec := range t.Metadata.PartitionSpecs() {
		for _, f := range spec.Fields() {
			used = append(used, f.SourceID())
		}
	}
	for _, f := range t.Metadata.SortOrder().Fields {
		used = append(used, f.SourceID)
	}
	for c := range schema.Columns(t.Schema()) {
		if c.Doc != schema.Untyped || c.Required || slices.Contains(used, c.ID) || d.Rest != "" && strings.EqualFold(c.Path[0], d.Rest) {
			continue
		}
		if d.Columns != nil {
			if _, err := schema.Find(d.Columns, c.Path...); err == nil {
				continue
			}
		}
		open = append(open, c)
	}
	return open
}

// inferAnew returns the input's columns united with known. It leaves in t.retyped the open columns to which the input
// gives another type.
func (t *Target) inferAnew(ctx context.Context, in input.Input, known *iceberg.Schema, open []schema.Column) (*iceberg.Schema, error) {
	settled := func(id int) bool { return !slices.ContainsFunc(open, func(c schema.Column) bool { return c.ID == id }) }
	seen, err := in.Infer(ctx, iceberg.NewSchema(0, schema.Settle(known.Fields(), settled)...))
	if err != nil {
		return nil, err
	}
	t.retyped = nil
	for i, c := range open {
		shown, err := schema.Find(seen, c.Path...)
		if err != nil || schema.TypeName(shown.Type) == schema.TypeName(c.Type) {
			continue
		}
		if filled, err := hasValues(ctx, t.Table, c, t.budget); err != nil {
			return nil, err
		} else if filled {
			return t.inferAnew(ctx, in, known, slices.Delete(open, i, i+1))
		}
		t.retyped = append(t.retyped, c)
	}
	return seen, nil
}

// checkRetyped keeps a value from going into a column that is replaced at the same time, whichever writer commits first.
func (t *Target) checkRetyped(ctx context.Context, current *catalog.Table) error {
	conflict := func(c schema.Column) error {
		return errs.Mark(errs.ErrConflict, "another writer gave the column %s its first values meanwhile; "+
			"nothing was changed: run it again", c.FullName())
	}
	if current.Metadata.LastSequenceNumber() == t.Table.Metadata.LastSequenceNumber() && current.Schema().ID == t.Table.Schema().ID {
		return nil
	}
	for c := range schema.Columns(t.Table.Schema()) {
		if c.Doc == schema.Untyped {
			if now, err := schema.Find(current.Schema(), c.Path...); err == nil && now.ID != c.ID {
				return conflict(c)
			}
		}
	}
	for _, c := range t.retyped {
		if filled, err := hasValues(ctx, current, c, t.budget); err != nil {
			return err
		} else if filled {
			return conflict(c)
		}
	}
	return nil
}

// guarded returns change with checkRetyped before its own Prepare.
func (t *Target) guarded(change commit.Change) commit.Change {
	own := change.Prepare
	change.Prepare = func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
		if err := t.checkRetyped(ctx, current); err != nil || own == nil {
			return err
		}
		return own(ctx, current, c)
	}
	return change
}

// hasValues reports whether a branch of the table has a value in an untyped column.
func hasValues(ctx context.Context, t *catalog.Table, c schema.Column, b *budget.Budget) (bool, error) {
	selection := scan.Selection{Select: []string{schema.Column{Path: c.Path[:1]}.FullName()}}
	if !c.Repeated && schema.KindOf(c.Type) == schema.String {
		selection.Where = c.FullName() + " IS NOT NULL" // which mostly rules out every file
	}
	reader := scan.NewReader(t.Store, b)
	defer reader.Close()
	for name, ref := range t.Metadata.Refs() {
		if ref.Type != "branch" {
			continue
		}
		at, err := scan.At(t, scan.Version{Ref: name})
		if err != nil {
			return false, err
		}
		q, err := at.Bind(selection, nil)
		if err != nil {
			return false, err
		}
		for batch, err := range reader.All(ctx, at, q, func(int64) {}) {
			if err != nil || holdsValue(batch.Column(0), c.Path[1:]) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// holdsValue reports whether the strings at a path below arr have a value that would have shown a type.
func holdsValue(arr arrow.Array, path []string) bool {
	below := path[min(1, len(path)):]
	switch arr := arr.(type) {
	case *array.Struct:
		i, _ := arr.DataType().(*arrow.StructType).FieldIdx(path[0])
		return holdsValue(arr.Field(i), below)
	case *array.Map:
		return holdsValue(arr.Items(), below)
	case *array.List:
		return holdsValue(arr.ListValues(), below)
	case *array.String:
		for i := range arr.Len() {
			if text := arr.Value(i); arr.IsValid(i) && text != "" && text != "[]" && text != "{}" {
				return true
			}
		}
		return false
	}
	return true
}
