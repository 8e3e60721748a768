package addfiles

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// extension is a step from one name mapping to another. A mapping holds for all files of a table, so a new name
// would bring to light a column that an earlier file has had all along, and that was read as absent.
type extension struct {
	before, mapping iceberg.NameMapping
	// checked has the paths that earlier attempts to commit have looked at, and listed their manifests.
	checked, listed map[string]bool
}

// extend returns the step that lets the columns with some ids be found by name, or nil if they are already.
// A table without a mapping gets one of all its columns.
func (t *target) extend(ids map[int]bool) *extension {
	if t.stored == nil {
		return &extension{mapping: t.mapping}
	}
	mapping := schema.ExtendMapping(t.stored, only(t.schema.Fields(), ids))
	if reflect.DeepEqual(mapping, t.stored) {
		return nil
	}
	return &extension{before: t.stored, mapping: mapping, checked: map[string]bool{}, listed: map[string]bool{}}
}

// only returns the fields that have one of ids, at every depth. A list or map among them has its children there too.
func only(fields []iceberg.NestedField, ids map[int]bool) (kept []iceberg.NestedField) {
	for _, f := range fields {
		if ids[f.ID] {
			f.Type = schema.WithChildren(f.Type, only(schema.Children(f.Type), ids))
			kept = append(kept, f)
		}
	}
	return kept
}

// check reads the footers of the table's files, and fails if the step would change the rows of one. A table that had no
// mapping passes, since none of its readable files depends on one. e may be nil.
func (e *extension) check(ctx context.Context, t *catalog.Table, b *budget.Budget) error {
	if e == nil || e.before == nil {
		return nil
	}
	footers := b.Rest()
	defer footers.Close()
	group, ctx := errs.NewGroup(ctx)
	group.SetLimit(footersAtOnce)
	for entry, err := range live(ctx, t, e.listed) {
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		if f := entry.File; f.Content == iceberg.EntryContentData && !e.checked[f.Path] {
			e.checked[f.Path] = true
			group.Go(func() error {
				return footers.Try(ctx, footers.Limit()/footersAtOnce, func(b *budget.Budget) error { return e.checkFile(ctx, t, &f, b) })
			})
		}
	}
	return group.Wait()
}

func (e *extension) checkFile(ctx context.Context, t *catalog.Table, f *schema.DataFile, b *budget.Budget) error {
	advice := "copy the new files' rows with ingest, or extend " + props.NameMappingKey + errs.Spell(" yourself with {alter AlterOptions.Set}")
	if f.Format != iceberg.ParquetFile {
		return errs.Unsupported("the name mapping of %s has to grow, and Nilas cannot tell what that does to %s, a file in %s format: %s", t.Name, f.Path, f.Format, advice)
	}
	file, err := read.Open(ctx, read.Recorded(t.Store, f.Path, f.Size), b)
	if err != nil {
		return err
	}
	own, err := file.Schema()
	if err != nil {
		return err
	}
	if name := revealed(own.Fields(), file.Storage(own), e.before, e.mapping); name != "" {
		return errs.Invalid("the name mapping of %s has to grow, and %s, which the table already has, would then show its column %q: %s", t.Name, f.Path, name, advice)
	}
	return nil
}

// revealed names a field of a file that has no id and that only the later of two mappings knows, or returns "".
func revealed(fields []iceberg.NestedField, storage map[int]read.Storage, before, after iceberg.NameMapping) string {
	for _, f := range fields {
		named := func(m iceberg.MappedField) bool { return slices.Contains(m.Names, f.Name) }
		was, is := slices.IndexFunc(before, named), slices.IndexFunc(after, named)
		switch {
		case is < 0:
		case was >= 0:
			if name := revealed(schema.Children(f.Type), storage, before[was].Fields, after[is].Fields); name != "" {
				return f.Name + "." + name
			}
		case !storage[f.ID].HasID:
			return f.Name
		}
	}
	return ""
}
