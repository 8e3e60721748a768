package local

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nilas-io/nilas/internal/store"
)

// Rename gives a file another name. Both names are the operating system's.
type Rename struct{ From, To string }

// Move renames files within root, which ends in a slash, and makes the directories that they need. The new names are
// durable when it returns. Syncing comes last, so that one write of the file system's journal serves for all files.
func Move(root string, renames []Rename) error {
	dirs := map[string]bool{}
	for _, r := range renames {
		if dir := filepath.Dir(r.To); !dirs[dir] {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return store.Failed("write", r.To, err)
			}
			for dirs[dir] = true; below(root, dir); dirs[dir] = true {
				dir = filepath.Dir(dir)
			}
		}
		if err := os.Rename(r.From, r.To); err != nil {
			return store.Failed("write", r.To, err)
		}
	}
	for dir := range dirs {
		if err := syncDir(dir); err != nil {
			return store.Failed("write", dir, err)
		}
	}
	return nil
}

// Prune removes the directory of a deleted file if it is empty, and likewise those above it that lie below root.
func Prune(root, file string) {
	for dir := filepath.Dir(file); below(root, dir) && syscall.Rmdir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
}

func below(root, dir string) bool { return len(dir) > len(root) && strings.HasPrefix(dir, root) }
