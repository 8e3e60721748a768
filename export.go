package nilas

import (
	"cmp"
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/job/export"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
)

// ExportDirOptions say which rows ExportDir writes, and how. The zero value writes all of them as Parquet, into a
// directory that has no files yet.
type ExportDirOptions struct {
	// Select, Where, SnapshotID, AsOf, Ref and Input choose the rows, as in ScanOptions.
	Select     []string
	Where      string
	SnapshotID *int64
	AsOf       time.Time
	Ref        string
	Input      InputOptions

	// Format is parquet, which is the default, csv or jsonl.
	Format string
	// Compression is Parquet's codec: zstd, snappy, gzip or none. The default is zstd, but a merge of plain files that
	// are mostly in snappy keeps that, so that their pages can be copied.
	Compression string
	// PartitionBy and SortBy are written as in a Definition, and name selected columns. A column that is itself a
	// partition field is in the names of the directories, and not in the files.
	PartitionBy, SortBy string
	// MaxRowsPerFile, unless 0, is the number of rows at which a file ends. FileSize is its size, by default 512 MiB.
	MaxRowsPerFile, FileSize int64

	// A directory that has files needs one of these. Append keeps them, Overwrite deletes them, and OverwritePartitions
	// deletes those of the partitions that get new rows.
	Append, Overwrite, OverwritePartitions bool
	// AllowEmpty lets Overwrite delete the files although there are no new rows.
	AllowEmpty bool
	// DryRun does all the work, but writes and deletes nothing in the directory.
	DryRun bool
}

// ExportDirReport says what ExportDir wrote and deleted, or in a dry run would.
type ExportDirReport struct {
	// Directory is where the files went.
	Directory string `json:"directory"`
	// Rows counts the rows that were written.
	Rows int64 `json:"rows"`
	// Bytes is the size of the new files, and Partitions the number of k=v directories that they lie in.
	Bytes      int64 `json:"bytes"`
	Partitions int64 `json:"partitions"`
	// FilesAdded and FilesRemoved count the files that were written and deleted.
	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`

	// DryRun is true if the report only says what would be done.
	DryRun bool `json:"dry_run"`
	// NothingToDo, if not empty, says why no file was written or deleted.
	NothingToDo string `json:"nothing_to_do,omitempty"`
	// Seconds and IO are the time and the traffic of the work.
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// ExportDir writes the rows of a source, which is named as for [Catalog.Scan], as plain files in a local directory or
// under a storage URL. It refuses a directory that overlaps the source or a table.
//
// Files appear only once all are complete, and old ones are deleted after that. If it fails, the directory is as it
// was, unless the error matches ErrPartlyDone.
func (c *Catalog) ExportDir(ctx context.Context, source, dir string, opts ExportDirOptions) (ExportDirReport, error) {
	ctx, call := c.begin(ctx, source)
	job := export.Job{
		Source: source, Dir: dir, Selection: scan.Selection{Select: opts.Select, Where: opts.Where},
		Version: scan.Version{SnapshotID: opts.SnapshotID, AsOf: opts.AsOf, Ref: opts.Ref},
		Format:  cmp.Or(opts.Format, sink.Parquet), Compression: opts.Compression, PartitionBy: opts.PartitionBy, SortBy: opts.SortBy,
		MaxRowsPerFile: opts.MaxRowsPerFile, FileSize: opts.FileSize,
		Append: opts.Append, Overwrite: opts.Overwrite, OverwritePartitions: opts.OverwritePartitions,
		AllowEmpty: opts.AllowEmpty, DryRun: opts.DryRun, Opener: call.opener(opts.Input), Budget: call.budget,
	}
	res, err := job.Run(ctx)
	cost := call.report()
	rep := ExportDirReport{
		Directory: dir, Rows: res.Rows, Bytes: res.Bytes, Partitions: res.Partitions, FilesAdded: res.Files, FilesRemoved: res.FilesRemoved,
		DryRun: opts.DryRun, Seconds: cost.Seconds, IO: cost.IO,
	}
	if err == nil && res.Files+res.FilesRemoved == 0 {
		rep.NothingToDo = "there are no rows to export"
	}
	return rep, err
}
