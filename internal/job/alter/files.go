package alter

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// demands is what the step from one schema to another asks of the files that exist.
type demands struct {
	// dropped names the columns that no partition spec or equality delete may rest on.
	dropped map[int]string
	// nulls select the rows that a newly required column forbids.
	nulls []*filter.Filter
	// unfilled is a new required column, for which no existing row has a value.
	unfilled string
	// retyped is a column that has been converted to another type, which no existing row has.
	retyped string
}

func demandsOf(from, to *iceberg.Schema) (demands, error) {
	d := demands{dropped: map[int]string{}}
	old := map[int]schema.Column{}
	for c := range schema.Columns(from) {
		old[c.ID], d.dropped[c.ID] = c, c.FullName()
	}
	// Parents come first, so this is the depth of the new column that the walk is inside, if any.
	newAt := 0
	for c := range schema.Columns(to) {
		delete(d.dropped, c.ID)
		was, existed := old[c.ID]
		switch {
		case newAt > 0 && len(c.Path) > newAt:
		case !existed:
			if newAt = len(c.Path); c.Required && c.InitialDefault == nil {
				d.unfilled = c.FullName()
			}
		default:
			if newAt = 0; was.Nullable && !c.Nullable && !c.Repeated && schema.KindOf(c.Type) != schema.Other {
				f, err := filter.Parse(was.FullName()+" IS NULL", from, nil)
				if err != nil {
					return d, err
				}
				d.nulls = append(d.nulls, f)
			}
		}
	}
	return d, nil
}

// checkFiles reports why the files of a snapshot, which suit the schema from, cannot be read with the schema to. It
// skips the manifests in passed, and adds those that pass, so that a further attempt to commit reads only new ones.
func checkFiles(ctx context.Context, t *catalog.Table, snapshot *metadata.Snapshot, from, to *iceberg.Schema, passed map[string]bool) error {
	d, err := demandsOf(from, to)
	retypes := props.RetypesOf(t.Metadata.Properties())
	d.retyped = retypes.Between(from, to)
	// An equality delete that missed a retype can be noticed and converted only while its column is there.
	for old, now := range retypes.Former(from, t.Metadata.Schemas()) {
		if name, gone := d.dropped[now]; gone {
			d.dropped[old] = name
		}
	}
	if err != nil || (len(d.dropped) == 0 && len(d.nulls) == 0 && d.unfilled == "") {
		return err
	}
	tree := manifest.New(t.Store, t.Metadata)
	manifests, err := tree.List(ctx, snapshot)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		if m.LiveFiles() == 0 || passed[m.Key()] {
			continue
		}
		isData := m.Content == iceberg.ManifestContentData
		if isData && d.retyped != "" {
			return errs.Invalid("column %s has been converted to another type since, and its old values can be read only by a scan of that snapshot", d.retyped)
		}
		spec, err := tree.Spec(m.SpecID)
		if err != nil {
			return err
		}
		for _, f := range spec.Fields() {
			if name, gone := d.dropped[f.SourceID()]; gone {
				return errs.Invalid("column %s is needed by files that are partitioned by it; change {AlterOptions.PartitionBy} and rewrite them with {compact CompactOptions.RewriteAll} before it is dropped",
					name)
			}
		}
		if isData && d.unfilled != "" {
			return errs.Invalid("column %s cannot be NOT NULL: the rows that exist have no value for it", d.unfilled)
		}
		if (isData && len(d.nulls) == 0) || (!isData && len(d.dropped) == 0) {
			continue
		}
		if err := seq.Each(tree.Live(ctx, m), func(e manifest.Entry) error { return d.check(spec, &e.File) }); err != nil {
			return err
		}
		passed[m.Key()] = true
	}
	return nil
}

func (d demands) check(spec iceberg.PartitionSpec, file *schema.DataFile) error {
	for _, id := range file.EqualityIDs {
		if name, gone := d.dropped[id]; gone {
			return errs.Invalid("column %s is needed by the equality deletes in %s; apply them with {compact CompactOptions.RewriteAll} before it is dropped",
				name, file.Path)
		}
	}
	for _, nulls := range d.nulls {
		if file.Content == iceberg.EntryContentData && nulls.File(spec, file) != filter.None {
			return errs.Invalid("a required column cannot hold null, but the statistics of %s do not rule out rows where %s; delete such rows first", file.Path, nulls)
		}
	}
	return nil
}
