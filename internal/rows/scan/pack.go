package scan

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/binpack"
	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Splits packs the files that the query needs. The same snapshot always gives the same splits: partitions
// in the order of their paths, and within each the files in the order of theirs.
func (t *Table) Splits(ctx context.Context, q *Query, size props.Split, b *budget.Budget) iter.Seq2[Split, error] {
	return func(yield func(Split, error) bool) {
		groups, err := t.group(ctx, q, size.TargetSize, b)
		if err != nil {
			yield(Split{}, err)
			return
		}
		for _, g := range groups {
			slices.SortStableFunc(g.pieces, func(a, b piece) int { return cmp.Compare(a.Path, b.Path) })
			for _, bin := range binpack.Pack(g.pieces, size.TargetSize, func(p piece) int64 { return p.weight(size.OpenFileCost) }) {
				if s, err := t.split(q, g.specID, g.partition, bin); !yield(s, err) || err != nil {
					return
				}
			}
		}
	}
}

// Split returns the split that reads the whole of one planned file.
func (t *Table) Split(q *Query, task Task) (Split, error) {
	pieces, err := t.pieces(&task, q, task.File.Size)
	if err != nil {
		return Split{}, err
	}
	return t.split(q, task.File.SpecID, task.File.Partition, pieces)
}

type group struct {
	specID    int
	partition schema.Partition
	path      string
	pieces    []piece
}

func (t *Table) group(ctx context.Context, q *Query, size int64, b *budget.Budget) ([]*group, error) {
	// overhead is about the memory that a piece, or a reference to a delete file, takes beside the path.
	const overhead = 256
	tree, groups, held := manifest.New(t.Store, t.Metadata), map[manifest.PartitionID]*group{}, int64(0)
	for task, err := range t.Plan(ctx, q.Filter, nil) {
		if err != nil {
			return nil, err
		}
		pieces, err := t.pieces(&task, q, size)
		if err != nil {
			return nil, err
		}
		f := &task.File
		if held += int64(len(f.Path) + overhead*(len(pieces)+len(task.Deletes))); held > b.Limit() {
			return nil, budget.Outgrown("sorting the files of "+t.Name+" into splits", b.Limit())
		}
		id := manifest.PartitionOf(f)
		if groups[id] == nil {
			groups[id] = &group{specID: f.SpecID, partition: f.Partition, path: tree.PartitionPath(f.SpecID, f.Partition) + "\x00" + id.Key}
		}
		groups[id].pieces = append(groups[id].pieces, pieces...)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.specID, b.specID), cmp.Compare(a.path, b.path))
	}), nil
}

// piece is a part of a task's file.
type piece struct {
	File
	deletes []schema.DataFile
}

// weight counts the delete files too, since they must be read first.
func (p piece) weight(openCost int64) int64 {
	size := p.Length
	for _, d := range p.deletes {
		size += cmp.Or(d.ContentSize, d.Size)
	}
	return max(size, int64(1+len(p.deletes))*openCost)
}

// pieces cuts a task's file at row groups into parts of at most size bytes, where the manifest tells where they start.
func (t *Table) pieces(task *Task, q *Query, size int64) ([]piece, error) {
	f := &task.File
	if f.Format != iceberg.ParquetFile {
		return nil, errs.Unsupported("%s is a data file in %s format: Nilas reads Parquet only", f.Path, f.Format)
	}
	if len(f.KeyMetadata) > 0 {
		return nil, errs.Unsupported("%s is encrypted, which Nilas does not support", f.Path)
	}
	whole := File{Path: f.Path, Size: f.Size, Rows: f.Rows, Sequence: task.SequenceNumber, FirstRowID: f.FirstRowID}
	whole.AllMatch = q.Filter != nil && task.Match == filter.All
	for _, id := range q.Filter.IDs() {
		if f.Column(id).NaNs == 0 {
			whole.NoNaN = append(whole.NoNaN, id)
		}
	}
	// A split needs to know only where its delete files are and what they compare.
	slim := slices.Clone(task.Deletes)
	for i := range slim {
		slim[i].Columns, slim[i].SplitOffsets, slim[i].Partition, slim[i].KeyMetadata = nil, nil, nil, nil
	}
	var out []piece
	starts := cuts(f.SplitOffsets, f.Size, size)
	for i, start := range starts {
		whole.Offset, whole.Length = start, f.Size-start
		if i+1 < len(starts) {
			whole.Length = starts[i+1] - start
		}
		out = append(out, piece{whole, slim})
	}
	return out, nil
}

// cuts returns where the pieces of a file start. Pieces tile the file, so every row group is read once
// even if the offsets are wrong. Without offsets the file is cut every size bytes.
func cuts(offsets []int64, fileSize, size int64) []int64 {
	starts := []int64{0}
	if len(offsets) == 0 || !slices.IsSorted(offsets) || offsets[len(offsets)-1] >= fileSize {
		// A tiny target must not make a piece of every few bytes.
		const maxPieces = 1024
		step := max(size, fileSize/maxPieces)
		for rest := fileSize; rest > step; rest -= step {
			starts = append(starts, fileSize-rest+step)
		}
		return starts
	}
	for i := 1; i < len(offsets); i++ {
		end := fileSize
		if i+1 < len(offsets) {
			end = offsets[i+1]
		}
		if last := starts[len(starts)-1]; end-last > size && offsets[i] > last {
			starts = append(starts, offsets[i])
		}
	}
	return starts
}

// split joins pieces of one partition.
func (t *Table) split(q *Query, specID int, partition schema.Partition, pieces []piece) (Split, error) {
	c := &TableContext{Schema: t.schemas()[0], Mapping: t.mapping, Retyped: t.Retyped}
	files, known := make([]File, len(pieces)), map[manifest.FileID]int{}
	for i, p := range pieces {
		files[i] = p.File
		for _, d := range p.deletes {
			n, ok := known[manifest.IDOf(&d)]
			if !ok {
				n, c.Deletes = len(c.Deletes), append(c.Deletes, d)
				known[manifest.IDOf(&d)] = n
			}
			files[i].Deletes = append(files[i].Deletes, n)
		}
	}
	var err error
	if c.Keys, err = deletes.KeySchema(c.Deletes, t.schemas()...); err != nil {
		return Split{}, err
	}
	c.Aliases = t.aliases(c.Deletes)
	var shown map[string]any
	shown, c.Constants = t.describe(specID, partition)
	s := NewSplit(shown, files)
	s.Selection, s.Table = q.Selection, c
	return s, nil
}

// Constants returns the values, by column id, that a file's identity partition fields give its rows.
func (t *Table) Constants(f *schema.DataFile) map[int]schema.Value {
	_, constants := t.describe(f.SpecID, f.Partition)
	return constants
}

// describe returns a partition's values for people, and those of its identity fields for the reader.
func (t *Table) describe(specID int, partition schema.Partition) (shown map[string]any, constants map[int]schema.Value) {
	spec := t.specs[specID]
	shown, constants = map[string]any{}, map[int]schema.Value{}
	for i, typ := range schema.PartitionTypes(spec, t.Columns) {
		field, v := spec.Field(i), partition[i]
		// The manifest's values have the width of the current schema, and this one may be older.
		switch kind := schema.KindOf(typ); {
		case kind == schema.Int && len(v) == 8:
			v = schema.IntValue(nil, int32(schema.AsLong(v)))
		case kind == schema.Float && len(v) == 8:
			v = schema.FloatValue(nil, float32(schema.AsDouble(v)))
		}
		if _, ok := field.Transform.(iceberg.IdentityTransform); ok {
			constants[field.SourceID()] = v
		}
		if shown[field.Name] = nil; v != nil {
			shown[field.Name] = schema.FormatPartitionValue(field.Transform, typ, v)
		}
	}
	return shown, constants
}
