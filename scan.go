package nilas

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/read"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// ScanOptions choose what a scan reads. The zero value is every row and column of the current snapshot.
type ScanOptions struct {
	// Select names columns, or fields of structs as "a.b", in the order wanted. A table also has _file,
	// _pos, _row_id and _last_updated_sequence_number.
	Select []string
	// Where is a filter such as "status >= 500 AND host LIKE 'eu-%'".
	Where string
	// Limit, if set, is the most rows that Batches, Count and Export take.
	Limit *int64

	// At most one of SnapshotID, AsOf and Ref, a branch or tag, chooses another version of a table. All
	// but a branch are read with the columns that the table had then.
	SnapshotID *int64
	AsOf       time.Time
	Ref        string

	// SplitSize is the size to which splits are filled, and OpenFileCost the least that a file counts
	// for. They default to a table's read.split properties, or else 128 MiB and 4 MiB.
	SplitSize    int64
	OpenFileCost *int64

	// Input says how to read plain files. Its Timezone is also that of the times in Where.
	Input InputOptions
}

// Scan reads the rows of one version of a table, or of plain files. It is safe for concurrent use, but
// for plain files all methods other than Read wait for a running Batches to end.
//
// Its batches belong to the garbage collector: they may be kept, and need no Release.
type Scan struct {
	cat   *Catalog
	name  string
	limit *int64
	rows  read.Scanner
	// table is nil for plain files and splits.
	table *Table
}

// Scan prepares to read the table as it is now. It checks the options, and reads nothing. The caller closes the scan.
func (t *Table) Scan(opts ScanOptions) (*Scan, error) {
	rows, err := read.Table(t.current(), opts.inner(), opts.Input.source(), t.cat.newBudget())
	s, err := t.cat.scan(t.Name(), opts, rows, err)
	if err == nil {
		s.table = t
	}
	return s, err
}

// Scan prepares to read a source: a file, directory, glob or storage URL, "-" for opts.Input.Stdin, a
// *.metadata.json file, or the name of a table. The caller closes the scan.
func (c *Catalog) Scan(ctx context.Context, source string, opts ScanOptions) (*Scan, error) {
	ctx, call := c.begin(ctx, source)
	opener := call.opener(opts.Input)
	t, err := opener.Table(ctx, source)
	if err != nil {
		return nil, err
	}
	if t != nil {
		return c.table(t).Scan(opts)
	}
	rows, err := read.Files(ctx, opener, source, opts.inner(), call.budget)
	return c.scan(source, opts, rows, err)
}

// ScanSplit prepares to read just one split, which any process may have planned. It uses the catalog's
// storage settings and none of its tables. The split fixes all options but Limit.
func (c *Catalog) ScanSplit(split Split, opts ScanOptions) (*Scan, error) {
	rows, err := read.OneSplit(split.inner, opts.inner())
	return c.scan("split", opts, rows, err)
}

func (c *Catalog) scan(name string, opts ScanOptions, rows read.Scanner, err error) (*Scan, error) {
	if err != nil {
		return nil, err
	}
	return &Scan{cat: c, name: name, limit: opts.Limit, rows: rows}, nil
}

// begin starts a call that reads.
func (s *Scan) begin(ctx context.Context) (context.Context, read.Call) {
	ctx, c := s.call(ctx)
	return ctx, c.reading()
}

func (s *Scan) call(ctx context.Context) (context.Context, *call) {
	if s.table != nil {
		return s.table.begin(ctx)
	}
	return s.cat.begin(ctx, s.name)
}

func (c *call) reading() read.Call {
	return read.Call{Catalog: c.cat.inner, Budget: c.budget, Progress: c.progress, Warn: c.cat.warn}
}

// Close frees what was kept of a stream, and the delete files that Read has loaded. Reading must have ended.
func (s *Scan) Close() error {
	s.rows.Close()
	return nil
}

// Schema returns the columns of the batches. For text files it may have to read them to learn their types.
func (s *Scan) Schema(ctx context.Context) (*arrow.Schema, error) {
	q, err := s.rows.Query(s.begin(ctx))
	if err != nil {
		return nil, err
	}
	return schema.ExportSchema(q.Output)
}

// Batches reads all rows on all cores, within the memory budget. The order is the same every time, and
// each file's rows keep theirs. It ends after an error.
func (s *Scan) Batches(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, c := s.begin(ctx)
		q, err := s.rows.Query(ctx, c)
		if err != nil {
			yield(nil, err)
			return
		}
		schema.Export(q.Output, read.Limit(s.rows.Batches(ctx, c), s.limit))(yield)
	}
}

// Count returns the number of rows, from a table's metadata alone where that is exact.
func (s *Scan) Count(ctx context.Context) (int64, error) {
	ctx, c := s.begin(ctx)
	defer c.NoteSpill(ctx)
	n, err := s.rows.Count(ctx, c)
	if s.limit != nil {
		n = min(n, *s.limit)
	}
	return n, err
}

// Splits plans the scan as units that can be read in any order, each with Read or in another process.
// The same files always give the same splits.
func (s *Scan) Splits(ctx context.Context) iter.Seq2[Split, error] {
	return seq.From(func(emit func(Split) error) error {
		return seq.Each(s.rows.Splits(s.begin(ctx)), func(split read.Split) error { return emit(Split{split}) })
	})
}

// Read reads one of this scan's splits, its files one after another. It ends after an error.
func (s *Scan) Read(ctx context.Context, split Split) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, c := s.begin(ctx)
		read.SplitRows(ctx, c, s.rows, split.inner)(yield)
	}
}

// Explanation says what a scan would skip, level by level, and what it would read. Of plain files only
// PathsPruned is known, and the Files and Bytes that are left.
type Explanation struct {
	// SnapshotID is the snapshot that is read. It is nil for plain files and for an empty table.
	SnapshotID *int64 `json:"snapshot_id,string"`
	// Filter is the filter as Nilas spells it.
	Filter string `json:"filter"`

	// PathsPruned counts the files and k=v directories that were ruled out by name.
	PathsPruned int64 `json:"paths_pruned"`

	// Manifests counts the snapshot's manifests, and ManifestsPruned those that are skipped.
	Manifests       int64 `json:"manifests"`
	ManifestsPruned int64 `json:"manifests_pruned"`
	// Files counts all data files.
	Files int64 `json:"files"`
	// FilesPrunedByManifest, FilesPrunedByPartition and FilesPrunedByStatistics count each skipped file at the first
	// level that ruled it out.
	FilesPrunedByManifest   int64 `json:"files_pruned_by_manifest"`
	FilesPrunedByPartition  int64 `json:"files_pruned_by_partition"`
	FilesPrunedByStatistics int64 `json:"files_pruned_by_statistics"`
	// DeleteFiles counts the delete files in the partitions that are left.
	DeleteFiles int64 `json:"delete_files"`
	// RowGroups counts the row groups in the files that are left, and RowGroupsPruned those that are skipped.
	RowGroups       int64 `json:"row_groups"`
	RowGroupsPruned int64 `json:"row_groups_pruned"`
	// RowGroupsPrunedByBloom and RowGroupsPrunedByDictionary count the skipped row groups that statistics could not
	// rule out.
	RowGroupsPrunedByBloom      int64 `json:"row_groups_pruned_by_bloom"`
	RowGroupsPrunedByDictionary int64 `json:"row_groups_pruned_by_dictionary"`
	// Pages counts the pages of the needed columns, in the row groups that are read in part. PagesPruned counts those
	// that are skipped.
	Pages       int64 `json:"pages"`
	PagesPruned int64 `json:"pages_pruned"`

	// Rows is how many are left to be tested against the filter and the deletes, and Bytes what has to be fetched for that.
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// Explain prunes as reading would. It reads manifests, footers, Bloom filters, dictionaries and page indexes, but
// no rows.
func (s *Scan) Explain(ctx context.Context) (Explanation, error) {
	e, err := s.rows.Explain(s.begin(ctx))
	return Explanation(e), err
}

func (o *ScanOptions) inner() read.Options {
	return read.Options{
		Selection: scan.Selection{Select: o.Select, Where: o.Where}, Version: scan.Version{SnapshotID: o.SnapshotID, AsOf: o.AsOf, Ref: o.Ref},
		Limit: o.Limit, SplitSize: o.SplitSize, OpenFileCost: o.OpenFileCost,
	}
}

// Split is one unit of reading: pieces of the files of one partition. Its JSON form is self-contained and
// holds no secret, so another process can read it with [Catalog.ScanSplit].
type Split struct{ inner read.Split }

// SplitFile is a piece of a file: Length bytes from Offset, of Size in all.
type SplitFile struct {
	Path                 string
	Size, Offset, Length int64
}

// Partition returns the values of the split's partition by field name, each as a string or, for null, nil.
func (s Split) Partition() map[string]any { return maps.Clone(s.inner.Partition) }

// Size returns the sum of the pieces' lengths.
func (s Split) Size() int64 { return s.inner.TotalSize }

// Files returns the pieces in the order in which they are read.
func (s Split) Files() []SplitFile {
	files := make([]SplitFile, len(s.inner.Files))
	for i, f := range s.inner.Files {
		files[i] = SplitFile{Path: f.Path, Size: f.Size, Offset: f.Offset, Length: f.Length}
	}
	return files
}

// MarshalJSON implements json.Marshaler.
func (s Split) MarshalJSON() ([]byte, error) { return json.Marshal(s.inner) }

// UnmarshalJSON implements json.Unmarshaler. It refuses a split from a newer version of Nilas that this one would misread.
func (s *Split) UnmarshalJSON(data []byte) error {
	var inner read.Split
	if err := json.Unmarshal(data, &inner); err != nil && inner.Version <= scan.SplitVersion {
		return errs.Invalid("this is not a split: %w", err)
	}
	if err := inner.Validate(); err != nil {
		return err
	}
	s.inner = inner
	return nil
}

// ExportOptions say where and how Export writes. Exactly one of Path and Writer is set.
type ExportOptions struct {
	// Path is a local file or a storage URL. The file appears, or is replaced, only once it is complete.
	Path   string
	Writer io.Writer
	// Format is table, csv, jsonl, parquet or arrow. It defaults to what Path's extension says, else to
	// table on a terminal, else to csv. Arrow is the IPC stream, but the IPC file for a Path that ends in
	// .arrow, .feather or .ipc.
	Format string
	// Terminal says that Writer is a terminal. Control characters are then escaped, and binary formats refused.
	Terminal bool
}

// ExportReport says what Export wrote.
type ExportReport struct {
	// Rows is the number of rows.
	Rows int64 `json:"rows"`
	// Seconds and IO are the time and the traffic of the work.
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// Export writes the scan's rows.
func (s *Scan) Export(ctx context.Context, opts ExportOptions) (ExportReport, error) {
	out, err := read.Output(opts).Resolve()
	if err != nil {
		return ExportReport{}, err
	}
	ctx, c := s.call(ctx)
	q, err := s.rows.Query(ctx, c.reading())
	if err != nil {
		return ExportReport{}, err
	}
	return c.export(ctx, out, q.Output, func(ctx context.Context, c read.Call) scan.Batches {
		return read.Limit(s.rows.Batches(ctx, c), s.limit)
	})
}

func (c *call) export(ctx context.Context, out read.Output, columns *iceberg.Schema, rows read.Rows) (ExportReport, error) {
	n, err := out.Write(ctx, c.reading(), columns, rows)
	cost := c.report()
	return ExportReport{Rows: n, Seconds: cost.Seconds, IO: cost.IO}, err
}
