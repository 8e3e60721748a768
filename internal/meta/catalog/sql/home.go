package sql

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// The embedded catalog records its own path, its home, with its first change. A copy of the catalog thereby knows the
// original, and does not change a table outside the warehouse that the original still has.

// EmbeddedFile is the name of the embedded catalog in its warehouse.
const EmbeddedFile = "catalog.db"

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}

func hardLinked(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink > 1
}

// IsHere reports whether a path leads to this catalog, and not to a copy that was made with hard links.
func (s *Catalog) IsHere(file string) bool {
	return sameFile(file, s.file) && (!hardLinked(file) || sameFile(filepath.Dir(file), filepath.Dir(s.file)))
}

// homes reports whether this catalog's path is recorded, and returns the other recorded paths that still exist.
func (s *Catalog) homes(ctx context.Context) (recorded bool, others []string, err error) {
	files, err := s.column(ctx, "SELECT name FROM sqlite_master WHERE name = 'nilas_homes'")
	if len(files) > 0 {
		files, err = s.column(ctx, "SELECT file FROM nilas_homes")
	}
	for _, file := range files {
		if s.IsHere(file) {
			recorded = true
		} else if _, err := os.Stat(file); err == nil {
			others = append(others, file)
		}
	}
	return recorded, others, err
}

// settleIn runs before every change. If the catalog is a copy made with hard links, it gives the copy a file of its
// own. It then records the catalog's home.
func (s *Catalog) settleIn(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == "" || s.settled {
		return nil
	}
	recorded, others, err := s.homes(ctx)
	if err != nil {
		return err
	}
	if !recorded && hardLinked(s.file) {
		moves, err := s.moves(ctx)
		if err == nil && len(others)+len(moves) > 0 {
			err = s.unshare(ctx)
		}
		if err != nil {
			return err
		}
	}
	if !recorded && s.name == driver.Default && filepath.Base(s.file) == EmbeddedFile {
		// The catalog forgets the homes that are gone: a backup may be put in such a place later.
		_, err = s.db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS nilas_homes (file TEXT PRIMARY KEY);
			DELETE FROM nilas_homes WHERE instr($1, char(10) || file || char(10)) = 0;
			INSERT OR IGNORE INTO nilas_homes VALUES ($2)`, "\n"+strings.Join(append(others, s.file), "\n")+"\n", s.file)
	}
	if s.settled = err == nil; err != nil {
		return s.failed(err)
	}
	return nil
}

// unshare replaces the catalog's file with a copy of it.
func (s *Catalog) unshare(ctx context.Context) error {
	info, err := os.Stat(s.file)
	if err != nil {
		return err
	}
	temp := s.file + "-" + rand.Text()
	if _, err = s.db.ExecContext(ctx, "VACUUM INTO $1", temp); err == nil {
		err = os.Chmod(temp, info.Mode())
	}
	if err == nil {
		err = os.Rename(temp, s.file)
	}
	if err != nil {
		_ = os.Remove(temp)
		return s.failed(err)
	}
	s.db.SetMaxIdleConns(0) // This closes the connection to the old file.
	s.db.SetMaxIdleConns(1)
	return nil
}

// Contains reports whether a file lies in the directory of this SQLite catalog, wherever links lead.
func (s *Catalog) Contains(file string) bool {
	namer := store.FileNamer{}
	return s.file != "" && strings.HasPrefix(namer.Name(file), namer.Dir(filepath.Dir(s.file)))
}

// Originals returns the SQLite catalogs from which this one may have been copied, and which may share a table with it.
// A table inside the warehouse was copied too, and so is shared with none.
func (s *Catalog) Originals(ctx context.Context, metadataFile string, meta *metadata.Table) ([]string, error) {
	if s.file == "" || s.Contains(metadataFile) {
		return nil, nil
	}
	_, originals, err := s.homes(ctx)
	// If a link leads out of the warehouse to the table, the table's path names the original even without a recorded home.
	if move, _ := s.Trace(ctx, metadataFile, meta); move.From != "" {
		originals = append(originals, filepath.Join(move.From, filepath.Base(s.file)))
	}
	return originals, err
}

// TablesIn reads the metadata file of each table in another SQLite catalog. A file that is no catalog has no tables.
func TablesIn(ctx context.Context, file string) (map[string]string, error) {
	db, err := openSQLite(file, "ro")
	if err != nil {
		return nil, err
	}
	other := &Catalog{database: db}
	defer other.db.Close()
	_, err = other.ready(ctx, false)
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlitelib.SQLITE_NOTADB || errors.Is(err, errs.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rows, err := other.Others(ctx, driver.Name{})
	return MetadataFiles(rows), err
}
