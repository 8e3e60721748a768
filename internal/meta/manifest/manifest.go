// Package manifest reads, writes, filters and merges the manifests and manifest lists of format versions 1 to 3,
// and says which delete files apply to a data file.
//
// Everything is streamed. A manifest is checked against what its list records, and a list against its checksum or its
// snapshot. A damaged manifest gives an error that names it, but that error may come after some of its entries. Act on
// entries only once the stream has ended.
package manifest

import (
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/manifest/avro"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Unassigned is a sequence number that is not known. In a manifest that is not yet committed, it stands for the
// sequence number of the snapshot that commits the manifest.
const Unassigned = -1

// The statuses of an entry.
const (
	Existing = iceberg.EntryStatusEXISTING
	Added    = iceberg.EntryStatusADDED
	Deleted  = iceberg.EntryStatusDELETED
)

// File describes a manifest as a manifest list does.
type File struct {
	Path    string
	Length  int64
	SpecID  int
	Content iceberg.ManifestContent
	// SnapshotID and SequenceNumber are those of the snapshot that wrote the manifest.
	SnapshotID     int64
	SequenceNumber int64
	// MinSequenceNumber is the least data sequence number of a live entry.
	MinSequenceNumber int64
	// Files and Rows count the entries and their records, by status.
	Files, Rows [3]int64
	// Partitions has a summary for each partition field, or is nil if the writer recorded none.
	Partitions  []iceberg.FieldSummary
	KeyMetadata []byte
	FirstRowID  *int64

	// checksum is 0 unless Nilas wrote the manifest and every manifest list since.
	checksum avro.Checksum
}

// LiveFiles counts the entries that are not deleted.
func (f *File) LiveFiles() int64 { return f.Files[Added] + f.Files[Existing] }

// LiveRows counts the records of the entries that are not deleted.
func (f *File) LiveRows() int64 { return f.Rows[Added] + f.Rows[Existing] }

// ByContent splits manifests into those of data files and those of delete files.
func ByContent(files []File) (data, deletes []File) {
	for _, f := range files {
		if f.Content == iceberg.ManifestContentData {
			data = append(data, f)
		} else {
			deletes = append(deletes, f)
		}
	}
	return data, deletes
}

// Entry is a manifest's record of one file, with everything that it inherits filled in. Its partition values have
// the form of schema.Widen. It shares no memory with other entries.
type Entry struct {
	Status iceberg.ManifestEntryStatus
	// SnapshotID is the snapshot that added the file, or that deleted it.
	SnapshotID int64
	// SequenceNumber is the data sequence number, which decides what deletes apply.
	SequenceNumber     int64
	FileSequenceNumber int64
	File               schema.DataFile
}

// PartitionID identifies a partition among those of all specs.
type PartitionID struct {
	SpecID int
	Key    string
}

// PartitionOf returns the partition of a file.
func PartitionOf(f *schema.DataFile) PartitionID { return PartitionID{f.SpecID, f.Partition.Key()} }

// FileID identifies a data or delete file. Deletion vectors share a path, and differ in their offset.
type FileID struct {
	Path   string
	Offset int64
}

// IDOf returns the identity of a file.
func IDOf(f *schema.DataFile) FileID { return FileID{f.Path, f.ContentOffset} }

// SameFiles reports whether two lists name the same files in the same order.
func SameFiles(a, b []schema.DataFile) bool {
	return slices.EqualFunc(a, b, func(x, y schema.DataFile) bool { return IDOf(&x) == IDOf(&y) })
}

// IsVector reports whether a file is a deletion vector.
func IsVector(f *schema.DataFile) bool {
	return f.Content == iceberg.EntryContentPosDeletes && f.Format == iceberg.PuffinFile
}

// Unreadable reports whether a file is encrypted, or is neither Parquet nor a deletion vector.
func Unreadable(f *schema.DataFile) bool {
	return f.Format != iceberg.ParquetFile && !IsVector(f) || len(f.KeyMetadata) > 0
}

// Tree reads and writes the manifests of one version of a table. It is safe for concurrent use.
type Tree struct {
	store    store.Store
	metadata *metadata.Table
	// version and nextRowID are what manifests and lists are written with.
	version   int
	nextRowID int64
	layouts   sync.Map // spec id -> *layout
	types     sync.Map // Avro schema text -> *avro.Type
}

// New returns the tree of a table.
func New(s store.Store, m *metadata.Table) *Tree {
	return &Tree{store: s, metadata: m, version: m.Version(), nextRowID: m.NextRowID()}
}

// workers is how many manifests are open at once. It hides the latency of object storage, at about 2 MiB each.
const workers = 8

// writers is how many manifests are written at once. On object storage each is buffered whole.
const writers = 3

// atOnce returns how many manifests to work on at once. That is usual, or four times as many if all the manifests are
// small, since those take little memory and spend their time on round trips.
func atOnce(usual int, files []File) int {
	const small, times = 32 << 10, 4
	for i := range files {
		if n := files[i].Length; n < 0 || n > small {
			return usual
		}
	}
	return usual * times
}
