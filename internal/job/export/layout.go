package export

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

const defaultFileSize = 512 << 20

var codecs = []string{"zstd", "snappy", "gzip", "none"}

// layout says which columns go into the files and which into the names of directories, and how files are written.
type layout struct {
	// all are the columns of the rows. They are divided into written, and named, which only directories have.
	all, written *iceberg.Schema
	named        []iceberg.NestedField
	spec         iceberg.PartitionSpec
	// types are those of the spec's fields.
	types []iceberg.Type
	order schema.SortOrder
	// codec is empty for the default.
	codec string
}

func (j *Job) newLayout(sc *iceberg.Schema) (_ *layout, err error) {
	l := &layout{all: sc, codec: j.Compression}
	if l.spec, err = schema.ParsePartitionBy(j.PartitionBy, sc); err != nil {
		return nil, err
	}
	if l.order, err = schema.ParseSortBy(j.SortBy, sc); err != nil {
		return nil, err
	}
	fields := sc.Fields()
	for _, p := range l.spec.Fields() {
		_, identity := p.Transform.(iceberg.IdentityTransform)
		if i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == p.SourceID() && f.Name == p.Name }); identity && i >= 0 {
			l.named = append(l.named, fields[i])
			fields = slices.Delete(fields, i, i+1)
			// All rows of a partition have the same value in this column, so it is dropped from the sort order.
			l.order.Fields = slices.DeleteFunc(l.order.Fields, func(key schema.SortField) bool { return key.SourceID == p.SourceID() })
		}
		if f, taken := iceberg.NewSchema(0, fields...).FindFieldByNameCaseInsensitive(p.Name); taken {
			return nil, errs.Invalid("readers would take the directories %s=… for the column %q; add AS and another name in {ExportDirOptions.PartitionBy}", p.Name, f.Name)
		}
	}
	if len(fields) == 0 {
		return nil, errs.Invalid("every column is in {ExportDirOptions.PartitionBy}, which leaves none for the files; a field that is renamed with AS keeps its column")
	}
	l.written, l.types = iceberg.NewSchema(0, fields...), schema.PartitionTypes(l.spec, sc)
	return l, nil
}

func (l *layout) partitioned() bool { return l.spec.NumFields() > 0 }

// writing returns the settings for Parquet files. Sorted text passes through one temporary Parquet file for each
// partition, whose settings are those that cost the least work.
func (t *target) writing() write.Config {
	const endless, smallDictionary = 1 << 50, 8 << 10
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	p := iceberg.Properties{
		"nilas.column-order":              "schema",
		"write.parquet.compression-codec": cmp.Or(t.codec, "zstd"),
		"write.target-file-size-bytes":    number(min(cmp.Or(t.FileSize, defaultFileSize), endless)),
	}
	if t.Format != sink.Parquet {
		p["write.parquet.compression-codec"], p["write.parquet.dict-size-bytes"] = "none", number(smallDictionary)
		p["write.target-file-size-bytes"], p["write.parquet.row-group-size-bytes"] = number(endless), number(math.MaxInt32)
	} else if t.MaxRowsPerFile > 0 {
		p[props.RowCapKey] = number(t.MaxRowsPerFile)
	}
	return write.Config{Schema: t.written, Unwritten: t.named, Spec: t.spec, Order: t.order, Props: p, Habits: true}
}

// takesColumnsOf reports whether every column is one of sc, and no field out of a struct or fact about a file.
func (l *layout) takesColumnsOf(sc *iceberg.Schema) bool {
	names := map[int]string{}
	for _, f := range sc.Fields() {
		names[f.ID] = f.Name
	}
	return !slices.ContainsFunc(l.all.Fields(), func(f iceberg.NestedField) bool { return names[f.ID] != f.Name })
}

// partitionOf returns the partition of a file's rows, if that follows from the columns that are constant in it, or
// from its partition in a table.
func (l *layout) partitionOf(constants map[int]schema.Value, spec iceberg.PartitionSpec, values schema.Partition) (p schema.Partition, known bool) {
	own := schema.PartitionFields(spec)
	for i, field := range l.spec.Fields() {
		same := slices.IndexFunc(own, func(f iceberg.PartitionField) bool {
			return slices.Equal(f.SourceIDs, field.SourceIDs) && f.Transform.Equals(field.Transform)
		})
		v, constant := constants[field.SourceID()]
		from, _ := l.all.FindTypeByID(field.SourceID())
		transform := field.Transform
		if !constant && same >= 0 {
			v, from, transform = values[same], l.types[i], iceberg.IdentityTransform{}
		}
		apply, err := schema.Transformer(transform, from)
		if !constant && same < 0 || err != nil || v != nil && !schema.Valid(from, v) {
			return nil, false
		}
		p = append(p, apply(nil, schema.Widen(from, v)))
	}
	return p, true
}
