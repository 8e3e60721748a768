package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/store"
)

// A renamed table keeps its directory, and most catalogs would give that directory to the next table of the old name.
// Each of the two tables would then take the other's files for orphans. So a rename first leaves a marker in the
// directory, and a new table goes beside a directory that has one.

// markerName starts with an underscore, so that no engine's search for orphans deletes the marker.
const markerName = "_nilas-renamed"

// Marker returns the file that keeps new tables out of this table's directory. It exists only after a rename.
func (t *Table) Marker() string { return store.Join(t.Metadata.Location(), markerName) }

// OwnsMarker reports whether the marker is known to be this table's, and not that of another table in the same directory.
func (t *Table) OwnsMarker(ctx context.Context) bool {
	text, err := store.ReadAll(ctx, t.Store, t.Marker())
	return err == nil && strings.Contains(string(text), t.Metadata.TableUUID().String())
}

// placedByName reports whether the table's directory is named after the table, as "events" or "events.2" is.
func (t *Table) placedByName() bool {
	dir, _, _ := strings.Cut(path.Base(t.Metadata.Location()), ".")
	return strings.EqualFold(dir, t.id.Table) || strings.EqualFold(dir, driver.DirectoryName(t.id.Table))
}

// Rename gives a table another name, and creates the namespace of that name if need be. It moves no file. A name that
// is taken gives errs.ErrExists.
func (c *Catalog) Rename(ctx context.Context, name, newName string, dryRun bool) error {
	from, err := driver.ParseName(name)
	if err != nil {
		return err
	}
	to, err := driver.ParseName(newName)
	if err != nil {
		return err
	}
	t, err := load(ctx, c.backend, from)
	if unfinished, ok := errors.AsType[*driver.Renaming](err); ok && unfinished.To == to {
		if dryRun {
			return nil
		}
		return c.rename(ctx, from, to, nil)
	} else if err != nil {
		return err
	}
	if _, err := c.backend.Load(ctx, to, nil); err == nil {
		return driver.Taken(to.String())
	} else if !errors.Is(err, errs.ErrNotFound) {
		return err
	}
	if dryRun {
		return nil
	}
	if t.placedByName() {
		text := fmt.Appendf(nil, "The Iceberg table %s has been renamed. Nilas puts no new table here while this file exists.\n", t.Metadata.TableUUID())
		if err := store.WriteAll(ctx, t.Store, t.Marker(), text); err != nil {
			return fmt.Errorf("cannot reserve the directory of %s, so it was not renamed: %w", t.Name, err)
		}
	}
	return c.rename(ctx, from, to, t)
}

// rename sends the request, and finds out what became of a request that ended in an error. t is the table under its old
// name, or nil when an interrupted rename is being finished.
func (c *Catalog) rename(ctx context.Context, from, to driver.Name, t *Table) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := driver.Detach(ctx)
	defer cancel()
	err := c.backend.Rename(ctx, from, to)
	refusal, refused := errors.AsType[*driver.Refusal](err)
	if err == nil || refused && refusal.Certain || errors.Is(err, errs.ErrPartlyDone) {
		return err
	}
	if now, _ := c.backend.Load(ctx, to, nil); t != nil && now != nil && now.Metadata.TableUUID() == t.Metadata.TableUUID() {
		return nil
	}
	if refused {
		return err
	}
	return driver.UnknownOutcome(from.String(), err)
}

// occupied reports whether the directory of a staged table belongs to a table that has been renamed. A SQL catalog can
// also tell after a rename by another engine.
func (t *Table) occupied(ctx context.Context) (bool, error) {
	if !t.placedByName() {
		return false, nil
	}
	others, err := t.others(ctx)
	if err != nil && !errors.Is(err, errs.ErrNotFound) { // The catalog may not exist yet.
		return false, err
	}
	namer := store.FileNamer{}
	dir := namer.Dir(t.Metadata.Location())
	for _, file := range others {
		if parentOf(parentOf(namer.Name(file)))+"/" == dir {
			return true, nil
		}
	}
	// An object store may deny a request for a missing file to those who may not list.
	_, err = t.Store.Stat(ctx, t.Marker())
	if errors.Is(err, errs.ErrNotFound) || errors.Is(err, fs.ErrPermission) {
		return false, nil
	}
	return err == nil, err
}

// stageApart stages a table in the directory that the catalog chooses or, if that is occupied, in the first free one of
// NAME.2, NAME.3 and so on. No table's name has a dot, so no other table is given such a directory. Writers that create
// the table at the same time choose the same directory.
func (c *Catalog) stageApart(ctx context.Context, id driver.Name, def Definition) (*Table, error) {
	var usual, location string
	for n := 2; ; n++ {
		meta, err := def.Metadata(location)
		if err != nil {
			return nil, err
		}
		staged, err := tableOf(c.backend.Stage(ctx, id, meta))
		if err != nil {
			return nil, err
		}
		if occupied, err := staged.occupied(ctx); err != nil || !occupied {
			return staged, err
		}
		if staged.MetadataFile != "" { // A REST catalog that cannot stage tables has created this one.
			if err := c.backend.Drop(ctx, id); err != nil {
				return nil, fmt.Errorf("table %s was created in the directory of a renamed table; drop it, without a purge: %w", id, err)
			}
			staged.Discard(ctx, staged.MetadataFile)
		}
		given := strings.TrimSuffix(staged.Metadata.Location(), "/")
		if usual == "" {
			usual = given
		} else if path.Base(given) != path.Base(location) {
			return nil, errs.Invalid("the catalog insists on putting %s in %s, which a renamed table uses: choose another name", id, given)
		}
		location = fmt.Sprintf("%s.%d", usual, n)
	}
}
