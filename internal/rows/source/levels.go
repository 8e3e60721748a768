package source

import (
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// A directory named k=v is a level, and gives the files below it a column. The levels that all of a source's paths
// share, such as those of the one directory that was named, are Above the source: they add no column, and only fill
// one that the table has and a file lacks.

// PathLevels returns all k=v directories of a file's path. Of two that have the same key, it returns the deeper one.
func PathLevels(file string) (levels []columns.Constant) {
	for _, name := range slices.Backward(strings.Split(parent(file), "/")) {
		if c, ok := parseLevel(name); ok && !hasKey(levels, c.Name) {
			levels = append(levels, c)
		}
	}
	return levels
}

func parseLevel(name string) (c columns.Constant, ok bool) {
	key, value, ok := strings.Cut(name, "=")
	if c.Name = strings.TrimSpace(string(unescape(key))); value != "__HIVE_DEFAULT_PARTITION__" && value != "__DEFAULT_PARTITION__" {
		c.Text = unescape(value)
		c.Literal = c.MayBeNull() && !strings.ContainsAny(value, "Nn")
	}
	return c, ok && c.Name != ""
}

// level is parseLevel with Rename, Ignore and Null applied. Ignoring "k=" leaves out only the directory, whereas
// ignoring "k" also leaves out a file's column of that name.
func (s *Source) level(name string) (columns.Constant, bool) {
	c, ok := parseLevel(name)
	if !ok {
		return c, false
	}
	if _, keep := s.renaming.Key([]byte(c.Name + "=")); !keep {
		return c, false
	}
	to, keep := s.renaming.Key([]byte(c.Name))
	if c.Name = string(to); slices.Contains(s.config.Null, string(c.Text)) {
		c.Text = nil
	}
	return c, keep
}

// appendLevels adds the columns that directories with these names stand for.
func (s *Source) appendLevels(constants []columns.Constant, names []string) ([]columns.Constant, error) {
	for _, name := range names {
		if c, ok := s.level(name); ok && hasKey(constants, c.Name) {
			return nil, fmt.Errorf("two levels of the path set the column %q", c.Name)
		} else if ok {
			constants = append(constants, c)
		}
	}
	return constants, nil
}

// rootLevels takes the directory of each path that the user gave, or "" for a stream. It returns the levels that are
// above the source, and each path's levels below those. So a glob has the same columns if a shell has expanded it.
func (s *Source) rootLevels(dirs []string) (above []columns.Constant, own [][]columns.Constant, err error) {
	names, own := make([][]string, len(dirs)), make([][]columns.Constant, len(dirs))
	var shared []string
	for i, dir := range dirs {
		if dir == "" {
			continue
		}
		if names[i] = strings.Split(path.Clean(dir), "/"); shared == nil {
			shared = names[i]
		}
		n := 0
		for n < min(len(shared), len(names[i])) && shared[n] == names[i][n] {
			n++
		}
		shared = shared[:n]
	}
	for i, dir := range dirs {
		if own[i], err = s.appendLevels(nil, names[i][min(len(shared), len(names[i])):]); err != nil {
			return nil, nil, errs.Invalid("%s: %w", dir, err)
		}
	}
	for _, name := range slices.Backward(shared) {
		if c, ok := s.level(name); ok && !hasKey(above, c.Name) {
			above = append(above, c)
		}
	}
	return above, own, nil
}

// withAbove returns a file's levels, and then those above the source that have other keys.
func withAbove(constants, above []columns.Constant) []columns.Constant {
	for _, c := range above {
		if c.Above = true; !hasKey(constants, c.Name) {
			constants = append(slices.Clip(constants), c)
		}
	}
	return constants
}

// hasKey reports whether a level that is not Above the source has this key.
func hasKey(constants []columns.Constant, name string) bool {
	return slices.ContainsFunc(constants, func(c columns.Constant) bool { return !c.Above && strings.EqualFold(c.Name, name) })
}

func (s *Source) inAllPaths(key string) bool {
	return !slices.ContainsFunc(s.files, func(f *file) bool { return !hasKey(f.constants, key) })
}

// checkHiddenKeys refuses a key such as _tmp_day that only some paths have, since it may be a writer's work in progress.
func (s *Source) checkHiddenKeys() error {
	for _, key := range s.keys.Fields {
		if hidden(key.Name, false) && !s.inAllPaths(key.Name) && slices.ContainsFunc(s.files, func(f *file) bool { return hasKey(f.constants, key.Name) }) {
			return errs.Invalid("only some files lie in a directory named %s=…, which may be a partition or a writer's scratch space: "+
				"choose the files with a glob, or read them all with {InputOptions.Rename} '%[1]s=NAME'", key.Name)
		}
	}
	return nil
}

// unescape undoes Hive's escaping: %XX is a byte, and all else, + too, stands for itself.
func unescape(text string) []byte {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if decoded, err := hex.AppendDecode(out, []byte(text[i+1:i+3])); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, text[i])
	}
	return out
}
