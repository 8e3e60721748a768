package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// Metastore is a catalog that only points at each table's metadata file, which its clients write.
type Metastore struct {
	Pointers
	Store store.Store
	// Warehouse is the directory for new tables whose namespace has no location.
	Warehouse string
	// Budget, if set, limits the size of the metadata that is loaded or committed.
	Budget *budget.Budget
}

// Pointers maps names to metadata files. An error of Insert, Swap or Move that is not a *Refusal leaves the outcome
// open.
type Pointers interface {
	Get(ctx context.Context, id Name) (metadataFile string, err error)
	// Locate returns where a new table belongs, or "" if nothing says.
	Locate(ctx context.Context, id Name, warehouse string) (location string, err error)
	EnsureNamespace(ctx context.Context, namespace string) error
	Insert(ctx context.Context, t *Version) error
	// Swap points the name of next at its metadata file, if the name still points at the file base.
	Swap(ctx context.Context, base string, next *Version) error
	List(ctx context.Context, namespace string) ([]string, error)
	Drop(ctx context.Context, id Name) error
	// Move gives a table a name in a namespace that exists. A swap under the old name lands before that or not at all.
	Move(ctx context.Context, from, to Name) error
	// Identity tells this catalog from others that use the same warehouse. It may be "".
	Identity() string
	Close() error
}

// ErrRaced is the answer of Swap when another writer has committed first.
var ErrRaced = &Refusal{Cause: errors.New("another writer committed first"), Certain: true, Passing: true}

func (m *Metastore) table(id Name, file string, meta *metadata.Table) *Version {
	files := Protect(m.Store, meta.Properties())
	return &Version{ID: id, MetadataFile: file, Metadata: meta, Store: files, Catalog: m}
}

func (m *Metastore) Load(ctx context.Context, id Name, known *Version) (*Version, error) {
	for vanished := ""; ; {
		file, err := m.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if known != nil && known.MetadataFile == file {
			return known, nil
		}
		shared, limit := LoadBasis(known, m.Budget)
		meta, err := metadata.ReadSharing(ctx, m.Store, file, shared, limit)
		switch {
		case err == nil:
			return m.table(id, file, meta), nil
		case !errors.Is(err, errs.ErrNotFound):
			return nil, err
		case file == vanished:
			// The error must not match ErrNotFound, or the caller would create the table anew.
			return nil, errs.Mark(metadata.ErrDamaged, "table %s is damaged: its metadata file %s does not exist", id, file)
		}
		vanished = file // Other writers may have moved on and cleaned up: look again.
	}
}

func (m *Metastore) Stage(ctx context.Context, id Name, meta *metadata.Table) (*Version, error) {
	if meta.Location() != "" {
		return m.table(id, "", meta), nil
	}
	location, err := m.Locate(ctx, id, m.Warehouse)
	if err != nil {
		return nil, err
	}
	if location == "" {
		return nil, errs.Invalid("nothing says where to keep table %s: give the catalog a warehouse, as in {Options.Config} warehouse=s3://bucket/prefix", id)
	}
	if location, err = store.Absolute(location); err != nil {
		return nil, err
	}
	if meta, err = meta.Apply([]metadata.Update{metadata.SetLocation{Location: location}}, ""); err != nil {
		return nil, err
	}
	return m.table(id, "", meta), nil
}

// Publish creates a staged table, which stays empty.
func (m *Metastore) Publish(ctx context.Context, staged *Version) (*Version, error) {
	file, err := m.write(ctx, staged.Metadata, "")
	if err != nil {
		return nil, err
	}
	t := m.table(staged.ID, file, staged.Metadata)
	if err = m.adopt(ctx, t); err != nil {
		if !errors.Is(err, errs.ErrCommitUnknown) {
			store.Discard(ctx, t.Store, file)
		}
		return nil, err
	}
	return t, nil
}

func (m *Metastore) Register(ctx context.Context, id Name, file string) (*Version, error) {
	meta, err := metadata.Read(ctx, m.Store, file, m.Budget)
	if err != nil {
		return nil, err
	}
	t := m.table(id, file, meta)
	if err := m.adopt(ctx, t); err != nil {
		return nil, err
	}
	return t, nil
}

// adopt adds a table to the catalog. Once it has sent the request, cancelling does not stop it.
func (m *Metastore) adopt(ctx context.Context, t *Version) error {
	if err := m.EnsureNamespace(ctx, t.ID.Namespace); err != nil {
		return err
	}
	ctx, cancel := Detach(ctx)
	defer cancel()
	err := m.Insert(ctx, t)
	if _, refused := errors.AsType[*Refusal](err); err == nil || refused {
		return err
	}
	if current, loadErr := m.Load(ctx, t.ID, t); loadErr == nil && descends(current, t.MetadataFile) {
		return nil
	}
	return UnknownOutcome(t.ID.String(), err)
}

func (m *Metastore) Commit(ctx context.Context, c *Change) (*Version, error) {
	if err := c.Next.CheckRoom(m.Budget); err != nil {
		return nil, &Refusal{Cause: err, Certain: true}
	}
	file, err := m.write(ctx, c.Next, c.Base.MetadataFile)
	if err != nil {
		return nil, &Refusal{Cause: err, Certain: true}
	}
	c.Written = file
	next := m.table(c.Base.ID, file, c.Next)
	if c.Base.MetadataFile != "" {
		return next, m.Swap(ctx, c.Base.MetadataFile, next)
	}
	if err := m.EnsureNamespace(ctx, next.ID.Namespace); err != nil {
		return nil, &Refusal{Cause: err, Certain: true}
	}
	return next, m.Insert(ctx, next)
}

func (m *Metastore) Rename(ctx context.Context, from, to Name) error {
	if err := m.EnsureNamespace(ctx, to.Namespace); err != nil {
		return &Refusal{Cause: err, Certain: true}
	}
	return m.Move(ctx, from, to)
}

// write durably writes the metadata file that follows previous, or a table's first file if previous is "".
func (m *Metastore) write(ctx context.Context, meta *metadata.Table, previous string) (string, error) {
	id, mark := uuid.NewString(), m.Mark()
	return meta.Write(ctx, Protect(m.Store, meta.Properties()), previous, id[:len(id)-len(mark)]+mark)
}

// Mark returns the digits that end the UUID in the name of each metadata file that this catalog writes. They tell a
// file that a failed commit to this catalog has left from a file that another catalog has committed.
func (m *Metastore) Mark() string {
	identity := cmp.Or(m.Identity(), m.Warehouse)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(identity)))
}

// Writable always succeeds: only a commit shows whether the user may change a table.
func (m *Metastore) Writable() error { return nil }

// descends reports whether a version is a metadata file or has that file in its log.
func descends(v *Version, file string) bool {
	for entry := range v.Metadata.PreviousFiles() {
		if entry.MetadataFile == file {
			return true
		}
	}
	return v.MetadataFile == file
}
