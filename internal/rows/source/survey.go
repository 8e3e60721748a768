package source

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/schema"
)

// A sample is the first block of a few files, spread over the source. A source that is smaller than
// that many blocks is looked at whole, unless it has very many files.
const (
	sampleFiles = 4
	fewFiles    = 32
)

// Survey looks at every row, so that Infer no longer guesses and Read no longer fails with ErrRetry.
func (s *Source) Survey(ctx context.Context) error {
	if s.surveyed {
		return nil
	}
	if len(s.files) == 0 {
		return s.sample(ctx)
	}
	return s.look(ctx, s.files, false)
}

func (s *Source) sample(ctx context.Context) error {
	if s.shape != nil {
		return nil
	}
	if s.HasEvents() || s.config.Registry != nil { // Any message may bring another schema.
		return s.look(ctx, s.files, false)
	}
	files := s.files
	if len(files) == 0 && s.spare != nil {
		files = []*file{s.spare}
	}
	if size := s.Size(); len(files) > fewFiles || len(files) > sampleFiles && (size < 0 || size > int64(sampleFiles*s.buffers.Size)) {
		files = make([]*file, sampleFiles)
		for i := range files {
			files[i] = s.files[i*(len(s.files)-1)/(sampleFiles-1)]
		}
	}
	if err := s.look(ctx, files, true); err != nil || len(s.shape.Fields) > 0 || s.fault != nil {
		return err
	}
	return s.look(ctx, s.files, false)
}

func (s *Source) look(ctx context.Context, files []*file, sample bool) error {
	p := pass{source: s, sample: sample, newWorker: func() (worker, error) {
		return &surveyor{source: s, reader: infer.Reader{Style: s.style, Null: s.config.Null, Nanoseconds: s.config.Nanoseconds}}, nil
	}}
	shape, complete := &infer.Shape{}, len(files) >= len(s.files)
	if s.fault = nil; s.earlier != nil {
		shape.Merge(s.earlier)
	}
	for r, err := range p.results(ctx, whole(files)) {
		if err != nil {
			return err
		}
		if shape.Merge(r.shape); len(shape.Fields) > format.MaxColumns || shape.Prune() > schema.MaxColumns {
			return errs.Invalid("%s has more than %d columns or %d nested fields, which is the limit", s.name(), format.MaxColumns, schema.MaxColumns)
		}
		s.fault, complete = cmp.Or(s.fault, r.fault), complete && !r.partial
		for _, c := range r.cuts {
			c.file.starts, c.file.restricted = c.starts, true
		}
	}
	if !s.noteStated(shape) {
		s.shape, s.surveyed = shape, complete
		return nil
	}
	s.shape, s.surveyed = nil, false
	if err := s.list(ctx, s.paths); err != nil {
		return err
	}
	if sample {
		return s.sample(ctx)
	}
	return s.Survey(ctx)
}

func (s *Source) name() string {
	if len(s.files) == 1 {
		return s.files[0].path
	}
	return "the input"
}

// columns returns the shapes of the files' columns and then of the paths'. Files without a header
// take their names from fields, in order.
func (s *Source) columns(fields []iceberg.NestedField) []*infer.Shape {
	shapes, keys := s.shape.Columns(), s.keyShapes()
	if s.config.NoHeader {
		var names []string
		for _, c := range slices.Concat(shapes, keys) {
			names = append(names, c.Name)
		}
		columns.FillUnnamed(names[:len(shapes)], s.positional(fields), append(names, s.restColumn()))
		for i, c := range shapes {
			c.Name = names[i]
		}
	}
	for _, key := range keys {
		switch i := indexOfShape(shapes, key.Name); {
		case i < 0:
			shapes = append(shapes, key)
		case !s.inAllPaths(key.Name):
			shapes[i].Merge(key)
		default:
			shapes[i] = key
		}
	}
	return shapes
}

// surveyor is the worker that notes shapes. It passes over bad rows, which reading reports.
type surveyor struct {
	source *Source
	reader infer.Reader
	shape  infer.Shape
}

func (w *surveyor) flush(t *task) error {
	t.pending.shape, w.shape = new(w.shape), infer.Shape{}
	return t.emit()
}

func (w *surveyor) text(t *task, h *header, b *textio.Block) error {
	var multiline bool
	var fault error
	w.source.config.Budget.Compute(func() { multiline, fault = h.layout.Survey(b, &w.reader, &w.shape) })
	if multiline || h.indirect || !h.layout.ByLine() {
		t.pending.cuts = append(t.pending.cuts, cuts{file: h.file})
	}
	if fault != nil && t.pending.fault == nil {
		t.pending.fault = h.locate(fault)
	}
	return nil
}
