// Package cleanup deletes files that a table no longer needs. It works out all that it will delete before it deletes
// anything, and deletes nothing if any metadata is unreadable.
package cleanup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
)

// Purge is the plan to delete every file of a table. The caller closes it.
type Purge struct {
	// Files counts the files to delete, metadata included, and Bytes the size of the data and delete files among them.
	Files, Bytes int64
	// Foreign counts the files that stay because they lie outside the table's own locations.
	Foreign int64

	table *catalog.Table
	owns  func(string) bool
	seen  map[xxh3.Uint128]struct{}
	// paths holds the files, each ended by a zero byte, and before the metadata that leads to it.
	paths *budget.SpillFile
	out   *bufio.Writer
}

// PlanPurge finds the files that a table's metadata refers to.
func PlanPurge(ctx context.Context, cat *catalog.Catalog, t *catalog.Table, b *budget.Budget) (*Purge, error) {
	settings, err := props.ForCommit(t.Metadata.Properties())
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.Name, err)
	}
	if !settings.GC {
		return nil, errs.Invalid("table %s has gc.enabled=false, so others may use its files: drop it without --purge", t.Name)
	}
	others, err := cat.Neighbours(ctx, t)
	if err != nil {
		return nil, err
	} else if len(others) > 0 {
		return nil, errs.Invalid("table %s shares its location with %s, which may use the same files: drop it without --purge", t.Name, strings.Join(others, ", "))
	}
	p := &Purge{table: t, owns: t.Owner(), seen: map[xxh3.Uint128]struct{}{}}
	if p.paths, err = b.Spill(); err != nil {
		return nil, err
	}
	p.out = bufio.NewWriter(p.paths)
	if err = p.walk(ctx); err == nil {
		err = checkUnchanged(ctx, t)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("cannot purge %s, so it was not dropped: %w", t.Name, err)
	}
	return p, nil
}

// checkUnchanged fails if the name has moved on during the walk, which can be long. The table may have been renamed,
// and so still need its files, and another put in its place.
func checkUnchanged(ctx context.Context, t *catalog.Table) error {
	current, err := t.Refresh(ctx)
	if err == nil && current.MetadataFile != t.MetadataFile {
		return errs.Mark(errs.ErrConflict, "another writer changed it meanwhile: stop its writers and run it again")
	}
	return err
}

func (p *Purge) walk(ctx context.Context) error {
	m := p.table.Metadata
	tree := manifest.New(p.table.Store, m)
	read := map[string]bool{}
	var metadata []string
	for _, s := range m.Snapshots() {
		manifests, err := tree.List(ctx, &s)
		if err != nil {
			return err
		}
		var unread []manifest.File
		for _, f := range manifests {
			if !read[f.Path] {
				read[f.Path] = true
				unread, metadata = append(unread, f), append(metadata, f.Path)
			}
		}
		for e, err := range tree.Live(ctx, unread...) {
			if err != nil {
				return err
			}
			p.add(e.File.Path, e.File.Size)
		}
		metadata = append(metadata, s.ManifestList)
	}
	for s := range m.Statistics() {
		p.add(s.StatisticsPath, 0)
	}
	for s := range m.PartitionStatistics() {
		p.add(s.StatisticsPath, 0)
	}
	for _, path := range append(metadata, p.table.History()...) {
		p.add(path, 0)
	}
	return p.out.Flush()
}

func (p *Purge) add(path string, size int64) {
	key := xxh3.HashString128(path)
	if _, seen := p.seen[key]; seen || path == "" {
		return
	}
	p.seen[key] = struct{}{}
	if !p.owns(path) || strings.ContainsRune(path, 0) {
		p.Foreign++
		return
	}
	p.Files, p.Bytes = p.Files+1, p.Bytes+size
	_, _ = p.out.WriteString(path + "\x00") // Flush reports an error.
}

// Run deletes the files. The table must have been dropped.
func (p *Purge) Run(ctx context.Context) error {
	const batchSize = 1000
	in := bufio.NewReader(io.NewSectionReader(p.paths, 0, p.paths.Size()))
	for batch := make([]string, 0, batchSize); ; {
		path, err := in.ReadString(0)
		if errors.Is(err, io.EOF) {
			return p.table.Store.Delete(ctx, batch...)
		} else if err != nil {
			return err
		}
		if batch = append(batch, path[:len(path)-1]); len(batch) == batchSize {
			if err := p.table.Store.Delete(ctx, batch...); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
}

// Close frees the plan's spill file.
func (p *Purge) Close() { p.paths.Close() }
