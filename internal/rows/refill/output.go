package refill

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/splice"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// destination takes a file's rows with their new values. It stores nothing before finish.
type destination struct {
	write  func(context.Context, arrow.RecordBatch) error
	finish func(context.Context) ([]schema.DataFile, error)
	close  func()
}

var nowhere = destination{
	write:  func(context.Context, arrow.RecordBatch) error { return nil },
	finish: func(context.Context) ([]schema.DataFile, error) { return nil, nil },
	close:  func() {},
}

// rewriter returns a destination that writes whole rows in the table's partitioning and order. When it finishes, it
// updates *origin to say where the rows went.
func rewriter(at *scan.Table, written *iceberg.Schema, origin **rowmap.Rows, b *budget.Budget) (destination, error) {
	writer, err := write.New(write.Config{
		Schema: written, Spec: at.Spec(), Order: at.Order(), Location: at.Metadata.Location(), Props: at.Metadata.Properties(),
		// The rows are not new, and the cap on new rows would break compacted files up again.
		Compaction: true,
		Store:      at.Store, Budget: b, Origin: *origin,
	})
	return destination{writer.Write, func(ctx context.Context) ([]schema.DataFile, error) {
		files, err := writer.Close(ctx)
		if err == nil {
			*origin = writer.Origin()
		}
		return files, err
	}, writer.Abort}, err
}

// splicer returns a destination that puts some columns into a copy of a file.
func (f *Filler) splicer(
	ctx context.Context, at *scan.Table, old schema.DataFile, name string, columns []iceberg.NestedField, constants map[int]schema.Value, b *budget.Budget,
) (destination, error) {
	m := at.Metadata
	settings, err := props.ForWrite(m.Properties())
	if err != nil {
		return destination{}, err
	}
	spec, err := manifest.New(at.Store, m).Spec(old.SpecID)
	if err != nil {
		return destination{}, err
	}
	if ids := write.ClusteredBy(old.Path); !f.fills(ids) {
		name = write.ClusterPrefix(ids) + name
	}
	s, err := splice.Open(ctx, splice.Config{
		Store: at.Store, Budget: b, File: old, Schema: f.Schema, Order: at.Order(), Props: m.Properties(),
		Constants: constants, Retyped: at.Retyped, Columns: columns,
	})
	return destination{s.Write, func(ctx context.Context) ([]schema.DataFile, error) {
		file, err := s.Finish(ctx, settings.FilePath(m.Location(), schema.PartitionPath(spec, at.Columns, old.Partition), name))
		if err != nil {
			return nil, err
		}
		return []schema.DataFile{file}, nil
	}, s.Close}, err
}

// Names names the spliced files of one job. Files that were one sorted or clustered run stay one, which compaction
// tells by their names. The zero value is ready for one goroutine.
type Names struct {
	id    uuid.UUID
	runs  map[string]int
	count int
}

// Next returns a new name for the file that takes the place of the one at path.
func (n *Names) Next(path string) string {
	if n.runs == nil {
		n.id, n.runs = uuid.New(), map[string]int{}
	}
	run := write.RunOf(path)
	if _, known := n.runs[run]; !known {
		n.runs[run] = len(n.runs)
	}
	n.count++
	return fmt.Sprintf("%s-%05d-%05d.parquet", n.id, n.runs[run], n.count-1)
}

// StandIn returns what a dry run can commit in place of the splice of a file.
func StandIn(file schema.DataFile, name string) schema.DataFile {
	file.Path = name
	return file
}
