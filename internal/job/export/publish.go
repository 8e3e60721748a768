package export

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"os"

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
	// adoptedFile is an old file that a table has. The entry's name is the table's, a line break and the file's.
	adoptedFile
)

func (e entry) encode() []byte {
	record := append(append(schema.AppendKey(nil, []byte(e.dir)), e.kind), e.name...)
	return binary.BigEndian.AppendUint64(record, uint64(e.size))
}

// entries yields those of the journal that pick chooses.
func (t *target) entries(ctx context.Context, pick func(entry) bool) iter.Seq2[entry, error] {
	return seq.From(func(emit func(entry) error) error {
		return seq.Each(t.journal.All(ctx), func(record []byte) error {
			dir, rest := schema.CutKey(record)
			end := len(rest) - 8
			if e := (entry{string(dir), rest[0], string(rest[1:end]), int64(binary.BigEndian.Uint64(rest[end:]))}); pick(e) {
				return emit(e)
			}
			return nil
		})
	})
}

func isNew(e entry) bool { return e.kind == newFile }

// place returns where a file lies, or will.
func (t *target) place(e entry) (string, error) {
	if isNew(e) {
		return t.root + e.dir + e.name, nil
	}
	return t.root + e.name, nil
}

// inBatches hands items to use a thousand at a time.
func inBatches[T any](items iter.Seq2[T, error], use func([]T) error) error {
	const enough = 1000
	var batch []T
	err := seq.Each(items, func(item T) (err error) {
		if batch = append(batch, item); len(batch) == enough {
			err, batch = use(batch), nil
		}
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return use(batch)
}

// publish moves the new files to their places, and then deletes those that they replace. If a move fails, it takes the
// new files away again. Once all are in place, a cancelled context no longer stops it.
func (t *target) publish(ctx context.Context) error {
	if t.local && !t.DryRun {
		staged := seq.Map(t.entries(ctx, isNew), func(e entry) (string, error) { return t.staged(e.name), ctx.Err() })
		if err := inBatches(staged, local.Sync); err != nil {
			return err
		}
	}
	lasting := context.WithoutCancel(ctx)
	if err := inBatches(t.entries(ctx, isNew), func(files []entry) error { return t.move(ctx, files) }); err != nil {
		if undo := t.delete(lasting, seq.Map(t.entries(lasting, isNew), t.place)); undo != nil {
			return errs.Mark(errs.ErrPartlyDone, "%w; %s may have some of the new files, which could not be deleted again (%w): "+
				"delete the files part-* that it did not have before, or overwrite them", err, t.Dir, undo)
		}
		return err
	}
	t.published = true
	// filled is the latest partition that got new files.
	var filled string
	doomed := t.entries(lasting, func(e entry) bool {
		if isNew(e) && e.dir != filled {
			filled, t.result.Partitions = e.dir, t.result.Partitions+1
		}
		replaced := e.kind == oldFile && (t.Overwrite || e.dir == filled)
		if replaced {
			t.result.FilesRemoved++
		}
		return replaced || e.kind == leftoverFile
	})
	if err := t.delete(lasting, seq.Map(doomed, t.place)); err != nil {
		return errs.Mark(errs.ErrPartlyDone, "%s has all the new files, but still some old ones: %w; overwrite it again", t.Dir, err)
	}
	return nil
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

// delete deletes files, and the local directories that they leave empty.
func (t *target) delete(ctx context.Context, files iter.Seq2[string, error]) error {
	return inBatches(files, func(paths []string) error {
		err := t.store.Delete(ctx, paths...)
		for i := 0; i < len(paths) && t.local && !t.DryRun; i++ {
			local.Prune(t.root, paths[i])
		}
		return err
	})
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
		_ = os.Remove(t.staging) // It is gone already if it had files.
	}
	if t.result.Files == 0 || !t.published {
		t.tidy()
	}
}
