package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nilas-io/nilas/internal/store"
)

// Tidy returns a function that removes the empty directories that have appeared at, below or above a local
// location since this call. Deleting files leaves their directories, so a job that fails calls the function last.
// The function does nothing if the location existed already or is not local.
func Tidy(location string) func() {
	name, local := store.LocalPath(location)
	var absent []string // innermost first
	for ; local && name != filepath.Dir(name); name = filepath.Dir(name) {
		if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		absent = append(absent, name)
	}
	return func() {
		if len(absent) > 0 {
			RemoveEmptyBelow(absent[0], func(string) bool { return true })
		}
		for _, dir := range absent {
			_ = syscall.Rmdir(dir)
		}
	}
}

// RemoveEmptyBelow removes the directories below a local location that hold no file. It asks goes about each directory,
// and keeps those for which goes returns false.
func RemoveEmptyBelow(location string, goes func(dir string) bool) {
	dir, local := store.LocalPath(location)
	if !local || location == "" {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if sub := filepath.Join(dir, entry.Name()); entry.IsDir() {
			if RemoveEmptyBelow(sub, goes); goes(sub) {
				_ = syscall.Rmdir(sub)
			}
		}
	}
}
