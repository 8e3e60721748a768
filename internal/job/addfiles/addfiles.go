// Package addfiles adopts Parquet files where they lie. It reads their footers, and refuses a file unless
// the footer proves that every reader will see in it the columns, types and partition that the table says. For a
// keyed table it also reads the key's columns.
package addfiles

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// footersAtOnce bounds the footers that are read, and held, at one time.
const footersAtOnce = 8

// Job adopts files in one commit.
type Job struct {
	Table *catalog.Table
	// Sources are files, directories and globs.
	Sources []string
	// Ignore and UnsafePlainFiles are as in source.Options.
	Ignore           []string
	UnsafePlainFiles bool
	DryRun           bool

	Budget   *budget.Budget
	Progress func(stage string, done, total int64)
}

// Run checks every file and commits those that have rows. It never writes or deletes a data file.
func (j *Job) Run(ctx context.Context) (*commit.Result, error) {
	if err := j.Table.Writable(); err != nil {
		return nil, err
	}
	t, err := newTarget(j.Table)
	if err != nil {
		return nil, err
	}
	files, err := j.list(ctx, t)
	if err != nil {
		return nil, err
	}
	namer, names := store.FileNamer{}, map[string]bool{}
	for _, f := range files {
		if names[namer.Name(f.Path)] {
			return nil, errs.Invalid("%s is named twice", f.Path)
		}
		names[namer.Name(f.Path)] = true
	}
	if err := j.Table.CheckUnclaimed(ctx, "copy its rows with ingest", slices.Sorted(maps.Keys(names))...); err != nil {
		return nil, err
	}
	change := commit.Change{Operation: commit.Append, DryRun: j.DryRun}
	byName := map[int]bool{}
	if change.Added, err = j.describeAll(ctx, t, files, byName); err != nil {
		return nil, err
	}
	extension := t.extend(byName)
	if len(change.Added) > 0 && extension != nil {
		text, err := json.Marshal(extension.mapping)
		if err != nil {
			return nil, err
		}
		change.Properties = iceberg.Properties{props.NameMappingKey: string(text)}
	}
	keys, err := j.readKeys(ctx, change.Added, extension)
	if err != nil {
		return nil, err
	}
	defer keys.Close()
	searched := map[string]bool{}
	change.Prepare = func(ctx context.Context, current *catalog.Table, _ *commit.Change) error {
		now, err := newTarget(current)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(now.stored, t.stored) || !now.schema.Equals(t.schema) {
			return errs.Mark(errs.ErrConflict, "another writer changed the columns of %s meanwhile; nothing was changed: run it again", current.Name)
		}
		if err := checkAbsent(ctx, current, namer, names, searched); err != nil {
			return err
		}
		if err := extension.check(ctx, current, j.Budget); err != nil {
			return err
		}
		return checkNewKeys(ctx, keys, current)
	}
	return commit.Snapshot(ctx, j.Table, change)
}

// list returns the files under their absolute locations.
func (j *Job) list(ctx context.Context, t *target) ([]source.File, error) {
	if len(j.Sources) == 0 || slices.Contains(j.Sources, "-") {
		return nil, errs.Invalid("name the files to add by their paths: they stay where they are, so they cannot come from standard input")
	}
	location, err := store.Absolute(j.Table.Metadata.Location())
	if err != nil {
		return nil, err
	}
	options := source.Options{Ignore: j.Ignore, UnsafePlainFiles: j.UnsafePlainFiles}
	src, err := source.Open(ctx, source.Config{Store: j.Table.Store, Budget: j.Budget, Options: options, Own: location}, j.Sources...)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	files := src.List()
	if t.ignored = j.Ignore; !j.UnsafePlainFiles && (len(files) != 1 || files[0].Path != j.Sources[0]) {
		t.own = store.Join(location, "")
	}
	for i := range files {
		if files[i].Path, err = store.Absolute(files[i].Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// describeAll notes in byName the ids of the columns that any file has only under a name.
func (j *Job) describeAll(ctx context.Context, t *target, files []source.File, byName map[int]bool) ([]schema.DataFile, error) {
	var mutex sync.Mutex
	var done, total int64
	for _, f := range files {
		total += f.Size
	}
	footers := j.Budget.Rest()
	defer footers.Close()
	describe := func(ctx context.Context, f source.File) (described schema.DataFile, err error) {
		var c *columns
		err = footers.Try(ctx, footers.Limit()/footersAtOnce, func(b *budget.Budget) error {
			file, err := read.Open(ctx, read.Stored(j.Table.Store, f.Path, f.Size), b)
			if err == nil && file.Rows() > 0 {
				if c, err = t.match(ctx, f.Path, file); err == nil {
					described, err = t.describe(f, file, c)
				}
			}
			return err
		})
		mutex.Lock()
		defer mutex.Unlock()
		if c != nil && !c.hasIDs {
			maps.Copy(byName, c.present)
		}
		done += f.Size
		j.Progress("checking", done, total)
		return described, err
	}
	described, err := ordered.Map(ctx, footersAtOnce, files, describe)
	return slices.DeleteFunc(described, func(f schema.DataFile) bool { return f.Rows == 0 }), err
}

// checkAbsent fails if the table has one of the named files, whose rows it would then have twice.
func checkAbsent(ctx context.Context, t *catalog.Table, namer store.FileNamer, names, searched map[string]bool) error {
	for entry, err := range live(ctx, t, searched) {
		if err != nil {
			return err
		}
		if names[namer.Name(entry.File.Path)] {
			return errs.Invalid("table %s already has %s, and adding it again would double its rows: name only the new files", t.Name, entry.File.Path)
		}
	}
	return nil
}

// live streams the entries of the table's current data and delete files. It leaves out the manifests in seen, and adds the
// others to it, so that each attempt to commit reads only what is new.
func live(ctx context.Context, t *catalog.Table, seen map[string]bool) iter.Seq2[manifest.Entry, error] {
	return manifest.New(t.Store, t.Metadata).LiveUnseen(ctx, t.Metadata.CurrentSnapshot(), seen)
}
