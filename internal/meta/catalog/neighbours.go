package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/catalog/sql"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
)

// sqlOf returns the database of a SQL catalog, and nil for any other kind.
func sqlOf(d driver.Catalog) *sql.Catalog {
	if m, ok := d.(*driver.Metastore); ok {
		db, _ := m.Pointers.(*sql.Catalog)
		return db
	}
	return nil
}

// others returns the metadata file of every table but t, by name. Only a SQL catalog can tell without loading every
// table, so for any other kind of catalog the answer is empty.
func (t *Table) others(ctx context.Context) (map[string]string, error) {
	if db := sqlOf(t.backend); db != nil {
		rows, err := db.Others(ctx, t.id)
		return sql.MetadataFiles(rows), err
	}
	return nil, nil
}

// Neighbours returns the other tables of a SQL catalog whose metadata lies in t's locations, such as t registered
// under a second name.
func (t *Table) Neighbours(ctx context.Context) ([]string, error) {
	others, err := t.others(ctx)
	return t.neighboursAmong(others), err
}

// neighboursAmong is Neighbours for the given tables, which are metadata files by name.
func (t *Table) neighboursAmong(tables map[string]string) (names []string) {
	if len(tables) == 0 {
		return nil
	}
	owns, namer, dirs := t.Owner(), store.FileNamer{}, t.MetadataDirs()
	for name, file := range tables {
		file = namer.Name(file)
		if dir, _ := path.Split(file); dirs[dir] || owns(file) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// dirsAbove returns the directories in and below which some files lie, without a slash at their ends.
func dirsAbove(files ...string) map[string]bool {
	namer, above := store.FileNamer{}, map[string]bool{}
	for _, file := range files {
		for dir := parentOf(namer.Name(file)); dir != "" && !strings.HasSuffix(dir, ":/") && !above[dir]; dir = parentOf(dir) {
			above[dir] = true
		}
	}
	return above
}

// Hosts returns the other tables of a SQL catalog in whose location one of the files lies. It misses a table that
// keeps its metadata outside its location.
func (t *Table) Hosts(ctx context.Context, files ...string) ([]*Table, error) {
	db := sqlOf(t.backend)
	if db == nil {
		return nil, nil
	}
	rows, err := db.Others(ctx, t.id)
	if err != nil {
		return nil, err
	}
	namer, above := store.FileNamer{}, dirsAbove(files...)
	var hosts []*Table
	for _, row := range rows {
		// A table's location is usually two levels above its metadata file, which saves loading most tables.
		if !above[parentOf(parentOf(namer.Name(row.MetadataFile)))] {
			continue
		}
		owner := *t.backend.(*driver.Metastore)
		owner.Pointers = db.Sibling(row.Catalog)
		other, err := load(ctx, &owner, row.ID)
		if errors.Is(err, errs.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(files, other.Owner()) {
			other.Name = row.Label
			hosts = append(hosts, other)
		}
	}
	return hosts, nil
}

// Adopters yields the tables of a SQL catalog that may have files outside their locations: those with a write.data.path
// or a name mapping, which every engine sets when it adopts files. A table that does not load goes to unreadable.
func (c *Catalog) Adopters(ctx context.Context, unreadable func(table string, err error)) iter.Seq2[*Table, error] {
	return seq.From(func(emit func(*Table) error) error {
		if sqlOf(c.backend) == nil {
			return nil
		}
		names, err := c.List(ctx, "")
		if errors.Is(err, errs.ErrNotFound) { // The catalog has not been created.
			return nil
		}
		for i := 0; i < len(names) && err == nil; i++ {
			switch t, failure := c.Load(ctx, names[i]); {
			case ctx.Err() != nil:
				err = ctx.Err()
			case failure != nil:
				unreadable(names[i], failure)
			case t.Metadata.Properties()[props.NameMappingKey] != "" || t.Metadata.Properties()[props.DataPathKey] != "":
				err = emit(t)
			}
		}
		return err
	})
}

// CheckUnclaimed refuses files that lie in another table's location, where that table's cleanup would delete them. It
// finds the tables of any catalog by the metadata directories above the files. advice is added to the error.
func (t *Table) CheckUnclaimed(ctx context.Context, advice string, files ...string) error {
	hosts, err := t.Hosts(ctx, files...)
	if err != nil && t.MetadataFile != "" { // The catalog of a staged table may not exist yet.
		return err
	}
	namer := store.FileNamer{}
	known := map[string]bool{namer.Dir(t.Metadata.Location()): true}
	for _, host := range hosts {
		if known[namer.Dir(host.Metadata.Location())] = true; host.Collectable() == nil {
			return errs.Invalid("%s lies in the location of %[2]s, whose cleanup would delete it: %[3]s, or first run '{nilas alter %[2]s AlterOptions.Set} gc.enabled=false'",
				files[slices.IndexFunc(files, host.Owner())], host.Name, advice)
		}
	}
	for _, dir := range possibleLocations(files) {
		if known[dir+"/"] {
			continue
		}
		host, err := t.tableAt(ctx, dir)
		if err != nil {
			return fmt.Errorf("cannot tell whether a table in %s would delete the files: %w", dir, err)
		} else if host != nil && host.Collectable() == nil {
			inside := slices.IndexFunc(files, func(file string) bool { return strings.HasPrefix(namer.Name(file), dir+"/") })
			return errs.Invalid("%s lies in the location of another table, that of %s, whose cleanup would delete it: %s, "+
				"or first set gc.enabled=false on that table; if it has been dropped, delete its metadata directory", files[inside], host.MetadataFile, advice)
		}
	}
	return nil
}

// possibleLocations returns the directories above some files that may be a table's location. It leaves out those of
// partitions, which can be very many. A table's name may have a "=" too, but its directory has one such as data below it.
func possibleLocations(files []string) []string {
	possible := map[string]bool{}
	above := dirsAbove(files...)
	for dir := range above {
		if !strings.Contains(path.Base(dir), "=") {
			possible[dir] = true
			if parent := parentOf(dir); above[parent] {
				possible[parent] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(possible))
}

// tableAt opens the metadata file that was written last in a directory's metadata directory, or returns nil.
func (t *Table) tableAt(ctx context.Context, dir string) (*Table, error) {
	var last store.Info
	for file, err := range t.Store.List(ctx, store.Join(dir, "metadata"), false) {
		if err != nil && t.outOfReach(dir, err) {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, err
		}
		if metadata.IsFile(file.Path) && cmp.Or(file.Modified.Compare(last.Modified), metadata.NextNumber(file.Path)-metadata.NextNumber(last.Path)) >= 0 {
			last = file
		}
	}
	if last.Path == "" {
		return nil, nil
	}
	meta, err := metadata.Read(ctx, t.Store, last.Path, nil)
	return &Table{Name: last.Path, MetadataFile: last.Path, Metadata: meta}, err
}

// outOfReach reports whether a listing has failed because the user may not list dir, as is common above one's own files.
// A REST catalog's access to a cloud ends at the table, and a request beyond it fails in many ways: there may be no
// credentials, no signature or a wrong one. There, only an outage is known to be something else.
func (t *Table) outOfReach(dir string, err error) bool {
	_, local := store.LocalPath(dir)
	_, down := errors.AsType[*outage.Error](err)
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || t.InREST() && !local && !down
}

// checkWritePaths refuses a write.data.path or write.metadata.path that next has newly put into another table's
// location, where its files would pass for that table's orphans.
func (t *Table) checkWritePaths(ctx context.Context, next *metadata.Table) error {
	for _, key := range []string{props.DataPathKey, props.MetadataPathKey} {
		dir := next.Properties()[key]
		if dir == "" || t.MetadataFile != "" && dir == t.Metadata.Properties()[key] {
			continue
		}
		if err := t.CheckUnclaimed(ctx, "choose another "+key, store.Join(store.Resolve(next.Location(), dir), "*")); err != nil {
			return err
		}
	}
	return nil
}
