package export

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// stagingPrefix begins the name of the directory in which files wait until all are complete. Readers skip it.
const stagingPrefix = ".nilas-export-"

// target is the directory that one attempt writes to.
type target struct {
	*Job
	*layout
	store store.Store
	local bool
	// root is the directory, staging the one for waiting files, and resolved the root as namer spells it. Each ends in a
	// slash.
	root, staging, resolved string
	// occupied means that readers saw files in the directory, begun that files may have been staged, and published that
	// they are in their places.
	occupied, begun, published bool
	// adoptable means that the export may delete files in a format that tables have.
	adoptable bool
	// outside is the last directory that checkOutside has let pass.
	outside string
	tidy    func()

	// mu guards the rest while files are written.
	mu    sync.Mutex
	namer store.FileNamer
	// journal has an entry for each file to move or to delete.
	journal       *sort.Records
	journalMemory *budget.Budget
	result        Result
}

func (j *Job) newTarget(l *layout) (*target, error) {
	t := &target{Job: j, layout: l, store: store.DryRunIf(j.DryRun, j.Opener.Store), namer: store.FileNamer{}, root: store.Join(j.Dir, "")}
	t.resolved = t.namer.Dir(j.Dir)
	if _, t.local = store.LocalPath(j.Dir); t.local {
		t.root = t.resolved
		if info, err := os.Stat(filepath.Clean(t.root)); err == nil && !info.IsDir() {
			return nil, errs.Invalid("%s is a file, and an export writes a directory; a scan writes one file", j.Dir)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, store.Failed("write", j.Dir, err)
		}
	}
	t.staging, t.tidy = t.root+stagingPrefix+uuid.NewString()+"/", local.Tidy(t.root)
	t.journalMemory = j.Budget.Split(j.Budget.Limit() / 32)
	t.journal = sort.NewRecords(t.journalMemory, t.journalMemory.Limit(), nil)
	return t, nil
}

// within reports whether a directory is outer or lies below it. Both are resolved. A local directory may still have two
// names, where the file system ignores case or mounts it twice.
func within(dir, outer string) bool {
	if inside := strings.HasPrefix(dir, outer); inside || !filepath.IsAbs(dir) || !filepath.IsAbs(outer) {
		return inside
	}
	want, err := os.Stat(outer)
	for dir = filepath.Clean(dir); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, want) {
			return true
		}
	}
	return false
}

// checkOutside refuses a file of the source that lies in the target, or is a link to one that does.
func (t *target) checkOutside(file string) error {
	names := []string{t.namer.Name(file)}
	if info, err := os.Lstat(names[0]); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		linked, _ := filepath.EvalSymlinks(names[0]) // Reading reports a link that leads nowhere.
		names = append(names, linked)
	}
	for _, name := range names {
		if dir, _ := path.Split(name); dir != t.outside {
			if within(dir, t.resolved) {
				return t.holdsSource(file)
			}
			t.outside = dir
		}
	}
	return nil
}

func (t *target) holdsSource(part string) error {
	return errs.Invalid("%s holds the source of the export (%s): write to another directory", t.Dir, part)
}

func (t *target) insideSource() error {
	return errs.Invalid("%s lies inside the source %s, which would then have the exported files too: write to another directory", t.Dir, t.Source)
}

// checkInside refuses a directory below the root that a link has put elsewhere.
func (t *target) checkInside(dir string) error {
	if t.local && dir != "" && t.namer.Dir(t.root+dir) != filepath.Clean(t.root+dir)+"/" {
		return errs.Invalid("a link leads %s to %s, and an export neither writes nor deletes through links: remove it, or write to another directory",
			store.Join(t.Dir, dir), t.namer.Dir(t.root+dir))
	}
	return nil
}

// list refuses a directory that the job may not write to, and notes the files that it may have to delete.
func (t *target) list(ctx context.Context) error {
	var spellings []string
	if name, _ := store.LocalPath(t.Dir); t.local {
		name, _ = filepath.Abs(name) // Resolving the root needed the working directory too.
		spellings = append(spellings, name)
	}
	var (
		others   int64
		anyOther string
		// unlike names a file of another format or partitioning. It is reported only after the listing, which may yet
		// show that the files are a table's and so need other advice.
		unlike string
	)
	adds := t.Append || t.OverwritePartitions
	err := source.Occupants(ctx, t.store, t.root, spellings, func(o source.Occupant) error {
		// The staged files of a killed export are deleted by the next export that does not add to the directory.
		leftover := !adds && strings.HasPrefix(o.Name, stagingPrefix)
		if o.Hidden && !leftover {
			return nil
		}
		if err := t.checkInside(o.Name[:strings.LastIndexByte(o.Name, '/')+1]); err != nil {
			return err
		}
		t.occupied = t.occupied || !leftover
		switch dir, alike := t.respell(o.Name); {
		case leftover:
			return t.journal.Add(entry{kind: leftoverFile, name: o.Name}.encode())
		case !adds && !t.Overwrite:
			return errs.Invalid("%s has files already, such as %s: pass {ExportDirOptions.Append}, {ExportDirOptions.Overwrite} or {ExportDirOptions.OverwritePartitions}",
				t.Dir, o.Name)
		case !o.Data:
			others, anyOther = others+1, o.Name
			return nil
		case adds && o.Size > 0 && (!alike || o.Format != "" && !strings.HasPrefix(t.Format, o.Format)):
			unlike = o.Name
			return nil
		case t.Append || adds && !alike:
			return nil
		default:
			t.adoptable = t.adoptable || o.Format != sink.CSV && !strings.HasPrefix(o.Format, "json")
			return t.journal.Add(entry{dir: dir, kind: oldFile, name: o.Name}.encode())
		}
	})
	if err == nil && unlike != "" {
		return errs.Invalid("%s has %s, which readers could not take together with the new files: "+
			"give the directory's own {ExportDirOptions.PartitionBy} and {ExportDirOptions.Format}, or pass {ExportDirOptions.Overwrite}", t.Dir, unlike)
	}
	if err == nil && others > 0 && t.Overwrite {
		t.Opener.Warn("an overwrite deletes only files of rows, so " + t.Dir + " keeps " + display.Count(others, "other file") + ", such as " + anyOther)
	}
	return err
}
