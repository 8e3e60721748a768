package local

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Many new files are cheaper to make durable together than one by one, as one write of the file system's journal then
// serves for all. Their writer creates them under Staging, calls Sync, and gives them their names with Move.

type stagingKey struct{}

// Staging returns a context under which a new file has its name from the start, and is not durable until Sync.
func Staging(ctx context.Context) context.Context { return context.WithValue(ctx, stagingKey{}, true) }

// Sync makes files or directories durable. The names are the operating system's.
func Sync(names []string) error {
	const atOnce = 16
	var syncing errs.Group
	syncing.SetLimit(atOnce)
	for _, name := range names {
		syncing.Go(func() error {
			if err := syncPath(name); err != nil {
				return store.Failed("write", name, err)
			}
			return nil
		})
	}
	return syncing.Wait()
}

// Rename gives a file another name. Both names are the operating system's.
type Rename struct{ From, To string }

// Move renames files within root, which ends in a slash, and makes the directories that they need. The new names are
// durable when it returns.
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
	return Sync(slices.Collect(maps.Keys(dirs)))
}

// Prune removes the directory of a deleted file if it is empty, and likewise those above it that lie below root.
func Prune(root, file string) {
	for dir := filepath.Dir(file); below(root, dir) && syscall.Rmdir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
}

func below(root, dir string) bool { return len(dir) > len(root) && strings.HasPrefix(dir, root) }
