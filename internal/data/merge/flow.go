package merge

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Where inputs follow one another, a row group needs only a few of them. It is then gathered by itself, and its pages flow
// to the file in their order, without a pass through the spill directory. Rows that have flowed cannot be cut again, so
// this takes inputs whose size tells that of the output.

// flows reports whether the inputs of a pass, whose order is known, are to flow to their files.
func (j *job) flows(k *kernel) bool {
	const nearlyAll, most = 0.9, 0.8
	var rows, together int64
	var bytes, copyable float64
	for _, in := range k.inputs {
		if in.projection == nil || in.bytes > float64(j.limits.groupBytes) || in.rows > j.limits.fileRows {
			return false
		}
		rows, bytes, copyable = rows+in.rows, bytes+in.bytes, copyable+in.copyable
	}
	for _, s := range k.steps {
		if s.input != mixed {
			together += s.to - s.from
		}
	}
	// Files flow one after another, so small ones are better written side by side from the draft.
	large := bytes/float64(j.limits.Files(rows, int64(bytes))) > float64(min(j.draft.Holds(), j.leastFlow))
	_, forPages := k.flowMemory()
	return (len(k.keys) == 0 || k.extents != nil) && large && k.spareLanes(forPages) > 0 &&
		copyable >= nearlyAll*bytes && float64(together) >= most*float64(rows)
}

// flowMemory divides the memory for pages, less what the open file takes, into that for output and for input.
func (k *kernel) flowMemory() (output, input int64) {
	const enough = 32 << 20
	left := k.pageMemory - min(store.WriterMemory, k.pageMemory/3)
	return min(left/3, enough), left - min(left/3, enough)
}

// flow writes the rows of a pass as files, with the given numbers of rows in their row groups. It returns how many files
// it has output, also if it fails.
func (j *job) flow(ctx context.Context, k *kernel, groups []int64) (files int, err error) {
	if j.limits.fileRows == math.MaxInt64 {
		snap(groups, k.steps)
	}
	sections, err := k.plan(groups)
	forOutput, forInput := k.flowMemory()
	k.pageMemory = forInput
	// The estimates are corrected by how the row groups so far have turned out.
	expected, found := 1.0, 1.0
	for len(groups) > 0 && err == nil {
		var done int
		var copied int64
		err = j.Output(ctx, files, func(w io.Writer) (schema.DataFile, error) {
			file := write.NewFileWriter(w, j.layout, j.tableFiles, true)
			var rows, bytes int64
			for ; done < len(groups); done++ {
				estimate := k.estimate(sections[done])
				if done > 0 && !j.limits.fits(rows+groups[done], bytes+int64(estimate*found/expected)) {
					break
				}
				draft := j.newDraft(j.budget, j.tableFiles)
				draft.Begin(groups[done:][:1])
				err := draft.Flow(file, forOutput, func() error { return k.gather(ctx, sections[done], draft, 1) })
				if draft.Close(); err != nil {
					return schema.DataFile{}, err
				}
				g := draft.Groups()[0]
				rows, bytes, copied = rows+g.Rows, bytes+g.Size(), copied+g.Copied()
				expected, found = expected+estimate, found+float64(g.Size())
			}
			return file.Close()
		})
		if err == nil {
			store.NoteKept(ctx, copied)
			files, groups, sections = files+1, groups[done:], sections[done:]
		} else if errors.Is(err, errs.ErrBudget) && k.lavish {
			err, k.frugal, k.lavish, j.Restarts = nil, true, false, j.Restarts+1
		}
	}
	return files, err
}

// snap moves the end of each row group to the end of a step, if one is near. Fewer pages and inputs are then divided
// between row groups.
func snap(groups []int64, steps []step) {
	const near = 25 // as a part of a row group
	var end int64
	for i := range len(groups) - 1 {
		for end += groups[i]; steps[0].to < end; {
			steps = steps[1:]
		}
		by := steps[0].to - end
		if back := end - steps[0].from; back < by {
			by = -back
		}
		if max(by, -by) <= min(groups[i], groups[i+1])/near {
			groups[i], groups[i+1], end = groups[i]+by, groups[i+1]-by, end+by
		}
	}
}

// estimate returns the size that a section should have in the output.
func (k *kernel) estimate(s *section) (bytes float64) {
	for _, p := range s.parts {
		in := k.inputs[p.input]
		bytes += in.bytes * float64(p.To-p.From) / float64(in.rows)
	}
	return bytes
}
