package source

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
)

// ReadOptions say what to read. The callbacks run on the goroutine that takes the batches.
type ReadOptions struct {
	Schema *iceberg.Schema
	// Columns names the top-level columns to return, in order; the others are not converted, and need
	// not be in Schema. Nil returns all, and an empty list only counts rows.
	Columns []string
	// Progress is told of stored bytes as they are read.
	Progress func(bytes int64)
	// Reject takes the rows that cannot be read, and may end the reading. Without it, the first one does.
	Reject func(Reject) error
	// Final means that the caller cannot start again: nothing fails with ErrRetry, and a stream is not kept.
	Final bool
	// Complete refuses a file that lacks a column. A JSON object may still leave keys out.
	Complete bool
}

// Reject is a row that could not be read.
type Reject struct {
	File string `json:"file"`
	// Line is set for text, and Row, which counts from 1, for Parquet and Arrow.
	Line int64 `json:"line,omitempty"`
	Row  int64 `json:"row,omitempty"`
	// MessagePlace is set instead for a message of a topic.
	*MessagePlace
	Column string `json:"column,omitempty"`
	Value  string `json:"value,omitempty"`
	Reason string `json:"reason"`
	// Record is the row as it was written or, for Parquet and Arrow, as JSON.
	Record string `json:"record"`
}

// Read yields the rows in the order of the source, and stops after an error. The garbage collector
// owns the batches.
func (s *Source) Read(ctx context.Context, o ReadOptions) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		err := s.checkEvents()
		if s.HasEvents() {
			o.Final = true // Events spell values in one way and types are inferred from all of them, so a retry is no use.
		} else {
			err = s.sample(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for _, f := range s.files {
			if f.stream != nil {
				// Keeping a whole stream is worth it only while its types are guesses.
				o.Final = o.Final || !s.doubt.Inferred
				f.stream.forget = o.Final || s.surveyed
			}
		}
		r := reading{source: s, ReadOptions: o, retry: !s.surveyed && !o.Final, hints: s.hints(o.Schema, o.Final)}
		r.run(ctx, whole(s.files), yield)
	}
}

func (s *Source) hints(sc *iceberg.Schema, final bool) map[int]columns.Hint {
	hints, doubt := map[int]columns.Hint{}, s.doubt
	if s.shape == nil {
		return hints
	}
	doubt.Sample, doubt.Final = !s.surveyed, final
	shapes := s.columns(sc.Fields())
	infer.NewJudge(s.shape, s.style).Hints(hints, shapes, sc.Fields(), doubt)
	// The columns of k=v levels get hints of their own: every path has been seen, and the files' decimal separator does
	// not apply to paths.
	var keys []iceberg.NestedField
	names := columns.NewNames(sc.Fields())
	for _, key := range s.keys.Fields {
		if i, err := names.Find(key.Name); err == nil && s.inAllPaths(key.Name) {
			keys = append(keys, sc.Field(i))
		}
	}
	infer.NewJudge(&s.keys, s.style).Hints(hints, s.keys.Columns(), keys, infer.Doubt{})
	return hints
}

// reading is what the workers of one Read share.
type reading struct {
	source *Source
	ReadOptions
	hints map[int]columns.Hint
	// retry means that a survey could still change how the source is read.
	retry bool
}

func (r *reading) run(ctx context.Context, pieces []piece, yield func(arrow.RecordBatch, error) bool) {
	s := r.source
	p := pass{source: s, newWorker: r.newConverter}
	var total result
	for res, err := range p.results(ctx, pieces) {
		for _, text := range res.warnings {
			s.warn(text)
		}
		for i := 0; i < len(res.rejects) && err == nil; i++ {
			err = r.Reject(res.rejects[i])
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for warning, n := range res.skipped {
			total.skip(warning, n)
		}
		if r.Progress != nil && res.bytes > 0 {
			r.Progress(res.bytes)
		}
		if res.batch != nil && s.trace != nil {
			s.trace(res.origins)
		}
		if res.batch != nil && !yield(res.batch, nil) {
			return
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(total.skipped)) {
		s.warn(fmt.Sprintf(errs.Spell(warning), total.skipped[warning]))
	}
}
