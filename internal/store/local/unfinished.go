package local

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nilas-io/nilas/internal/store"
)

// A file has a hidden name until its writer commits it. The writer holds a lock on it, which ends with the process, so the
// file of a writer that was killed can be told from that of a slow one.

const unfinishedPrefix, unfinishedSuffix = ".nilas-", ".tmp"

func unfinishedIn(dir string) string {
	return filepath.Join(dir, unfinishedPrefix+rand.Text()+unfinishedSuffix)
}

// IsUnfinished reports whether a base name is that of a file which its writer has not committed.
func IsUnfinished(base string) bool {
	return strings.HasPrefix(base, unfinishedPrefix) && strings.HasSuffix(base, unfinishedSuffix)
}

func lock(f *os.File, how int) error { return syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB) }

// BeingWritten reports whether a running process is known to be writing a local file.
func BeingWritten(path string) bool {
	name, _ := store.LocalPath(path)
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(lock(f, syscall.LOCK_SH), syscall.EWOULDBLOCK)
}
