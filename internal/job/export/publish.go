package export

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// entry is a record of the journal. Records sort by partition, and there the new files come before the old.
type entry struct {
	// dir is the partition's directory as dirOf spells it.
	dir  string
	kind byte
	// name is a new file's name in dir, and any other file's path below the root.
	name string
	// size is that of a new file.
	size int64
}

const (
	newFile = iota
	oldFile
	leftoverFile
)

func (e entry) encode() []byte {
	record := append(append(schema.AppendKey(nil, []byte(e.dir)), e.kind), e.name...)
	return binary.BigEndian.AppendUint64(record, uint64(e.size))
}

func (t *target) entries(ctx context.Context) iter.Seq2[entry, error] {
	return seq.Map(t.journal.All(ctx), func(record []byte) (entry, error) {
		dir, rest := schema.CutKey(record)
		end := len(rest) - 8
		return entry{string(dir), rest[0], string(rest[1:end]), int64(binary.BigEndian.Uint64(rest[end:]))}, nil
	})
}

// batch gathers items, and hands them to use a thousand at a time.
type batch[T any] struct {
	items []T
	use   func([]T) error
}

func (b *batch[T]) add(item T) error {
	const enough = 1000
	if b.items = append(b.items, item); len(b.items) < enough {
		return nil
	}
	return b.flush()
}

func (b *batch[T]) flush() error {
	items := b.items
	if b.items = nil; len(items) == 0 {
		return nil
	}
	return b.use(items)
}

// publish moves the new files to their places, and then deletes those that they replace. If a move fails, it takes the
// new files away again. Once all are in place, a cancelled context no longer stops it.
func (t *target) publish(ctx context.Context) error {
	lasting := context.WithoutCancel(ctx)
	if err := t.moveNew(ctx); err != nil {
		if undo := t.deleteWhere(lasting, func(e entry) (string, bool) { return e.dir + e.name, e.kind == newFile }); undo != nil {
			return errs.Mark(errs.ErrPartlyDone, "%w; %s may have some of the new files, which could not be deleted again (%w): "+
				"delete the files part-* that it did not have before, or overwrite them", err, t.Dir, undo)
		}
		return err
	}
	t.published = true
	var replaced *string
	err := t.deleteWhere(lasting, func(e entry) (string, bool) {
		if e.kind == newFile {
			replaced = &e.dir
		}
		doomed := e.kind == oldFile && (t.Overwrite || replaced != nil && *replaced == e.dir)
		if doomed {
			t.result.FilesRemoved++
		}
		return e.name, doomed || e.kind == leftoverFile
	})
	if err != nil {
		return errs.Mark(errs.ErrPartlyDone, "%s has all the new files, but still some old ones: %w; overwrite it again", t.Dir, err)
	}
	return nil
}

func (t *target) moveNew(ctx context.Context) error {
	moves := batch[entry]{use: func(files []entry) error { return t.move(ctx, files) }}
	var last string
	err := seq.Each(t.entries(ctx), func(e entry) error {
		if e.kind != newFile {
			return nil
		}
		if e.dir != last {
			last, t.result.Partitions = e.dir, t.result.Partitions+1
		}
		return moves.add(e)
	})
	if err != nil {
		return err
	}
	return moves.flush()
}

// move renames local files. An object store cannot rename, so there the files are copied.
func (t *target) move(ctx context.Context, files []entry) error {
	if t.DryRun || ctx.Err() != nil {
		return ctx.Err()
	}
	renames, needs := make([]local.Rename, len(files)), make([]int64, len(files))
	for i, e := range files {
		renames[i] = local.Rename{From: t.staged(e.name), To: t.root + e.dir + e.name}
		needs[i] = min(4*e.size+1<<20, store.WriterMemory) // An upload buffers up to four times a small file.
	}
	if t.local {
		return local.Move(t.root, renames)
	}
	b := t.Budget.Rest()
	defer b.Close()
	return b.SideBySide(ctx, needs, func(ctx context.Context, i int, _ *budget.Budget) error {
		return store.Compose(ctx, t.store, renames[i].To, renames[i].From, "", []store.Part{{Length: files[i].size}})
	})
}

// deleteWhere deletes the files that pick chooses from the journal, by their paths below the root.
func (t *target) deleteWhere(ctx context.Context, pick func(entry) (string, bool)) error {
	return t.delete(ctx, seq.From(func(emit func(string) error) error {
		return seq.Each(t.entries(ctx), func(e entry) error {
			if name, picked := pick(e); picked {
				return emit(t.root + name)
			}
			return nil
		})
	}))
}

// delete deletes files, and the local directories that they leave empty.
func (t *target) delete(ctx context.Context, files iter.Seq2[string, error]) error {
	deletes := batch[string]{use: func(paths []string) error {
		err := t.store.Delete(ctx, paths...)
		for i := 0; i < len(paths) && t.local && !t.DryRun; i++ {
			local.Prune(t.root, paths[i])
		}
		return err
	}}
	return errors.Join(seq.Each(files, deletes.add), deletes.flush())
}

// close removes the staging directory and, if they are empty, the directories that were made for the target.
func (t *target) close(ctx context.Context) {
	t.journal.Close()
	t.journalMemory.Close()
	if t.DryRun || !t.begun {
		return
	}
	ctx = context.WithoutCancel(ctx)
	err := t.delete(ctx, seq.Map(t.store.List(ctx, t.staging, true), func(info store.Info) (string, error) { return info.Path, nil }))
	if err != nil {
		t.Opener.Warn(fmt.Sprintf("%s may still have temporary files, which readers skip and you can delete: %v", t.staging, err))
	}
	if t.local {
		local.Prune(t.root, t.staging+"x")
	}
	if t.result.Files == 0 || !t.published {
		t.tidy()
	}
}
