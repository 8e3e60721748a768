package cleanup

import (
	"cmp"
	"context"
	"encoding/binary"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Tally counts the files that a job deletes.
type Tally struct {
	// Files counts files of all kinds, and ContentFiles the data and delete files among them, whose size is Bytes.
	Files, ContentFiles, Bytes int64
	// Foreign counts the files that stay because they lie outside the table's own locations.
	Foreign int64
}

// sweep is a list of files to delete.
type sweep struct {
	Tally
	files *sort.Records
	// afterContent, if set, must succeed once the data and delete files are gone, before any other file is deleted.
	afterContent func() error
}

func newSweep(b *budget.Budget) *sweep {
	return &sweep{files: sort.NewRecords(b, sorterMemory(b), nil)}
}

func (s *sweep) close() { s.files.Close() }

const sizeBytes = 8

func (s *sweep) add(name string, r role, size int64) error {
	if s.Files++; r <= contentFile {
		s.ContentFiles, s.Bytes = s.ContentFiles+1, s.Bytes+size
	}
	record := append(append(make([]byte, 0, 2+len(name)+sizeBytes), byte(r)), name...)
	return s.files.Add(binary.BigEndian.AppendUint64(append(record, 0), uint64(size)))
}

// parseSwept reads what add wrote.
func parseSwept(record []byte) (name string, r role, size int64) {
	sizeAt := len(record) - sizeBytes
	return string(record[1 : sizeAt-1]), role(record[0]), int64(binary.BigEndian.Uint64(record[sizeAt:]))
}

// take adds the files that a ledger has released and does not keep.
func (s *sweep) take(ctx context.Context, l *ledger) error {
	return l.settle(ctx, func(a *account) error {
		switch r, released := a.released(); {
		case !released || a.kept() || a.lookalike != "":
		case !a.inside:
			s.Foreign++
		default:
			return s.add(a.name, r, a.sizes[r])
		}
		return nil
	})
}

// run deletes the files role by role, and stops at a failure. Before it deletes a file it tells visit, if that is set.
func (s *sweep) run(ctx context.Context, from store.Store, visit func(name string, size int64)) error {
	const batchSize, batchesAtOnce = 1000, 4
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		group   errgroup.Group
		batch   []string
		current role
	)
	group.SetLimit(batchesAtOnce)
	send := func() {
		if paths := batch; len(paths) > 0 && ctx.Err() == nil {
			group.Go(func() error {
				err := errs.Catch(func() error { return from.Delete(ctx, paths...) })
				if err != nil {
					cancel(err)
				}
				return err
			})
		}
		batch = nil
	}
	err := s.files.Drain(ctx, func(_ uint64, record []byte) error {
		name, r, size := parseSwept(record)
		if r != current {
			send()
			if current = r; group.Wait() != nil {
				return context.Cause(ctx)
			}
			if step := s.afterContent; step != nil && r > contentFile {
				if s.afterContent = nil; ctx.Err() != nil {
					return context.Cause(ctx)
				} else if err := step(); err != nil {
					return err
				}
			}
		}
		if visit != nil {
			visit(name, size)
		}
		if batch = append(batch, name); len(batch) == batchSize {
			send()
		}
		return ctx.Err()
	})
	if err == nil {
		send()
	}
	_ = group.Wait() // The first failure is the context's cause.
	return cmp.Or(context.Cause(ctx), err)
}
