package alter

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// repair completes a change that retypes nothing new, and only converts what other engines have committed in an earlier type.
// It converts their equality deletes. All converted files keep their sequence numbers, so each delete applies to the same rows.
func (c *conversion) repair(ctx context.Context, at *scan.Table, change *commit.Change) error {
	change.Sequences, c.latestKeys = map[string]int64{}, nil
	for _, f := range c.latest {
		change.Sequences[f.Outputs[0].Path] = f.Inputs[0].SequenceNumber
	}
	former := c.plan.former()
	err := eachDelete(ctx, at, func(e manifest.Entry) (err error) {
		if !hasFormerKey(e.File, former) {
			return nil
		}
		f, done := c.keys[e.File.Path]
		if !done {
			if f, err = c.convertKeys(ctx, at, e.File, former); err != nil {
				return err
			}
			c.keys[e.File.Path] = f
		}
		if change.Removed = append(change.Removed, e.File); f.Rows > 0 {
			change.Added, c.latestKeys, change.Sequences[f.Path] = append(change.Added, f), append(c.latestKeys, f), e.SequenceNumber
		}
		return nil
	})
	if n := len(change.Removed); n > 0 {
		c.plan.note("convert %s that still had an earlier type", display.Count(int64(n), "file"))
	}
	return err
}

func hasFormerKey(f schema.DataFile, former map[int]int) bool {
	return slices.ContainsFunc(f.EqualityIDs, func(id int) bool { return former[id] != 0 })
}

// outlasts reports whether a delete file goes on applying to converted files, as an equality delete in the present types
// does in a repair.
func (c *conversion) outlasts(f schema.DataFile) bool {
	return len(c.plan.retypes) == 0 && len(f.EqualityIDs) > 0 && !hasFormerKey(f, c.plan.former())
}

// keyFields returns the keys of an equality delete file as it has them, and with their present ids and types.
func (p *plan) keyFields(f schema.DataFile, former map[int]int) (from, to []iceberg.NestedField, _ error) {
	newest := -1
	for _, sc := range p.table.Metadata.Schemas() {
		lacks := func(id int) bool { _, found := sc.FindFieldByID(id); return !found }
		if sc.ID > newest && !slices.ContainsFunc(f.EqualityIDs, lacks) {
			from, newest = schema.Narrow(sc.Fields(), f.EqualityIDs), sc.ID
		}
	}
	fits := from != nil
	to = schema.EditFields(from, func(field *iceberg.NestedField) {
		field.ID, field.InitialDefault, field.WriteDefault = cmp.Or(former[field.ID], field.ID), nil, nil
		if now, found := p.stored.FindFieldByID(field.ID); found && schema.Children(field.Type) == nil {
			fits = fits && (now.Type.Equals(field.Type) || columns.Convertible(field.Type, now.Type))
			field.Type = now.Type
		}
	})
	if !fits || f.Format != iceberg.ParquetFile {
		return nil, nil, errs.Unsupported("the equality deletes in %s cannot be converted: roll the table back to before they were committed", f.Path)
	}
	return from, to, nil
}

// convertKeys writes a copy of an equality delete file in the present types.
func (c *conversion) convertKeys(ctx context.Context, at *scan.Table, old schema.DataFile, former map[int]int) (f schema.DataFile, err error) {
	from, to, err := c.plan.keyFields(old, former)
	name := c.names.Next(old.Path)
	if err != nil || c.DryRun {
		return refill.StandIn(old, name), err
	}
	settings, err := props.ForWrite(at.Metadata.Properties())
	if err != nil {
		return f, err
	}
	spec, err := manifest.New(at.Store, at.Metadata).Spec(old.SpecID)
	if err != nil {
		return f, err
	}
	path := settings.FilePath(at.Metadata.Location(), schema.PartitionPath(spec, at.Columns, old.Partition), name)
	out, err := at.Store.Create(ctx, path)
	if err != nil {
		return f, err
	}
	defer out.Abort()
	reading, writing := c.budget.Split(c.budget.Limit()/3), c.budget.Split(c.budget.Limit()/3)
	defer reading.Close()
	defer writing.Close()
	w, err := write.NewStreamWriter(out, iceberg.NewSchema(0, to...), at.Metadata.Properties(), writing)
	if err != nil {
		return f, err
	}
	if err := c.readKeys(ctx, at, old, from, to, reading, func(keys arrow.RecordBatch) error { return w.Write(ctx, keys) }); err != nil {
		return f, err
	}
	if f, err = w.Close(ctx); err != nil {
		return f, err
	}
	f.Path, f.Content, f.SpecID, f.Partition, f.SortOrderID = path, old.Content, old.SpecID, old.Partition, nil
	for _, id := range old.EqualityIDs {
		f.EqualityIDs = append(f.EqualityIDs, cmp.Or(former[id], id))
	}
	c.written[path] = true
	return f, out.Commit()
}

// readKeys emits the converted keys of an equality delete file. It leaves out a key that does not convert, since no
// converted row has had it.
func (c *conversion) readKeys(
	ctx context.Context, at *scan.Table, f schema.DataFile, from, to []iceberg.NestedField, b *budget.Budget, emit func(arrow.RecordBatch) error,
) error {
	form, err := schema.ToArrow(iceberg.NewSchema(0, to...))
	if err != nil {
		return err
	}
	retypers := make([]*columns.Retyper, len(to))
	for i := range to {
		if retypers[i], err = columns.NewRetyper(from[i], to[i], c.plan.stored.IdentifierFieldIDs); err != nil {
			return err
		}
	}
	file, err := read.Open(ctx, read.Recorded(at.Store, f.Path, f.Size), b)
	if err != nil {
		return err
	}
	defer file.Close()
	if has := file.IDs(); slices.ContainsFunc(f.EqualityIDs, func(id int) bool { return !has[id] }) {
		return errs.Invalid("%s lacks a column that it deletes rows by: roll the table back to before it was committed", f.Path)
	}
	return seq.Each(file.Read(ctx, read.Options{Schema: iceberg.NewSchema(0, from...)}), func(batch read.Batch) (err error) {
		values, gaps := make([]arrow.Array, len(to)), []int64{batch.NumRows()}
		for i, r := range retypers {
			values[i], err = r.Convert(batch.Column(i), func(row int, _ *columns.Error) error {
				gaps = append(gaps, int64(row))
				return nil
			})
			if err != nil {
				return err
			}
		}
		slices.Sort(gaps)
		keys, start := array.NewRecordBatch(form, values, batch.NumRows()), int64(0)
		for _, gap := range gaps {
			if start < gap && err == nil {
				err = emit(keys.NewSlice(start, gap))
			}
			start = gap + 1
		}
		return err
	})
}
