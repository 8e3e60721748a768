package source

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/store"
)

// listsAtOnce bounds the listings in flight.
const listsAtOnce = 16

// listing is the files of a source.
type listing struct {
	// paths are those that the user gave.
	paths []string
	files []*file
	// roots are the directories and globs among the paths.
	roots []entry
	// keys is the shape of all k=v levels, including those that were ruled out.
	keys     infer.Shape
	ruledOut int
	// stated has the columns of all files that have been looked at, since a key may be one of those too.
	stated infer.Shape
	// spare is a file that was ruled out, to take the columns from if no other is left.
	spare *file
	// suspects is a set of logSuspect.
	suspects sync.Map
}

// entry is a file or a directory on the way down from one of the paths that the user gave.
type entry struct {
	store.Info
	root      int
	constants []columns.Constant
	// pattern holds the levels of a glob that are still to match.
	pattern []string
	// plain marks a directory whose name is not k=v. No filter can rule it out, so all below it is listed in one go.
	plain bool
}

func (s *Source) list(ctx context.Context, paths []string) error {
	s.paths, s.files, s.keys, s.ruledOut, s.spare = paths, nil, infer.Shape{}, 0, nil
	found := make([][]*file, len(paths))
	var dirs []entry
	starts := make([]string, len(paths))
	for i, p := range paths {
		f, err := s.stat(ctx, p)
		switch {
		case p == "-" && slices.Index(paths, p) < i:
			return errs.Invalid("standard input (-) is named twice")
		case err == nil:
			found[i] = []*file{f}
			s.files = append(s.files, f)
			if f.stream == nil {
				starts[i] = path.Dir(p)
			}
		case errors.Is(err, errs.ErrNotFound):
			dir, err := s.root(ctx, p)
			if err != nil {
				return err
			}
			dir.root, starts[i] = i, dir.Path
			dirs = append(dirs, dir)
		default:
			return err
		}
	}
	above, own, err := s.rootLevels(starts)
	if err != nil {
		return err
	}
	for i := range dirs {
		dirs[i].constants = own[dirs[i].root]
	}
	s.roots = dirs
	p := &pruner{source: s, off: !s.prunes()}
	files, err := s.walk(ctx, dirs, p)
	if err == nil && p.misled(files) {
		s.keys, s.ruledOut, p = infer.Shape{}, 0, &pruner{source: s, off: true}
		files, err = s.walk(ctx, dirs, p)
	}
	if err != nil {
		return err
	}
	for i, named := range found {
		if starts[i] != "" && named != nil {
			s.noteKeys(own[i])
			named[0].constants = withAbove(own[i], above)
		}
	}
	slices.SortFunc(files, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	for _, e := range files {
		found[e.root] = append(found[e.root], &file{path: e.Path, size: e.Size, constants: withAbove(e.constants, above)})
	}
	if err := s.checkOwners(ctx, found, dirs); err != nil {
		return err
	}
	for _, dir := range dirs {
		if len(found[dir.root]) == 0 && !slices.ContainsFunc(p.spares, func(e entry) bool { return e.root == dir.root }) {
			return errs.Mark(errs.ErrNotFound, "%s does not exist, or has no files (names that start with _ or . are skipped)", paths[dir.root])
		}
		if err := s.checkAlike(found[dir.root], paths[dir.root]); err != nil {
			return err
		}
	}
	if s.files = slices.Concat(found...); len(s.files) == 0 {
		return s.findSpare(ctx, p.spares)
	}
	return s.checkHiddenKeys()
}

// stat returns the file at a path. A local file of size 0 may be a pipe, so it is opened once and read as a stream.
func (s *Source) stat(ctx context.Context, p string) (*file, error) {
	if p == "-" {
		if s.config.Stdin == nil {
			return nil, errs.Invalid("the source is - but there is no standard input to read")
		}
		return &file{path: "standard input", stream: &stream{src: s.config.Stdin, budget: s.config.Budget}}, nil
	}
	info, err := s.config.Store.Stat(ctx, p)
	if _, local := store.LocalPath(p); err != nil || info.Size > 0 || !local {
		return &file{path: p, size: info.Size}, err
	}
	obj, err := s.config.Store.Get(ctx, p, store.Range{})
	if err != nil {
		return nil, err
	}
	return &file{path: p, stream: &stream{src: obj, closer: obj, budget: s.config.Budget}}, nil
}

// root returns the directory at which the listing of a directory or glob starts.
func (s *Source) root(ctx context.Context, p string) (entry, error) {
	e := entry{Info: store.Info{Path: p, Dir: true}}
	wild := strings.IndexAny(p, "*?[")
	if wild < 0 {
		return e, nil
	}
	for _, err := range s.config.Store.List(ctx, p, false) {
		return e, err // a directory that has such a character in its name
	}
	fixed := strings.LastIndexByte(p[:wild], '/') + 1
	if e.Path, e.pattern = p[:fixed], strings.Split(strings.TrimRight(p[fixed:], "/"), "/"); fixed == 0 {
		e.Path = "."
	}
	if _, err := path.Match(p[fixed:], ""); err != nil {
		return e, errs.Mark(errs.ErrNotFound, "%s does not exist, and is not a valid glob", p)
	}
	return e, nil
}

// walk lists a level at a time, so that all of a level's values are known when its type is chosen.
func (s *Source) walk(ctx context.Context, dirs []entry, p *pruner) (files []entry, err error) {
	for len(dirs) > 0 {
		below, err := ordered.Map(ctx, listsAtOnce, dirs, func(ctx context.Context, dir entry) ([]entry, error) {
			return s.listDir(ctx, dir, p.off)
		})
		if err != nil {
			return nil, err
		}
		dirs = nil
		for _, e := range p.prune(slices.Concat(below...)) {
			if e.Dir {
				dirs = append(dirs, e)
			} else {
				files = append(files, e)
			}
		}
	}
	return files, nil
}

// listDir lists one level while a glob or a filter can rule something out, and otherwise all that is below.
func (s *Source) listDir(ctx context.Context, dir entry, unfiltered bool) (out []entry, err error) {
	recursive := len(dir.pattern) == 0 && (unfiltered || dir.plain) || len(dir.pattern) > 0 && dir.pattern[0] == "**"
	prefix := store.Join(dir.Path, "")
	for info, err := range s.config.Store.List(ctx, dir.Path, recursive) {
		if err != nil {
			return nil, err
		}
		levels := strings.Split(strings.Trim(strings.TrimPrefix(info.Path, prefix), "/"), "/")
		for _, suspect := range logLevels(dir.Path, levels) {
			s.suspects.Store(logSuspect{dir.root, suspect}, nil)
		}
		e := entry{Info: info, root: dir.root, constants: slices.Clip(dir.constants)}
		if info.Dir && len(dir.pattern) > 0 {
			e.pattern = dir.pattern[1:]
		}
		if !matches(dir.pattern[:len(dir.pattern)-len(e.pattern)], levels, info.Dir) || strings.HasSuffix(info.Path, "_$folder$") {
			continue
		}
		if !info.Dir {
			levels = levels[:len(levels)-1]
		}
		if e.constants, err = s.appendLevels(e.constants, levels); err != nil {
			return nil, errs.Invalid("%s: %w", info.Path, err)
		}
		e.plain = !strings.Contains(path.Base(info.Path), "=")
		out = append(out, e)
	}
	slices.SortFunc(out, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	return out, nil
}

// hidden reports whether a name starts with _ or a dot. A directory such as _day=1 is a partition, and is not hidden.
func hidden(name string, dir bool) bool {
	return name == "" || (name[0] == '_' || name[0] == '.') && (!dir || !strings.Contains(name, "="))
}

// matches reports whether a glob selects a path or a directory above it. A hidden name has to be asked for.
// dir is whether the last level is a directory.
func matches(pattern, levels []string, dir bool) bool {
	if len(levels) == 0 {
		return len(pattern) == 0
	}
	shown := !hidden(levels[0], dir || len(levels) > 1)
	switch {
	case len(pattern) == 0:
		return shown && matches(nil, levels[1:], dir)
	case pattern[0] == "**":
		return matches(pattern[1:], levels, dir) || shown && matches(pattern, levels[1:], dir)
	}
	ok, _ := path.Match(pattern[0], levels[0])
	return ok && (shown || hidden(pattern[0], false)) && matches(pattern[1:], levels[1:], dir)
}

// checkAlike refuses a stray file among data files, such as a README, which would be read as rows.
func (s *Source) checkAlike(files []*file, root string) error {
	var data, stray *file
	for _, f := range files {
		if ext := extension(f.path); s.formats.named(ext) != nil {
			data = f
		} else if stray == nil && f.size > 0 && strings.Trim(ext, "0123456789") != "" {
			stray = f
		}
	}
	if data == nil || stray == nil || s.formats.chosen != nil {
		return nil
	}
	return errs.Invalid("%s holds data files such as %s, but also %s: choose the files with a glob such as '**/*%s', or pass {InputOptions.Format} to read all alike",
		root, path.Base(data.path), stray.path, path.Ext(data.path))
}

// findSpare sets s.spare to a file that is not empty, from among the files and directories that were ruled out.
func (s *Source) findSpare(ctx context.Context, spares []entry) error {
	for _, e := range spares {
		below := []entry{e}
		if e.Dir {
			var err error
			if below, err = s.walk(ctx, below, &pruner{source: s, off: true, blind: true}); err != nil {
				return err
			}
		}
		for _, e := range below {
			if e.Size > 0 {
				s.spare = &file{path: e.Path, size: e.Size, constants: e.constants}
				s.noteKeys(e.constants)
				return nil
			}
		}
	}
	return nil
}

// extension is a path's extension in lower case, without the dot and that of any compression.
func extension(p string) string {
	ext := strings.ToLower(path.Ext(p))
	if ext == ".gz" || ext == ".gzip" || ext == ".zst" || ext == ".zstd" {
		ext = strings.ToLower(path.Ext(p[:len(p)-len(ext)]))
	}
	return strings.TrimPrefix(ext, ".")
}
