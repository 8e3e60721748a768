package manifest

import (
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// Counts are the figures that a snapshot's summary gives for a set of files.
type Counts struct {
	DataFiles, Rows int64
	// Size is that of data and delete files together. A deletion vector counts with its blob.
	Size                                  int64
	PositionFiles, EqualityFiles, Vectors int64
	PositionDeletes, EqualityDeletes      int64
}

// DeleteFiles counts the delete files of all kinds.
func (c Counts) DeleteFiles() int64 { return c.PositionFiles + c.EqualityFiles + c.Vectors }

// Files counts data and delete files.
func (c Counts) Files() int64 { return c.DataFiles + c.DeleteFiles() }

func countsOf(f *schema.DataFile) Counts {
	switch {
	case f.Content == iceberg.EntryContentData:
		return Counts{DataFiles: 1, Rows: f.Rows, Size: f.Size}
	case f.Content == iceberg.EntryContentEqDeletes:
		return Counts{EqualityFiles: 1, EqualityDeletes: f.Rows, Size: f.Size}
	case IsVector(f):
		return Counts{Vectors: 1, PositionDeletes: f.Rows, Size: f.ContentSize}
	}
	return Counts{PositionFiles: 1, PositionDeletes: f.Rows, Size: f.Size}
}

// AddFile counts a file.
func (c *Counts) AddFile(f *schema.DataFile) { c.add(countsOf(f)) }

func (c *Counts) add(o Counts) {
	c.DataFiles += o.DataFiles
	c.Rows += o.Rows
	c.Size += o.Size
	c.PositionFiles += o.PositionFiles
	c.EqualityFiles += o.EqualityFiles
	c.Vectors += o.Vectors
	c.PositionDeletes += o.PositionDeletes
	c.EqualityDeletes += o.EqualityDeletes
}

// Tally counts files, in total and by partition.
type Tally struct {
	Counts
	Partitions map[PartitionID]*PartitionCounts
}

// PartitionCounts are the counts of one partition.
type PartitionCounts struct {
	Counts
	Values schema.Partition
}

// Add counts a file.
func (t *Tally) Add(f *schema.DataFile) { t.add(PartitionOf(f), f.Partition, countsOf(f)) }

// Merge counts the files of another tally.
func (t *Tally) Merge(o Tally) {
	for id, p := range o.Partitions {
		t.add(id, p.Values, p.Counts)
	}
}

func (t *Tally) add(id PartitionID, values schema.Partition, c Counts) {
	if t.Partitions == nil {
		t.Partitions = map[PartitionID]*PartitionCounts{}
	}
	if t.Partitions[id] == nil {
		t.Partitions[id] = &PartitionCounts{Values: values}
	}
	t.Partitions[id].add(c)
	t.Counts.add(c)
}
