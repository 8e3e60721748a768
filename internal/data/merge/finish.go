package merge

import (
	"context"
	"errors"
	"io"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// maxRecuts bounds the rewrites of one draft. Sizes are not linear in rows, so one may not be enough,
// and rows nearly as large as a file never fit well.
const maxRecuts = 3

// finish emits a draft of sorted rows as files, and closes it. early may be nil.
func (m *Merger) finish(ctx context.Context, b *budget.Budget, draft *write.Draft, early *earlyFile, out Output) error {
	defer func() {
		early.drop()
		draft.Close()
	}()
	files, good := m.limits.pack(draft.Groups())
	if !good {
		early.drop()
		early = nil
	}
	for attempt := 0; !good && attempt < maxRecuts; attempt++ {
		better := m.newDraft(b, m.tableFiles)
		err := m.recut(ctx, b, draft, better)
		if errors.Is(err, errs.ErrBudget) {
			// Files of an awkward size are better than none.
			better.Close()
			break
		}
		draft.Close()
		if draft = better; err != nil {
			return err
		}
		files, good = m.limits.pack(draft.Groups())
	}

	for _, g := range draft.Groups() {
		store.NoteKept(ctx, g.Copied())
	}
	emitting, ctx := errs.NewGroup(ctx)
	emitting.SetLimit(int(max(1, min(sideBySide, b.Limit()/2/min(store.WriterMemory, m.limits.fileBytes)))))
	for position, groups := range files {
		emitting.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if position == 0 && early != nil {
				return early.keep()
			}
			return request(ctx, func() error {
				return out(ctx, position, func(w io.Writer) (schema.DataFile, error) { return m.emit(ctx, w, groups) })
			})
		})
	}
	return emitting.Wait()
}

func (m *Merger) emit(ctx context.Context, w io.Writer, groups []*write.Group) (schema.DataFile, error) {
	file := write.NewFileWriter(w, m.layout, m.tableFiles, true)
	for _, g := range groups {
		err := ctx.Err()
		if err == nil {
			err = file.Add(g)
		}
		if err != nil {
			return schema.DataFile{}, err
		}
	}
	return file.Close()
}

// recut writes a draft's rows to better, cut by the sizes that they turned out to have.
func (m *Merger) recut(ctx context.Context, b *budget.Budget, draft, better *write.Draft) error {
	run, err := draft.Run(draft.Stash())
	if err != nil {
		return err
	}
	in, err := m.openRun(sort.Run{Run: run})
	if err != nil {
		return err
	}
	var stretches []write.Stretch
	for _, g := range draft.Groups() {
		stretches = append(stretches, g.Stretches()...)
	}
	better.Begin(m.limits.cut(stretches))
	k := &kernel{Merger: m, budget: b, pageMemory: share(b, pageShare), inputs: []*input{in}}
	_, err = k.pass(ctx, better)
	return err
}
