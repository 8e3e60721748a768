package write

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Files names, creates and remembers the data files of one job. It is safe for concurrent use.
type Files struct {
	// Prefix begins the name of each file.
	Prefix string

	config   Config
	settings props.Write
	id       uuid.UUID

	mu      sync.Mutex
	outputs int
	written []writtenFile
}

type writtenFile struct {
	output, position int
	schema.DataFile
}

// Output returns the destination for some rows of a partition, which must be in the table's sort order.
func (f *Files) Output(partition schema.Partition) merge.Output {
	if f.config.Outputs != nil {
		return f.config.Outputs(partition)
	}
	f.mu.Lock()
	output := f.outputs
	f.outputs++
	f.mu.Unlock()
	dir := schema.PartitionPath(f.config.Spec, f.config.Schema, partition)

	return func(ctx context.Context, position int, write func(io.Writer) (schema.DataFile, error)) error {
		path := f.settings.FilePath(f.config.Location, dir, fmt.Sprintf("%s%s-%05d-%05d.parquet", f.Prefix, f.id, output, position))
		var file schema.DataFile
		err := store.Write(ctx, f.config.Store, path, func(w store.Writer) (err error) {
			file, err = write(w)
			return err
		})
		if err != nil {
			return err
		}
		file.Path, file.SpecID, file.Partition = path, f.config.Spec.ID(), partition
		if len(f.config.Order.Fields) > 0 {
			file.SortOrderID = new(f.config.Order.ID)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.written = append(f.written, writtenFile{output, position, file})
		return nil
	}
}

// Finish returns the files in the order of their rows. If err is not nil, it deletes them and returns err.
func (f *Files) Finish(ctx context.Context, err error) ([]schema.DataFile, error) {
	slices.SortFunc(f.written, func(a, b writtenFile) int { return cmp.Or(a.output-b.output, a.position-b.position) })
	files := make([]schema.DataFile, len(f.written))
	for i, file := range f.written {
		files[i] = file.DataFile
	}
	if f.written = nil; err != nil {
		return nil, Discard(ctx, f.config.Store, files, err)
	}
	return files, nil
}

// Discard deletes files that no table refers to because of err, and returns err.
func Discard(ctx context.Context, s store.Store, files []schema.DataFile, err error) error {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.Path
	}
	store.Discard(ctx, s, slices.Compact(paths)...) // Deletion vectors share files.
	return err
}

// runName matches the names that Output gives. All but the last number names the run.
var runName = regexp.MustCompile(`([0-9a-f-]{36}-\d{5,})-\d{5,}\.parquet$`)

// RunOf returns a name that the files of one Output share, and no other file has.
func RunOf(path string) string {
	if match := runName.FindStringSubmatch(path); match != nil {
		return match[1]
	}
	return path
}
