package cleanup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// checkAlone asks the catalog for tables whose locations overlap t's.
func checkAlone(ctx context.Context, t *catalog.Table) error {
	names, err := t.Neighbours(ctx)
	if err != nil {
		return err
	} else if len(names) > 0 {
		return errs.Invalid("its location also holds %s", strings.Join(names, ", "))
	}
	hosts, err := t.Hosts(ctx, store.Join(t.Metadata.Location(), "file"))
	if err == nil && len(hosts) > 0 {
		return errs.Invalid("its location lies within that of %s", hosts[0].Name)
	}
	return err
}

// strangers looks in unreferenced metadata files for tables that the catalog does not know of, and whose files would
// pass for orphans.
type strangers struct {
	ctx   context.Context
	group *errs.Group
	table *catalog.Table
	// dirs are where the table keeps metadata.
	dirs map[string]bool
}

// watchStrangers returns a context that ends with the first finding.
func watchStrangers(ctx context.Context, t *catalog.Table) (context.Context, *strangers) {
	const readsAtOnce = 8
	s := &strangers{table: t, dirs: t.MetadataDirs()}
	s.group, s.ctx = errs.NewGroup(ctx)
	s.group.SetLimit(readsAtOnce)
	return s.ctx, s
}

func (s *strangers) wait() error { return s.group.Wait() }

// check starts to look at a file that the table does not refer to.
func (s *strangers) check(name string) {
	if !metadata.IsFile(name) {
		return
	}
	s.group.Go(func() error {
		switch err := s.inspect(name); {
		case errors.Is(err, errs.ErrNotFound):
			return nil // A commit has retired it.
		case errors.Is(err, errs.ErrInvalidInput):
			return fmt.Errorf("%w; if no table uses that file, delete it and run this again", err)
		default:
			return err
		}
	})
}

func (s *strangers) inspect(name string) error {
	head, err := metadata.ReadHead(s.ctx, s.table.Store, name)
	if err != nil {
		return err
	}
	dir, _ := splitName(name)
	switch {
	case !s.dirs[dir]:
		return errs.Invalid("another table lies below its location, that of %s", name)
	case head.UUID != s.table.Metadata.TableUUID() && head.UUID != uuid.Nil:
		return errs.Invalid("another table shares its location, that of %s", name)
	}
	return nil
}
