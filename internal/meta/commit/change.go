package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// Operation is the kind of a change.
type Operation int

const (
	// Append adds data files. It conflicts with nothing.
	Append Operation = iota
	// Replace swaps files for others with the same rows, written with all deletes of the planning snapshot applied. The
	// new data files take that snapshot's sequence number, so later equality deletes apply to them. Later position
	// deletes on a removed file are a conflict unless the file is in Carried. Delete files that no longer apply to any
	// data file are removed.
	Replace
	// Overwrite removes and adds any files, serializably. Its snapshot is labelled delete if it adds no data file.
	Overwrite
	// ReplacePartitions is an Overwrite that first removes every partition to which it adds files. In an unpartitioned
	// table it removes all files.
	ReplacePartitions
)

// Change is what one snapshot does to the table that it was planned on.
type Change struct {
	Operation Operation
	// Added are data and delete files, durably written. Position deletes name one data file each, which must be live.
	Added []schema.DataFile

	// Sequences has, by path, the data sequence numbers of added files that keep the place in time of a removed one. The
	// change must remove that file, and they must hold the same rows or keys.
	Sequences map[string]int64

	// Removed are data and delete files of the planning snapshot. It is a conflict if such a file is no longer live,
	// has been added again, or has a newer delete.
	Removed []schema.DataFile
	// Carried has the paths of removed data files whose current deletes have been applied to the added files too. Newer
	// deletes on these files are no conflict, and their delete files are removed with them. Only Prepare can set it,
	// because the deletes differ from one attempt to the next.
	Carried map[string]bool
	// RemovePaths are data files as a user names them. A path that is not live gives errs.ErrNotFound, unless
	// IgnoreMissing is set.
	RemovePaths   []string
	IgnoreMissing bool
	// RemoveWhere removes the files whose rows all match one of the filters. A nil filter matches every row. A file
	// that may match only in part gives manifest.ErrPartialMatch, unless the change removes it in another way.
	RemoveWhere      []*filter.Filter
	RemovePartitions []manifest.Partition
	// Guard selects the rows that the change was decided from. It is a conflict if another writer has added, removed or
	// deleted from a file that may hold such a row. The rows of RemoveWhere and RemovePartitions are always guarded.
	Guard []*filter.Filter

	// Schema becomes the table's current schema. It is a conflict if another writer has changed the schema since
	// planning.
	Schema *iceberg.Schema
	// Updates alter the table's definition in the same commit, also if the change has no files and so makes no snapshot.
	// Only Prepare can set them, because they hold for one version of the table.
	Updates []metadata.Update
	// Properties are set on the table, and Summary is added to the snapshot's.
	Properties, Summary iceberg.Properties

	// Prepare, if set, is called at the start of every attempt with a fresh copy of the change, which it may amend for
	// the table's current version. If Prepare empties the change, nothing is committed. An error from Prepare ends the
	// commit.
	Prepare func(ctx context.Context, current *catalog.Table, change *Change) error
	// SnapshotID is set for Prepare, to the id that the snapshot will have.
	SnapshotID int64
	// PlannedOn, if set, replaces the planning snapshot. It is the snapshot on which another process planned the
	// change, or the current snapshot if Prepare has brought the change up to date. Only its id and sequence number are
	// used, so it may have expired.
	PlannedOn *metadata.Snapshot
	// Always makes a snapshot even if no file is added or removed, for the sake of its summary.
	Always bool
	// DryRun checks and counts, and writes nothing.
	DryRun bool
}

// Result is what a commit did, or in a dry run would do.
type Result struct {
	// Table is the version that holds the snapshot. If no snapshot was made, it is the version that the change was
	// checked against.
	Table *catalog.Table
	// Snapshot is nil if there was nothing to do, and in a dry run.
	Snapshot       *metadata.Snapshot
	Added, Removed manifest.Tally
	// Parent is the snapshot that the change was applied to, or nil.
	Parent *metadata.Snapshot
}

// Empty reports whether there was nothing to do.
func (r *Result) Empty() bool { return r.Added.Files()+r.Removed.Files() == 0 }

// Certain reports whether the table holds exactly the snapshot of the last attempt. Otherwise the files of any attempt
// may be in use.
func (r *Result) Certain() bool { return r.Snapshot == nil || landed(r.Table, r.Snapshot) }

func (c Change) clone() Change {
	c.Added, c.Removed, c.RemovePaths = slices.Clone(c.Added), slices.Clone(c.Removed), slices.Clone(c.RemovePaths)
	c.RemoveWhere, c.RemovePartitions, c.Guard = slices.Clone(c.RemoveWhere), slices.Clone(c.RemovePartitions), slices.Clone(c.Guard)
	c.Properties, c.Summary = maps.Clone(c.Properties), maps.Clone(c.Summary)
	return c
}

func (c *Change) removes() bool {
	return len(c.Removed)+len(c.RemovePaths)+len(c.RemoveWhere)+len(c.RemovePartitions) > 0
}

// positionDeletes returns the added files that refer to a data file.
func (c *Change) positionDeletes() []schema.DataFile {
	var files []schema.DataFile
	for i := range c.Added {
		if c.Added[i].Content == iceberg.EntryContentPosDeletes {
			files = append(files, c.Added[i])
		}
	}
	return files
}

// watched returns the added files that refer to a data file which is in the table already.
func (c *Change) watched() []schema.DataFile {
	files := c.positionDeletes()
	if len(files) == 0 {
		return nil
	}
	added := map[string]bool{}
	for i := range c.Added {
		added[c.Added[i].Path] = true
	}
	return slices.DeleteFunc(files, func(f schema.DataFile) bool { return added[f.ReferencedFile] })
}

// normalize checks the change against the table's format, drops repeated files, and spells out what it implies.
func (c *Change) normalize(tree *manifest.Tree, version int) error {
	seen, vectors := map[manifest.FileID]bool{}, map[string]bool{}
	added := make([]schema.DataFile, 0, len(c.Added))
	for _, f := range c.Added {
		if seen[manifest.IDOf(&f)] {
			continue
		}
		seen[manifest.IDOf(&f)] = true
		f, err := tree.Canonical(f)
		if err == nil && c.Operation != Replace {
			err = tree.CheckNew(&f)
		}
		if err != nil {
			return err
		}
		if problem := c.objection(&f, version, vectors); problem != "" {
			return errs.Invalid("cannot add %s: %s", f.Path, problem)
		}
		f.FirstRowID = nil
		added = append(added, f)
		if c.Operation == ReplacePartitions {
			c.replacePartitionOf(&f, tree)
		}
	}
	c.Added = added
	switch {
	case c.Operation == Append && c.removes():
		return errs.Invalid("an append cannot remove files")
	case c.Operation == Replace && len(c.RemovePaths)+len(c.RemoveWhere)+len(c.RemovePartitions) > 0:
		return errs.Invalid("a rewrite must name the files that it replaces")
	}
	return nil
}

// objection returns why a file cannot be added, or "". It records in vectors the data files that get a deletion vector.
func (c *Change) objection(f *schema.DataFile, version int, vectors map[string]bool) string {
	positions := f.Content == iceberg.EntryContentPosDeletes
	switch {
	case f.Path == "" || f.Format == "" || f.Rows < 0 || f.Size < 0:
		return "it lacks a path, a format, a row count or a size"
	case f.Content == iceberg.EntryContentData:
	case c.Operation == Append || c.Operation == ReplacePartitions:
		return "this operation takes only data files"
	case version == 1:
		return errs.Spell("format version 1 has no delete files: upgrade the table with {alter AlterOptions.FormatVersion}")
	case positions && f.ReferencedFile == "":
		return "position deletes must name their one data file"
	case positions && manifest.IsVector(f) != (version > 2):
		return "position deletes are files in format version 2, and deletion vectors from version 3 on"
	case manifest.IsVector(f) && vectors[f.ReferencedFile]:
		return "a data file can have only one deletion vector"
	case manifest.IsVector(f):
		vectors[f.ReferencedFile] = true
	}
	return ""
}

func (c *Change) replacePartitionOf(f *schema.DataFile, tree *manifest.Tree) {
	if spec, err := tree.Spec(f.SpecID); err == nil && spec.IsUnpartitioned() {
		c.RemoveWhere = []*filter.Filter{nil}
	} else {
		c.RemovePartitions = append(c.RemovePartitions, manifest.Partition{SpecID: f.SpecID, Values: f.Partition})
	}
}

// label returns the operation that the snapshot's summary names. Other writers' conflict checks depend on it.
func (c *Change) label(added manifest.Counts) metadata.Operation {
	switch {
	case c.Operation == Replace:
		return metadata.OpReplace
	case added.DataFiles == 0 && c.Operation != Append:
		return metadata.OpDelete
	case !c.removes() && added.DeleteFiles() == 0:
		return metadata.OpAppend
	}
	return metadata.OpOverwrite
}

// removesLike reports whether two changes would remove and watch the same entries in every data manifest.
func (c *Change) removesLike(o *Change) bool {
	// Beside a writer that deletes rows, the delete files differ in every attempt. Data manifests do not list them.
	data := func(c *Change) []schema.DataFile {
		return slices.DeleteFunc(slices.Clone(c.Removed), func(f schema.DataFile) bool { return f.Content != iceberg.EntryContentData })
	}
	sameTarget := func(a, b schema.DataFile) bool { return a.ReferencedFile == b.ReferencedFile }
	return manifest.SameFiles(data(c), data(o)) && slices.EqualFunc(c.watched(), o.watched(), sameTarget) &&
		slices.Equal(c.RemovePaths, o.RemovePaths) && slices.Equal(c.RemoveWhere, o.RemoveWhere) &&
		slices.EqualFunc(c.RemovePartitions, o.RemovePartitions, func(a, b manifest.Partition) bool {
			return a.SpecID == b.SpecID && a.Values.Key() == b.Values.Key()
		})
}
