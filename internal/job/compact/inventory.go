package compact

import (
	"context"
	"iter"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
)

// Inventory takes any number of files and gives them back partition by partition. It holds up to three quarters of
// its budget, and spills.
type Inventory struct {
	order   schema.SortOrder
	records *sort.Records
	// batchBytes bounds the memory of a Batch.
	batchBytes int64
	files      int
	scratch    []byte
}

// Batch is files in the order in which they were added: all of a partition, or as many as fit in memory.
type Batch []*file

// NewInventory returns an empty inventory that keeps the bounds of an order's keys. The caller closes it.
func NewInventory(b *budget.Budget, order schema.SortOrder) *Inventory {
	const leastBatch, enough = 4 << 20, 16 << 20
	return &Inventory{order: order, records: sort.NewRecords(b, min(b.Limit()/4, enough), nil), batchBytes: max(b.Limit()/2, leastBatch)}
}

// Add stores a file's content, path, partition, rows, size and keys.
func (v *Inventory) Add(f *schema.DataFile) error { return v.add(&file{DataFile: *f}) }

func (v *Inventory) add(f *file) error {
	f.age, f.Columns = v.files, keyStats(&f.DataFile, v.order)
	v.files++
	v.scratch = f.appendRecord(v.scratch[:0])
	return v.records.Add(v.scratch)
}

// Close frees the disk space.
func (v *Inventory) Close() { v.records.Close() }

// Batches yields every file once. The batches of one partition follow each other.
func (v *Inventory) Batches(ctx context.Context) iter.Seq2[Batch, error] {
	return v.batches(ctx, false)
}

// batches lets a batch span partitions if mixed is set.
func (v *Inventory) batches(ctx context.Context, mixed bool) iter.Seq2[Batch, error] {
	// Beside its record, a file takes its structure and its share of the chooser's maps and lists.
	const perFile, perKey, perDelete = 800, 100, 8
	return func(yield func(Batch, error) bool) {
		var (
			batch     Batch
			bytes     int64
			partition manifest.PartitionID
		)
		for record, err := range v.records.All(ctx) {
			if err != nil {
				yield(nil, err)
				return
			}
			f := new(fileDecoder(slices.Clone(record))).file()
			id := manifest.PartitionOf(&f.DataFile)
			if len(batch) > 0 && (id != partition && !mixed || bytes >= v.batchBytes) {
				if !yield(batch, nil) {
					return
				}
				batch, bytes = nil, 0
			}
			batch, partition = append(batch, f), id
			bytes += int64(2*len(record) + perFile + perKey*len(f.Columns) + perDelete*len(f.deletes))
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// Files yields the batch's files.
func (b Batch) Files() iter.Seq[*schema.DataFile] {
	return func(yield func(*schema.DataFile) bool) {
		for _, f := range b {
			if !yield(&f.DataFile) {
				return
			}
		}
	}
}
