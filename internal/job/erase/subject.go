package erase

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// subject tells the stored rows that are to go. Those are the chosen rows and, in a table with a key, the other versions
// of them: a row that was chosen by its address may have had another address before.
type subject struct {
	chosen rowdelete.Choice
	// keys are the keys of the chosen rows. living are those of them that still have a live row which is not chosen,
	// and whose other versions therefore stay. Both are nil unless versions are followed.
	keys, living *rowdelete.Choice
	// columns is the schema that the choices were made in, and ids are the columns that they read.
	columns *iceberg.Schema
	ids     []int
	release []func()
}

func (s *subject) close() {
	for _, release := range slices.Backward(s.release) {
		release()
	}
}

// chooser returns a job that holds a choice for as long as the subject lasts.
func (r *run) chooser(ctx context.Context, s *subject, b *budget.Budget) *rowdelete.Job {
	job := &rowdelete.Job{Table: r.Result.Table, Budget: b, Progress: r.Progress, Warn: r.Warn}
	s.release = append(s.release, func() { job.Close(ctx, nil, nil) })
	return job
}

func (r *run) choose(ctx context.Context) (_ *subject, err error) {
	s, request, what := &subject{columns: r.Result.Table.Schema()}, r.Request, "the filter"
	if err := request.Check(); err != nil {
		return nil, err
	}
	if _, err := schema.Zone(request.Opener.Timezone); err != nil {
		return nil, err
	}
	if request.From != "" {
		if _, err := lookup.KeyColumns(s.columns, request.On); err != nil {
			return nil, err
		}
		what = "the keys in " + request.From
		request.Opener.Warn = func(string) {
			r.Warn("reading " + what + " gave a warning, which is not shown since it may quote them; 'nilas scan' of that source shows it")
		}
	}
	if s.chosen, err = r.chooser(ctx, s, r.Budget).Choose(ctx, request); err != nil {
		s.close()
		return nil, unquoted(what, err)
	}
	s.ids = s.chosen.IDs
	return s, nil
}

// checkColumns fails if a column that the subject reads has been altered.
func (s *subject) checkColumns(t *catalog.Table) error {
	if !rowdelete.SameColumns(s.columns, t.Schema(), s.ids) {
		return commit.Conflict(t, "the columns that choose the rows were altered")
	}
	return nil
}

// unsearchable reports whether an earlier schema has a column that the subject reads under another id, as before a change of
// its type. The files of that time cannot be searched for the values.
func (s *subject) unsearchable(earlier *iceberg.Schema, retypes props.Retypes) bool {
	read := iceberg.NewSchema(0, schema.Narrow(s.columns.Fields(), s.ids)...)
	return retypes.Between(earlier, read) != "" || slices.ContainsFunc(s.chosen.IDs, func(id int) bool {
		c, _ := schema.ColumnByID(s.columns, id)
		was, err := schema.Find(earlier, c.Path...)
		return err == nil && was.ID != id
	})
}

// bound selects at least the subject's rows.
func (s *subject) bound() *filter.Filter {
	if s.keys == nil {
		return s.chosen.Filter()
	}
	return filter.Or(s.chosen.Filter(), s.keys.Filter())
}

// part returns the trace of a stored value that a chosen row may have in one column. That is held if the column alone
// chooses the rows, and otherwise only a hint.
func (s *subject) part() trace {
	if len(s.chosen.IDs) == 1 && s.chosen.Exact() {
		return held
	}
	return hinted
}

// spares tells which rows of a batch are not the subject's.
func (s *subject) spares(batch arrow.RecordBatch) ([]bool, error) {
	keep, err := s.chosen.Spares(batch)
	if err != nil || s.keys == nil {
		return keep, err
	}
	unrelated, err := s.keys.Spares(batch)
	if err != nil {
		return nil, err
	}
	dead, err := s.living.Spares(batch)
	for i := 0; err == nil && i < len(keep); i++ {
		keep[i] = keep[i] && (unrelated[i] || !dead[i])
	}
	return keep, err
}

// rowsOf reads some columns, after the path, of the rows of some files that a filter selects.
func rowsOf(ctx context.Context, at *scan.Table, b *budget.Budget, ids []int, where *filter.Filter, tasks iter.Seq2[scan.Task, error]) scan.Batches {
	return seq.From(func(emit func(arrow.RecordBatch) error) error {
		path := schema.Unclaimed(at.Columns, scan.FileColumn)
		columns := iceberg.NewSchema(0, append([]iceberg.NestedField{path}, nullable(schema.Narrow(at.Columns.Fields(), ids))...)...)
		q, err := scan.Bind(columns, scan.Selection{}, nil)
		if err != nil {
			return err
		}
		reading := b.Rest()
		defer reading.Close()
		reader := scan.NewReader(at.Store, reading)
		defer reader.Close()
		// The files may be from before a retype.
		anyAge := *at
		anyAge.Retyped = nil
		return seq.Each(reader.ReadTasks(ctx, &anyAge, q.Where(where), tasks, nil), emit)
	})
}

// followKeys searches for the chosen rows, and makes the other versions of them a part of the subject. It does nothing if
// the key alone chooses the rows, since all their versions are then chosen.
func (r *run) followKeys(ctx context.Context) error {
	s := r.search
	var names []string
	for _, id := range s.columns.IdentifierFieldIDs {
		c, _ := schema.ColumnByID(s.columns, id)
		names = append(names, c.Name)
	}
	key, unusable := lookup.KeyColumns(s.columns, names)
	if unusable != nil || len(names) == 0 || !slices.ContainsFunc(s.ids, func(id int) bool { return !slices.Contains(s.columns.IdentifierFieldIDs, id) }) {
		return nil
	}
	at, err := scan.At(r.Result.Table, scan.Version{})
	if err == nil {
		err = s.searchFiles(ctx, at)
	}
	if err != nil || len(s.holders) == 0 {
		return err
	}
	ids := slices.Concat(s.ids, s.columns.IdentifierFieldIDs)
	q, err := scan.Bind(key, scan.Selection{}, nil)
	if err != nil {
		return err
	}
	refiner, err := q.Refiner()
	if err != nil {
		return err
	}
	// collect gathers the keys of the rows that are chosen, or of those that are not.
	collect := func(where *filter.Filter, tasks iter.Seq2[scan.Task, error], chosen bool) (*rowdelete.Choice, error) {
		b := r.Budget.Split(r.Budget.Limit() / 16)
		s.release = append(s.release, b.Close)
		keys := seq.Map(rowsOf(ctx, at, r.Budget, ids, where, tasks), func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
			wanted, err := s.chosen.Spares(batch)
			if err != nil {
				return nil, err
			}
			for i := range wanted {
				wanted[i] = wanted[i] != chosen
			}
			return refiner.Refine(batch, wanted)
		})
		c, err := r.chooser(ctx, s.subject, b).Keys(ctx, key, keys)
		return &c, err
	}
	keys, err := collect(s.chosen.Filter(), seq.Of(s.holders...), true)
	if err != nil {
		return err
	}
	living, err := collect(keys.Filter(), at.Plan(ctx, keys.Filter(), nil), false)
	if err != nil {
		return err
	}
	s.keys, s.living, s.ids = keys, living, ids
	r.search = newSearch(s.subject, r.Budget, r.Progress)
	return nil
}
