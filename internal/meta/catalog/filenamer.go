package catalog

import (
	"path/filepath"

	"github.com/nilas-io/nilas/internal/store"
)

// FileNamer gives every spelling of a file's path the same name: file:/p and /p, s3a: and s3:, and on local disk
// relative paths and linked directories. It remembers the directories that it has resolved.
type FileNamer map[string]string

// Name returns the name of a file, which need not exist.
func (n FileNamer) Name(path string) string {
	local, ok := store.LocalPath(path)
	if !ok {
		return plainPath(path)
	}
	dir, base := filepath.Split(local)
	resolved, known := n[dir]
	if !known {
		resolved, _ = filepath.Abs(dir) // Without a working directory, no relative path names anything.
		if target, err := filepath.EvalSymlinks(resolved); err == nil {
			resolved = target
		}
		n[dir] = resolved
	}
	return filepath.Join(resolved, base)
}
