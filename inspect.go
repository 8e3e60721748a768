package nilas

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/nilas-io/nilas/internal/inspect"
	"github.com/nilas-io/nilas/internal/seq"
)

// Health is the state of a table's current snapshot, and what would improve it.
type Health struct {
	// Table is the table's full name, and Location its directory.
	Table    string `json:"table"`
	Location string `json:"location"`
	// FormatVersion is Iceberg's format version.
	FormatVersion int `json:"format_version"`
	// SnapshotID is the current snapshot, or nil for a table that has never held rows.
	SnapshotID *int64 `json:"snapshot_id,string"`
	// PartitionBy, SortBy and ClusterBy are the table's layout, spelled as in its definition.
	PartitionBy string `json:"partition_by"`
	SortBy      string `json:"sort_by"`
	ClusterBy   string `json:"cluster_by"`

	// Rows counts the rows in the live data files, including deleted rows.
	Rows int64 `json:"rows"`
	// DataFiles counts the live data files, and DataBytes is their size.
	DataFiles int64 `json:"data_files"`
	DataBytes int64 `json:"data_bytes"`
	// Partitions counts the partitions that have files.
	Partitions int `json:"partitions"`
	// SmallFiles counts the data files under 75% of TargetFileSize, and of the row cap if there is one.
	SmallFiles     int64 `json:"small_files"`
	TargetFileSize int64 `json:"target_file_size"`
	// MinFileSize, MedianFileSize and MaxFileSize describe the sizes of the data files.
	MinFileSize    int64 `json:"min_file_size"`
	MedianFileSize int64 `json:"median_file_size"`
	MaxFileSize    int64 `json:"max_file_size"`
	// OverlapDepth is the most sorted runs that a lookup by the sort key has to read in one partition. It is 0
	// without a sort order, and if bounds do not tell files apart.
	OverlapDepth int `json:"overlap_depth"`
	// UnclusteredFiles counts the data files of a clustered table that are not clustered by its columns. LookupFiles has,
	// for each of those columns, the most files of one partition that a lookup of one value opens.
	UnclusteredFiles int64          `json:"unclustered_files"`
	LookupFiles      map[string]int `json:"lookup_files"`

	// DeleteFiles counts the delete files that apply to a data file, and DeadDeleteFiles the others.
	DeleteFiles     int64 `json:"delete_files"`
	DeadDeleteFiles int64 `json:"dead_delete_files"`
	// DeletedRows counts the records of the delete files that apply to a data file. It is an estimate if there are
	// EqualityDeletes, each of which may strike any number of rows, or if a row was deleted twice.
	DeletedRows int64 `json:"deleted_rows"`
	// DeletedShare is the share of Rows that is deleted, from 0 to 1.
	DeletedShare float64 `json:"deleted_share"`
	// EqualityDeletes counts the records in equality delete files.
	EqualityDeletes int64 `json:"equality_deletes"`

	// Manifests counts the manifests of the current snapshot, and ManifestBytes is their size.
	Manifests     int   `json:"manifests"`
	ManifestBytes int64 `json:"manifest_bytes"`
	// Snapshots counts the snapshots that have not expired.
	Snapshots int `json:"snapshots"`
	// OldestSnapshot is when the oldest snapshot was made, if there is one.
	OldestSnapshot time.Time `json:"oldest_snapshot,omitzero"`

	// FilesToCompact, DeleteFilesToCompact, ManifestsToMerge and SnapshotsToExpire count what the commands among the
	// findings would take on.
	FilesToCompact       int64 `json:"files_to_compact"`
	DeleteFilesToCompact int64 `json:"delete_files_to_compact"`
	ManifestsToMerge     int   `json:"manifests_to_merge"`
	SnapshotsToExpire    int   `json:"snapshots_to_expire"`

	// UnfinishedBackfills counts the backfills that are under way or have died.
	UnfinishedBackfills int `json:"unfinished_backfills"`
	// AwaitedBranches names the branches that were written in the last day and to which main can be fast-forwarded. A
	// compaction of main would rule that out, so maintenance waits for them.
	AwaitedBranches []string `json:"awaited_branches,omitempty"`

	// Streams says how far the table holds each stream.
	Streams []StreamInfo `json:"streams"`
	// Findings lists what is worth attention. It is empty for a healthy table.
	Findings []Finding `json:"findings"`

	// inner draws the page.
	inner inspect.Health
}

// Finding is something about a table that is worth an operator's attention.
type Finding struct {
	// Topic is "files", "deletes", "manifests", "snapshots", "history", "backfill", "streams" or "properties".
	Topic string `json:"topic"`
	// Text describes the finding for people.
	Text string `json:"text"`
	// Command is the command that would help, quoted for a shell, or empty if none would.
	Command string `json:"command,omitempty"`
}

// Inspect reports the table's health. Like the other Inspect calls, it reads metadata and no data file.
func (t *Table) Inspect(ctx context.Context) (*Health, error) {
	ctx, call := t.begin(ctx)
	h, err := inspect.Inspect(ctx, t.current(), inspect.Options{Budget: call.budget})
	return newHealth(h), err
}

// WriteHTML draws what Inspect found as one page, which loads nothing and has no scripts. It shows Findings as they
// are now, so a caller may reword or add to them.
func (h *Health) WriteHTML(w io.Writer) error {
	page := h.inner
	page.Findings = make([]inspect.Finding, len(h.Findings))
	for i, f := range h.Findings {
		page.Findings[i] = inspect.Finding{Topic: f.Topic, Text: f.Text, Command: f.Command}
	}
	return page.WriteHTML(w)
}

func newHealth(h *inspect.Health) *Health {
	if h == nil {
		return nil
	}
	out := &Health{
		Table: h.Table, Location: h.Location, FormatVersion: h.FormatVersion, SnapshotID: h.SnapshotID, PartitionBy: h.PartitionBy, SortBy: h.SortBy,
		ClusterBy: h.ClusterBy, UnclusteredFiles: h.UnclusteredFiles, LookupFiles: h.LookupFiles,
		Rows: h.Rows, DataFiles: h.DataFiles, DataBytes: h.DataBytes, Partitions: h.Partitions, SmallFiles: h.SmallFiles,
		TargetFileSize: h.TargetFileSize, MinFileSize: h.MinFileSize, MedianFileSize: h.MedianFileSize, MaxFileSize: h.MaxFileSize,
		OverlapDepth: h.OverlapDepth, DeleteFiles: h.DeleteFiles, DeletedRows: h.DeletedRows, DeletedShare: h.DeletedShare,
		EqualityDeletes: h.EqualityDeletes, Manifests: h.Manifests, ManifestBytes: h.ManifestBytes, Snapshots: h.Snapshots,
		OldestSnapshot: h.OldestSnapshot, FilesToCompact: int64(h.FilesToCompact), ManifestsToMerge: h.ManifestsToMerge,
		SnapshotsToExpire: h.SnapshotsToExpire, UnfinishedBackfills: h.UnfinishedBackfills, AwaitedBranches: h.AwaitedBranches,
		DeadDeleteFiles: h.DeadDeleteFiles, DeleteFilesToCompact: int64(h.DeleteFilesToCompact),
		Streams: make([]StreamInfo, len(h.Streams)), Findings: make([]Finding, len(h.Findings)), inner: *h,
	}
	for i, s := range h.Streams {
		out.Streams[i] = StreamInfo(s)
	}
	for i, f := range h.Findings {
		out.Findings[i] = Finding{Topic: f.Topic, Text: f.Text, Command: f.Command}
	}
	return out
}

// FileInfo is a live data or delete file.
type FileInfo struct {
	// Path is the file's location.
	Path string `json:"path"`
	// Content is "data", "position-deletes", "deletion-vector" or "equality-deletes".
	Content string `json:"content"`
	// Format is the file format.
	Format string `json:"format"`
	// Partition is spelled as in a file's path, and SpecID identifies its partition spec.
	Partition string `json:"partition"`
	SpecID    int    `json:"spec_id"`
	// Rows counts the file's rows or deletes.
	Rows int64 `json:"rows"`
	// Bytes is the size of the file, or of a deletion vector within its file.
	Bytes int64 `json:"bytes"`
	// SnapshotID is the snapshot that added the file, and SequenceNumber the file's data sequence number.
	SnapshotID     int64 `json:"snapshot_id,string"`
	SequenceNumber int64 `json:"sequence_number"`
	// Lower and Upper bound the first sort column of a data file. They are empty if it has no bounds.
	Lower string `json:"lower,omitempty"`
	Upper string `json:"upper,omitempty"`
}

// ManifestInfo is a manifest of the current snapshot.
type ManifestInfo struct {
	// Path is the manifest's location.
	Path string `json:"path"`
	// Content is "data" or "deletes".
	Content string `json:"content"`
	// SpecID identifies the partition spec of its files.
	SpecID int `json:"spec_id"`
	// Bytes is the manifest's size.
	Bytes int64 `json:"bytes"`
	// SnapshotID is the snapshot that added the manifest.
	SnapshotID int64 `json:"snapshot_id,string"`
	// AddedFiles, ExistingFiles and DeletedFiles count its entries by status.
	AddedFiles    int64 `json:"added_files"`
	ExistingFiles int64 `json:"existing_files"`
	DeletedFiles  int64 `json:"deleted_files"`
}

// SnapshotInfo is a snapshot that has not expired.
type SnapshotInfo struct {
	// SnapshotID is the snapshot's id, and ParentID the id of its parent or nil.
	SnapshotID int64  `json:"snapshot_id,string"`
	ParentID   *int64 `json:"parent_id,string"`
	// SequenceNumber rises with each snapshot of the table.
	SequenceNumber int64 `json:"sequence_number"`
	// Time is when the snapshot was made.
	Time time.Time `json:"time"`
	// Operation is "append", "overwrite", "delete" or "replace".
	Operation string `json:"operation"`
	// Refs names the branches and tags that point at it.
	Refs []string `json:"refs"`
	// Summary is what its writer recorded, under Iceberg's keys.
	Summary map[string]string `json:"summary"`
}

// PartitionInfo is the live files of one partition.
type PartitionInfo struct {
	// Partition is spelled as in a file's path, and is empty for a spec without fields.
	Partition string `json:"partition"`
	// SpecID identifies the partition spec.
	SpecID int `json:"spec_id"`
	// Rows counts the rows in the data files, including deleted rows.
	Rows int64 `json:"rows"`
	// DataFiles counts the data files, DataBytes is their size, and SmallFiles counts the small ones.
	DataFiles  int64 `json:"data_files"`
	DataBytes  int64 `json:"data_bytes"`
	SmallFiles int64 `json:"small_files"`
	// DeleteFiles counts the delete files of the partition, and DeleteRecords the deletes in them.
	DeleteFiles   int64 `json:"delete_files"`
	DeleteRecords int64 `json:"delete_records"`
	// OverlapDepth is the most sorted runs that a lookup by the sort key has to read.
	OverlapDepth int `json:"overlap_depth"`
}

// InspectFiles yields the live data and delete files. It ends after an error.
func (t *Table) InspectFiles(ctx context.Context) iter.Seq2[FileInfo, error] {
	return seq.From(func(emit func(FileInfo) error) error {
		return seq.Each(inspect.Files(ctx, t.current()), func(f inspect.File) error { return emit(FileInfo(f)) })
	})
}

// InspectManifests yields the manifests of the current snapshot. It ends after an error.
func (t *Table) InspectManifests(ctx context.Context) iter.Seq2[ManifestInfo, error] {
	list := func() ([]inspect.Manifest, error) { return inspect.Manifests(ctx, t.current()) }
	return listed(list, func(m inspect.Manifest) ManifestInfo { return ManifestInfo(m) })
}

// InspectPartitions yields the partitions that have a live file. It ends after an error.
func (t *Table) InspectPartitions(ctx context.Context) iter.Seq2[PartitionInfo, error] {
	list := func() ([]inspect.Partition, error) {
		ctx, call := t.begin(ctx)
		return inspect.Partitions(ctx, t.current(), call.budget)
	}
	return listed(list, func(p inspect.Partition) PartitionInfo { return PartitionInfo(p) })
}

// InspectSnapshots yields the snapshots of all branches, oldest first. It ends after an error.
func (t *Table) InspectSnapshots(ctx context.Context) iter.Seq2[SnapshotInfo, error] {
	return seq.From(func(emit func(SnapshotInfo) error) error {
		for s := range inspect.Snapshots(t.current()) {
			if err := ctx.Err(); err != nil {
				return err
			} else if err := emit(SnapshotInfo(s)); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// listed yields the items of a list in their exported form, or its error.
func listed[In, Out any](list func() ([]In, error), convert func(In) Out) iter.Seq2[Out, error] {
	return seq.From(func(emit func(Out) error) error {
		items, err := list()
		if err != nil {
			return err
		}
		return seq.Each(seq.Of(items...), func(item In) error { return emit(convert(item)) })
	})
}
