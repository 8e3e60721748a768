package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/catalog/sql"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// A warehouse that was copied or moved holds tables whose metadata still names the old place. These functions keep
// commands on the copy from changing the original.

// Displaced is the error for a table whose files have been copied or moved, but whose metadata names the old place.
// It matches errs.ErrInvalidInput.
type Displaced struct {
	sql.Move
	id    driver.Name
	owner *driver.Metastore
	// pointer is the metadata file that the catalog names.
	pointer string
}

func (d *Displaced) Error() string {
	return fmt.Sprintf("table %s was copied or moved from %s to %s, but still names its files in the old place: "+
		"run 'nilas relocate' on this warehouse, which changes nothing in the old place", d.id, d.From, d.To)
}

func (d *Displaced) Unwrap() error { return errs.ErrInvalidInput }

// Open reads the table's current metadata file in the new place. The table is read-only.
func (d *Displaced) Open(ctx context.Context) (*Table, error) {
	file := d.Apply(d.pointer)
	meta, err := metadata.Read(ctx, d.owner.Store, file, d.owner.Budget)
	if errors.Is(err, errs.ErrNotFound) {
		return nil, errs.Invalid("the copy lacks %s, which its catalog names: copy the warehouse again while nothing writes to it, "+
			"or drop the table, register the newest metadata file in that directory and relocate that", file)
	}
	return &Table{Name: d.id.String(), MetadataFile: file, Metadata: meta, Store: d.owner.Store}, err
}

// Repoint makes the catalog name the new place, for the table and for the namespaces that have a location.
func (d *Displaced) Repoint(ctx context.Context) error {
	err := sqlOf(d.owner).Repoint(ctx, d.id, d.pointer, d.Move)
	if errors.Is(err, driver.ErrRaced) {
		_, err = load(ctx, d.owner, d.id) // Another process may have finished the same relocation.
	}
	return err
}

// displacement returns a *Displaced if a table has been copied or moved, and otherwise nil. The caller passes a nil v
// if the table's metadata file could not be read, as happens after a move.
func displacement(ctx context.Context, d driver.Catalog, id driver.Name, v *driver.Version) error {
	db := sqlOf(d)
	if db == nil {
		return nil
	}
	if v == nil {
		file, _ := db.Get(ctx, id) // Without a file there is nothing to trace.
		v = &driver.Version{MetadataFile: file}
	}
	if move, displaced := db.Trace(ctx, v.MetadataFile, v.Metadata); displaced {
		return &Displaced{Move: move, id: id, owner: d.(*driver.Metastore), pointer: v.MetadataFile}
	}
	return nil
}

// checkNotShared refuses a table that lies outside a copied warehouse and is still in the original catalog.
func (t *Table) checkNotShared(ctx context.Context) error {
	db := sqlOf(t.backend)
	if db == nil {
		return nil
	}
	originals, err := db.Originals(ctx, t.MetadataFile, t.Metadata)
	if err != nil {
		return err
	}
	if err := t.checkNotIn(ctx, originals); err != nil {
		return fmt.Errorf("this catalog is a copy, and relocate cannot separate a table whose files were not copied with it: %w", err)
	}
	return nil
}

// enclosingCatalogs returns the paths at which an embedded catalog would be if its warehouse held the table. It returns
// none for a table in its own catalog's warehouse. It also returns none for a table in a REST catalog, since such a
// file may be that server's database.
func (t *Table) enclosingCatalogs() (files []string) {
	if db := sqlOf(t.backend); t.InREST() || store.Scheme(store.PlainPath(t.MetadataFile)) != "" || db != nil && db.Contains(t.MetadataFile) {
		return nil
	}
	for _, dir := range slices.Sorted(maps.Keys(dirsAbove(t.MetadataFile))) {
		files = append(files, filepath.Join(dir, sql.EmbeddedFile))
	}
	return files
}

// checkNotIn refuses a table that is also in one of some SQLite catalogs. The files need not exist, and the table's own
// catalog among them is skipped.
func (t *Table) checkNotIn(ctx context.Context, catalogs []string) error {
	for _, file := range catalogs {
		if own := sqlOf(t.backend); own != nil && own.IsHere(file) {
			continue
		}
		tables, err := sql.TablesIn(ctx, file)
		if err != nil {
			return fmt.Errorf("cannot tell whether another catalog has %s: %w", t.Name, err)
		}
		if twin, err := t.twinAmong(ctx, tables); err != nil {
			return err
		} else if twin != "" {
			return errs.Invalid("table %s is also in another catalog, as %s in %s, and each would lose the other's commits and files: "+
				"drop it from one of the two, without {DropOptions.Purge}", t.Name, twin, file)
		}
	}
	return nil
}
