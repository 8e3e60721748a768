package relocate

import (
	"context"
	"errors"
	"path"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// successor returns the path at which a file is written again. Every run chooses the same one.
func (r *run) successor(old string) string {
	moved := r.path(old)
	dir, _ := path.Split(moved)
	if moved == old || !r.inNewPlace(moved) {
		dir = r.Apply(r.table.MetadataPath(""))
	}
	return store.Join(dir, uuid.NewSHA1(uuid.NameSpaceURL, []byte(r.To+" "+old)).String()+path.Ext(old))
}

// supersede notes that a file has been written again.
func (r *run) supersede(old string) {
	r.Rewritten++
	if name, _ := store.LocalPath(r.path(old)); r.owned(old) && r.Apply(old) != old && r.inNewPlace(name) {
		r.superseded = append(r.superseded, name, checksumOf(name))
	}
}

// damaged reports whether a file was unreadable before the move. Such a file only gets its new path, so that the
// table stays as damaged as it was, and verify shows it.
func (r *run) damaged(old string, err error) bool {
	lost := errors.Is(err, manifest.ErrMissing) || errors.Is(err, errs.ErrNotFound)
	return lost || errors.Is(err, manifest.ErrDamaged) && (!r.strict || !exists(old))
}

// moveSnapshot returns the new manifest list of a snapshot, or its new manifests if it has no list.
func (r *run) moveSnapshot(ctx context.Context, s metadata.Snapshot) (list string, paths []string, err error) {
	old := s.ManifestList
	if list, done := r.lists[old]; done {
		return list, nil, nil
	}
	for _, file := range append([]string{old}, s.ManifestLocations...) {
		if err := r.require(file); err != nil {
			return "", nil, err
		}
	}
	files, err := r.tree.List(ctx, &s)
	if r.damaged(old, err) {
		for _, file := range s.ManifestLocations {
			paths = append(paths, r.path(file))
		}
		return r.path(old), paths, nil
	} else if err != nil {
		return "", nil, err
	}
	tree := r.tree.AsOf(&s)
	for i := range files {
		if files[i], err = r.moveManifest(ctx, tree, files[i]); err != nil {
			return "", nil, err
		}
		paths = append(paths, files[i].Path)
	}
	if old == "" {
		return "", paths, nil
	}
	s.ManifestList = r.successor(old)
	r.lists[old] = s.ManifestList
	r.supersede(old)
	return s.ManifestList, nil, tree.WriteList(ctx, &s, files)
}

func (r *run) moveManifest(ctx context.Context, tree *manifest.Tree, f manifest.File) (manifest.File, error) {
	moved, done := r.manifests[f.Path]
	if !done {
		err := r.require(f.Path)
		if err == nil {
			moved, err = tree.Copy(ctx, f, r.successor(f.Path), func(file *schema.DataFile, live bool) error { return r.moveFile(ctx, file, live) })
		}
		if err != nil && !r.damaged(f.Path, err) {
			return f, err
		}
		if r.manifests[f.Path] = moved; moved != nil {
			r.supersede(f.Path)
		}
	}
	if moved == nil {
		f.Path = r.path(f.Path)
		return f, nil
	}
	return moved.Replacing(f), nil
}

// moveFile gives a manifest's entry its new paths.
func (r *run) moveFile(ctx context.Context, f *schema.DataFile, live bool) error {
	old, positions := f.Path, f.Content == iceberg.EntryContentPosDeletes
	if live {
		if err := r.require(old); err != nil {
			return err
		}
	}
	if f.Path = r.path(old); live && r.strict && f.Path == old {
		r.outside[old] = true
	}
	if !positions {
		return nil
	}
	if f.ReferencedFile != "" {
		f.ReferencedFile = r.path(f.ReferencedFile)
	}
	moved, done := r.deleteFiles[old]
	if !done {
		// Even a deleted entry's file may be live in a snapshot that is yet to come, and both must agree on its path.
		source := *f
		source.Path = old
		var err error
		moved, err = deletes.Move(ctx, deletes.ConfigFor(r.table.Metadata, r.files, r.Budget), source, r.successor(old), r.path)
		if errors.Is(err, errs.ErrNotFound) || err != nil && !live && errors.Is(err, errors.ErrUnsupported) {
			// The delete file is lost. Its bounds name the old paths, and would make readers skip it in silence, so
			// they are dropped.
			f.Columns = nil
			return nil
		} else if err != nil {
			return err
		}
		r.deleteFiles[old] = moved
		r.supersede(old)
	}
	delete(r.outside, old)
	if f.Path, f.Size = moved.Path, moved.Size; !manifest.IsVector(f) {
		f.Rows, f.Columns, f.SplitOffsets = moved.Rows, moved.Columns, moved.SplitOffsets
	}
	return nil
}
