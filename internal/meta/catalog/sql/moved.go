package sql

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// Move says that the files below one local directory have been copied or moved to another.
type Move struct{ From, To string }

// Apply returns where a file or directory is after the move. It keeps the path's scheme as it is spelled.
func (m Move) Apply(path string) string {
	local, ok := store.LocalPath(path)
	if !ok || !filepath.IsAbs(local) {
		return path
	}
	spellings := []func(string) string{func(dir string) string { return store.Join(filepath.Clean(dir), "") }, store.FileNamer{}.Dir}
	for _, spell := range spellings {
		name, from, to := spell(local), spell(m.From), spell(m.To)
		rest, moved := strings.CutPrefix(name, from)
		// One directory may lie in the other, and then the inner one decides.
		if strings.HasPrefix(name, to) && (!moved || len(to) > len(from)) {
			break
		} else if moved {
			return strings.TrimSuffix(path, local) + filepath.Join(m.To, rest)
		}
	}
	return path
}

// Trace finds out whether a table was copied or moved together with this SQLite catalog. file is the metadata file that
// the catalog names, and m is its content, or nil if that is unknown.
//
// Trace tries each directory above the file as the old warehouse, and looks for the rest of the path below the
// catalog's own directory. If it finds a copy of the table's metadata directory there, the table is displaced. If it
// finds that directory itself, the table is not displaced, and the move only says which path leads there.
func (s *Catalog) Trace(ctx context.Context, file string, m *metadata.Table) (move Move, displaced bool) {
	local, ok := store.LocalPath(file)
	if !ok || s.file == "" || !filepath.IsAbs(local) {
		return Move{}, false
	}
	dir, home := filepath.Dir(local), filepath.Dir(s.file)
	var roots []string
	for root := dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		roots = append(roots, filepath.Dir(root))
	}
	// The usual place, WAREHOUSE/NAMESPACE/TABLE/metadata, comes first.
	usual := min(2, len(roots))
	for _, root := range slices.Concat(roots[usual:], roots[:usual]) {
		here := filepath.Join(home, strings.TrimPrefix(dir, root))
		if sameFile(here, dir) {
			move = Move{root, home}
			break
		} else if holdsCopy(ctx, here, filepath.Base(local), m) {
			return Move{root, home}, true
		}
	}
	// The copy of a single table may have been registered.
	if m != nil && m.CurrentSnapshot() != nil && filepath.Base(dir) == "metadata" {
		location, ok := store.LocalPath(m.Location())
		_, err := os.Stat(filepath.Join(dir, filepath.Base(m.CurrentSnapshot().ManifestList)))
		if ok && err == nil && filepath.IsAbs(location) && !sameFile(store.PlainPath(m.Dir()), dir) && !sameFile(location, filepath.Dir(dir)) {
			return Move{location, filepath.Dir(dir)}, true
		}
	}
	return move, false
}

// holdsCopy reports whether a directory has a metadata file of a table. That need not be the current one, since the
// original may have been committed to while the warehouse was copied.
func holdsCopy(ctx context.Context, dir, current string, m *metadata.Table) bool {
	if _, err := os.Stat(filepath.Join(dir, current)); m == nil {
		return err == nil
	} else if err != nil {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if metadata.IsFile(entry.Name()) {
				current = entry.Name()
			}
		}
	}
	head, err := metadata.ReadHead(ctx, local.Store{}, filepath.Join(dir, current))
	return err == nil && head.UUID == m.TableUUID()
}

// moves returns the move of each displaced table.
func (s *Catalog) moves(ctx context.Context) (moves []Move, err error) {
	rows, err := s.others(ctx, driver.Name{})
	for _, file := range MetadataFiles(rows) {
		m, _ := metadata.Read(ctx, local.Store{}, file, nil) // It is missing after a move.
		if move, displaced := s.Trace(ctx, file, m); displaced {
			moves = append(moves, move)
		}
	}
	return moves, err
}

// Repoint makes the catalog name the new place, for a table and for the namespaces that have a location.
func (s *Catalog) Repoint(ctx context.Context, id driver.Name, metadataFile string, move Move) error {
	if err := s.settleIn(ctx); err != nil {
		return err
	}
	dirs, err := s.column(ctx, "SELECT property_value FROM iceberg_namespace_properties WHERE property_key = 'location'")
	for _, dir := range dirs {
		if moved := move.Apply(dir); err == nil && moved != dir {
			_, err = s.db.ExecContext(ctx, `UPDATE iceberg_namespace_properties SET property_value = $1
				WHERE property_key = 'location' AND property_value = $2`, moved, dir)
		}
	}
	if err != nil {
		return err
	}
	return s.Swap(ctx, metadataFile, &driver.Version{ID: id, MetadataFile: move.Apply(metadataFile)})
}
