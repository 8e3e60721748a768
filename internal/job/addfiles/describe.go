package addfiles

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// target is what a file has to fit.
type target struct {
	name    string
	schema  *iceberg.Schema
	spec    iceberg.PartitionSpec
	metrics map[int]props.Metrics
	// stored is the table's name mapping, or nil, and mapping is that extended to all of its columns.
	stored, mapping iceberg.NameMapping
	// ignored lists keys of directories. own is the table's location, or "" if its own files may be added.
	ignored []string
	own     string
	// shreds is set if the table says that its files may have shredded variants.
	shreds bool
}

func newTarget(table *catalog.Table) (*target, error) {
	settings, err := props.ForWrite(table.Metadata.Properties())
	if err != nil {
		return nil, err
	}
	t := &target{name: table.Name, schema: table.Schema(), spec: table.Spec(), metrics: settings.Metrics(table.Schema(), table.Order())}
	t.shreds = strings.EqualFold(table.Metadata.Properties()[props.ShredVariantsKey], "true")
	t.stored, err = props.NameMapping(table.Metadata.Properties())
	t.mapping = schema.ExtendMapping(t.stored, t.schema.Fields())
	return t, err
}

func (t *target) describe(f source.File, file *read.File, c *columns) (schema.DataFile, error) {
	// A file with field ids in the table's own directory was written for it, so the table has it or has replaced it.
	if c.hasIDs && t.own != "" && strings.HasPrefix(f.Path, t.own) {
		return schema.DataFile{}, errs.Invalid("%s lies in the location of table %s, which already has it or has replaced it; "+
			"adding it would double rows or bring deleted ones back: name only new files, or one file alone", f.Path, t.name)
	}
	if err := t.checkKeys(f); err != nil {
		return schema.DataFile{}, err
	}
	constants, err := t.constants(f.Path, c.present)
	if err != nil {
		return schema.DataFile{}, err
	}
	stats, err := file.Metrics(read.Options{Schema: t.schema, Mapping: t.mapping, Constants: constants})
	if err != nil {
		return schema.DataFile{}, err
	}
	if err := c.checkRequired(stats); err != nil {
		return schema.DataFile{}, err
	}
	d := schema.DataFile{Path: f.Path, Format: iceberg.ParquetFile, SpecID: t.spec.ID(), Rows: file.Rows(), Size: f.Size, SplitOffsets: file.Offsets()}
	if d.Partition, err = t.partition(f.Path, stats, constants); err != nil {
		return schema.DataFile{}, err
	}
	slices.Sort(d.SplitOffsets)
	d.Columns = t.recorded(stats)
	return d, nil
}

// recorded keeps of the statistics what the table's metrics modes ask for.
func (t *target) recorded(stats map[int]schema.ColumnStats) []schema.ColumnStats {
	var columns []schema.ColumnStats
	for column := range schema.Columns(t.schema) {
		s, stored := stats[column.ID]
		mode := t.metrics[column.ID]
		if !stored || !mode.Counts {
			continue
		}
		lower, upper := s.Lower, s.Upper
		if s.Lower, s.Upper = nil, nil; mode.Bounds && lower != nil {
			s.Lower = bytes.Clone(schema.TruncateLower(column.Type, lower, mode.Width))
			s.Upper = bytes.Clone(schema.TruncateUpper(column.Type, upper, mode.Width))
		}
		columns = append(columns, s)
	}
	slices.SortFunc(columns, func(a, b schema.ColumnStats) int { return a.ID - b.ID })
	return columns
}
