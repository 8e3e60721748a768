package source

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/store"
)

// owner is a table format that keeps a log of which files count. Its directories also hold files that were replaced,
// that were never committed, or that have deleted rows, so reading all of them gives rows that the table does not have.
type owner struct {
	// what completes "DIR is ...".
	what string
	// log is the directory, right below the table's, that gives the owner away. Where that name is an everyday word,
	// the log must also hold a file whose name matches proof.
	log   string
	proof *regexp.Regexp
	// text means that the owner's data files may be CSV or JSON. Under other owners such files are someone else's.
	text bool
}

var (
	icebergOwner = &owner{what: "an Iceberg table", log: "metadata",
		proof: regexp.MustCompile(`^(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?$`)}
	owners = []*owner{
		icebergOwner,
		{what: "a Delta Lake table", log: "_delta_log"},
		{what: "a Hudi table", log: ".hoodie"},
		{what: "a Paimon table", log: "schema", proof: regexp.MustCompile(`^schema-\d+$`), text: true},
		{what: "a Lance dataset", log: "_versions", proof: regexp.MustCompile(`^\d+\.manifest$`)},
		{what: "the output of a Spark stream", log: "_spark_metadata", text: true},
	}
	// These owners keep their log in a database, and show only in the names that they give.
	hiveOwner, duckLakeOwner = &owner{what: "a transactional Hive table"}, &owner{what: "a DuckLake table"}
	hiveDirectory            = regexp.MustCompile(`^(base|(delete_)?delta_\d{7})_\d{7}(_\d+)?(_v\d+)?$`)
	duckLakeFile             = regexp.MustCompile(`^ducklake-[0-9a-f-]{36}(-delete)?\.parquet$`)
)

// holds reports whether a file below the directory of a table may be one of the table's.
func (o *owner) holds(table, file string, known formats) bool {
	if k := known.named(extension(file)); o.text || k == nil || k == known.named("parquet") {
		return true
	}
	return o == icebergOwner && strings.HasPrefix(file, store.Join(table, o.log, ""))
}

func (o *owner) refusal(table string) error {
	const cause = "%s is %s, whose log says which files and rows count; read as plain files it would give old or deleted rows: "
	if o == icebergOwner {
		return errs.Invalid(cause+"name the table as its catalog does, or give the *.metadata.json file that its catalog points to", table, o.what)
	}
	return errs.Invalid(cause+"export its rows with the engine that writes it, "+
		"or pass {UnsafePlainFiles} if you have named exactly its current files and they have no deleted rows", table, o.what)
}

// logLevels returns the directories on a listed path that have a child with the name of some owner's log.
func logLevels(dir string, levels []string) (suspects []string) {
	for i, level := range levels {
		if slices.ContainsFunc(owners, func(o *owner) bool { return o.log == level }) {
			suspects = append(suspects, store.Join(dir, levels[:i]...))
		}
	}
	return suspects
}

// checkOwners refuses files that belong to a table. found has the files of each path that the user gave, and dirs the
// paths that are not files. One named file of a table is read as it is; several are what a shell makes of a glob.
func (s *Source) checkOwners(ctx context.Context, found [][]*file, dirs []entry) error {
	if s.config.UnsafePlainFiles || len(dirs) == 0 && len(found) < 2 {
		return nil
	}
	// starts has the directory of each path as it was spelled, and places where that really is.
	starts, places, listed := make([]string, len(found)), map[string]string{}, make([]bool, len(found))
	for _, dir := range dirs {
		starts[dir.root], listed[dir.root] = dir.Path, true
	}
	suspects := map[string]bool{}
	for i, files := range found {
		if len(files) == 0 || files[0].stream != nil {
			continue
		} else if !listed[i] {
			starts[i] = parent(files[0].path)
		}
		if _, known := places[starts[i]]; !known {
			places[starts[i]] = resolve(starts[i])
		}
		for dir := places[starts[i]]; dir != "" && !suspects[dir]; dir = parent(dir) {
			suspects[dir] = true
		}
	}
	locate := func(root int, listedPath string) string {
		return store.Join(places[starts[root]], strings.TrimLeft(strings.TrimPrefix(listedPath, starts[root]), "/"))
	}
	for suspect := range s.suspects.Range {
		if e := suspect.(logSuspect); len(found[e.root]) > 0 {
			suspects[strings.TrimRight(locate(e.root, e.dir), "/")] = true
		}
	}
	tables, err := s.findOwners(ctx, slices.Collect(maps.Keys(suspects)))
	if err != nil {
		return err
	}
	if s.config.Own != "" {
		delete(tables, resolve(s.config.Own))
	}
	named := map[string]bool{}
	for i, files := range found {
		for _, f := range files {
			if f.stream != nil {
				continue
			}
			if table, o := s.ownerOf(tables, locate(i, f.path)); o != nil && (listed[i] || named[table]) {
				return o.refusal(table)
			} else if o != nil {
				named[table] = true
			}
		}
	}
	return nil
}

// logSuspect is a directory in which the listing of a root met the name of a log.
type logSuspect struct {
	root int
	dir  string
}

// ownerOf returns the table that a file belongs to and its owner, or a nil owner.
func (s *Source) ownerOf(tables map[string]*owner, file string) (string, *owner) {
	dir := parent(file)
	switch {
	case hiveDirectory.MatchString(path.Base(dir)):
		return parent(dir), hiveOwner
	case duckLakeFile.MatchString(path.Base(file)):
		return dir, duckLakeOwner
	}
	for ; dir != "" && len(tables) > 0; dir = parent(dir) {
		if o := tables[dir]; o != nil && o.holds(dir, file, s.formats) {
			return dir, o
		}
	}
	return "", nil
}

// parent returns the directory that holds a path, without a slash at its end. It returns "" for a bucket, and for a
// path that has no directory or lies in the root.
func parent(p string) string {
	i := strings.LastIndexByte(p, '/')
	if i < 0 || strings.HasSuffix(p[:i], ":/") {
		return ""
	}
	return p[:i]
}

// resolve spells a directory without a slash at its end and, if it is local, as an absolute path without links.
func resolve(dir string) string {
	name, local := store.LocalPath(dir)
	if !local {
		return strings.TrimRight(dir, "/")
	}
	name, _ = filepath.Abs(name) // The listing reports what is wrong with a path.
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	return filepath.ToSlash(name)
}

// findOwners returns those of the directories that are tables.
func (s *Source) findOwners(ctx context.Context, dirs []string) (map[string]*owner, error) {
	found, err := ordered.Map(ctx, listsAtOnce, dirs, func(ctx context.Context, dir string) (*owner, error) {
		for _, o := range s.possibleOwners(ctx, dir) {
			if has, err := s.hasLog(ctx, dir, o); has || err != nil {
				return o, err
			}
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	tables := map[string]*owner{}
	for i, o := range found {
		if o != nil {
			tables[dirs[i]] = o
		}
	}
	return tables, nil
}

// possibleOwners saves requests to an object store: one page of a listing mostly shows that a directory has no log.
func (s *Source) possibleOwners(ctx context.Context, dir string) (possible []*owner) {
	const page = 1000
	if _, local := store.LocalPath(dir); local {
		return owners
	}
	seen := 0
	for info, err := range s.config.Store.List(ctx, dir, false) {
		if seen++; err != nil || seen == page {
			return owners
		}
		if i := slices.IndexFunc(owners, func(o *owner) bool { return o.log == path.Base(info.Path) }); i >= 0 {
			possible = append(possible, owners[i])
		}
	}
	return possible
}

// hasLog reports whether dir holds o's log. A directory that the user may not list counts as having none, since
// permissions often cover only one prefix.
func (s *Source) hasLog(ctx context.Context, dir string, o *owner) (bool, error) {
	for info, err := range s.config.Store.List(ctx, store.Join(dir, o.log), false) {
		switch {
		case errors.Is(err, fs.ErrPermission):
			return false, nil
		case err != nil:
			return false, err
		case o.proof == nil || o.proof.MatchString(path.Base(info.Path)):
			return true, nil
		}
	}
	return false, nil
}
