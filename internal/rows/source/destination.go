package source

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// This file tells a writer of plain files what a reader would make of the directory that it writes to.

// Occupant is a file in a directory that plain files are to be written to.
type Occupant struct {
	// Name is the file's path below the directory.
	Name string
	Size int64
	// Hidden means that readers skip the file.
	Hidden bool
	// Format is the usual extension of the format that the name stands for, or "".
	Format string
	// Data means that the name is that of a file of rows: it has a format, or is numbered as Hive's files are.
	Data bool
}

// Occupants passes every file in a directory to each. It refuses a directory that is a table of any format, holds one
// or lies in one, and may do so after it has called each. spellings are further paths of the same directory.
func Occupants(ctx context.Context, files store.Store, dir string, spellings []string, each func(Occupant) error) error {
	known, err := Options{}.parse(false)
	if err != nil {
		return err
	}
	s, above := &Source{config: Config{Store: files}, settings: known}, map[string]bool{}
	for _, at := range append(slices.Clip(spellings), dir) {
		for at = strings.TrimRight(at, "/"); at != ""; at = parent(at) {
			above[at] = true
		}
	}
	if err := s.refuseTables(ctx, above); err != nil {
		return err
	}
	below, prefix := map[string]bool{}, store.Join(dir, "")
	for info, err := range files.List(ctx, dir, true) {
		if err != nil {
			return err
		}
		if table, o := s.ownerOf(nil, info.Path); o != nil {
			return o.keepOut(table)
		} else if metadata.IsFile(info.Path) {
			return icebergOwner.keepOut(strings.TrimSuffix(parent(info.Path), "/"+icebergOwner.log))
		}
		o := Occupant{Name: strings.TrimPrefix(info.Path, prefix), Size: info.Size}
		levels, ext := strings.Split(o.Name, "/"), extension(o.Name)
		for _, suspect := range logLevels(dir, levels) {
			below[suspect] = true
		}
		o.Hidden = !matches(nil, levels, false) || strings.HasSuffix(o.Name, "_$folder$")
		if k := s.formats.named(ext); k != nil {
			o.Format = k.names[0]
		}
		o.Data = o.Format != "" || ext == "" && numbered.MatchString(path.Base(o.Name))
		if err := each(o); err != nil {
			return err
		}
	}
	return s.refuseTables(ctx, below)
}

// numbered matches names such as 000000_0 and part-00000.
var numbered = regexp.MustCompile(`^(part-(\w-)?)?\d{5,}([-_]|$)`)

func (s *Source) refuseTables(ctx context.Context, dirs map[string]bool) error {
	tables, err := s.findOwners(ctx, slices.Collect(maps.Keys(dirs)))
	if len(tables) == 0 {
		return err
	}
	table := slices.Min(slices.Collect(maps.Keys(tables)))
	return tables[table].keepOut(table)
}

func (o *owner) keepOut(table string) error {
	return errs.Invalid("%s is %s, and plain files must not be mixed with its own: choose a directory that neither holds a table nor lies in one",
		strings.TrimRight(table, "/"), o.what)
}

// Root is a directory that the listing of a source starts at.
type Root struct {
	Dir string
	// pattern has the levels of a glob.
	pattern []string
}

// Whole reports whether the source is all of the directory, and not a glob.
func (r Root) Whole() bool { return len(r.pattern) == 0 }

// Takes reports whether a file with this path below the directory lies in the source.
func (r Root) Takes(name string) bool {
	return r.Whole() || matches(r.pattern, strings.Split(name, "/"), false)
}

// Roots returns a Root for each directory and glob among the source's paths.
func (s *Source) Roots() (roots []Root) {
	for _, e := range s.roots {
		roots = append(roots, Root{e.Path, e.pattern})
	}
	return roots
}
