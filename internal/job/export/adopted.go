package export

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
)

// findAdopted looks for files in the directory that a table of the catalog has. It refuses a whole overwrite at once.
// Which partitions are replaced is known only after the rows, so for that mode it notes the files in the journal.
func (t *target) findAdopted(ctx context.Context) error {
	if !t.adoptable || t.Opener.Catalog == nil {
		return nil
	}
	unreadable := func(table string, err error) {
		t.Opener.Warn("cannot tell whether " + table + " has files in " + t.Dir + ": " + err.Error())
	}
	return seq.Each(t.Opener.Catalog.Adopters(ctx, unreadable), func(table *catalog.Table) error {
		err := eachFile(ctx, table, func(path string) error {
			name, inside := strings.CutPrefix(t.namer.Name(path), t.resolved)
			if !inside {
				return nil
			}
			if _, err := t.store.Stat(ctx, t.root+name); errors.Is(err, errs.ErrNotFound) {
				return nil
			} else if t.Overwrite {
				return t.adopted(table.Name, name)
			}
			if dir, alike := t.respell(name); alike {
				return t.journal.Add(entry{dir: dir, kind: adoptedFile, name: table.Name + "\n" + name}.encode())
			}
			return nil
		})
		if err != nil && !errors.Is(err, errs.ErrInvalidInput) {
			return fmt.Errorf("cannot tell whether %s has files in %s: %w", table.Name, t.Dir, err)
		}
		return err
	})
}

// eachFile visits the files of all snapshots of a table.
func eachFile(ctx context.Context, table *catalog.Table, visit func(path string) error) error {
	tree, seen := manifest.New(table.Store, table.Metadata), map[string]bool{}
	for snapshot := range table.Metadata.AllSnapshots {
		if err := seq.Each(tree.LiveUnseen(ctx, snapshot, seen), func(e manifest.Entry) error { return visit(e.File.Path) }); err != nil {
			return err
		}
	}
	return nil
}

// checkAdoptedStay refuses to replace a partition in which findAdopted has noted a file.
func (t *target) checkAdoptedStay(ctx context.Context) error {
	if !t.adoptable {
		return nil
	}
	var filled string
	return seq.Each(t.entries(ctx, func(e entry) bool { return isNew(e) || e.kind == adoptedFile }), func(e entry) error {
		if isNew(e) {
			filled = e.dir
		} else if e.dir == filled {
			table, name, _ := strings.Cut(e.name, "\n")
			return t.adopted(table, name)
		}
		return nil
	})
}

func (t *target) adopted(table, name string) error {
	return errs.Invalid("the overwrite would delete %s, which is a file of the table %s: write to another directory, "+
		"or first drop that table, or expire every snapshot of it that has the file", store.Join(t.Dir, name), table)
}
