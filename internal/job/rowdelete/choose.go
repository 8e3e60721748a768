package rowdelete

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Choice is a set of rows, chosen by a filter or by keys. Making one removes nothing. It lasts until the job that made
// it is closed, and other jobs may use it meanwhile.
type Choice struct {
	choice
	// IDs are the columns that choose the rows.
	IDs []int
}

// Filter selects at least the chosen rows.
func (c Choice) Filter() *filter.Filter { return c.filter }

// Exact reports whether Filter selects no other rows.
func (c Choice) Exact() bool { return c.keys == nil }

// Spares tells which rows of a batch are not chosen. It finds the columns by their ids.
func (c Choice) Spares(batch arrow.RecordBatch) ([]bool, error) { return c.spares(batch) }

// Choose returns the rows that a request chooses by Where or by From.
func (j *Job) Choose(ctx context.Context, r Request) (Choice, error) {
	if r.From != "" {
		return j.from(ctx, r)
	}
	zone, err := schema.Zone(r.Opener.Timezone)
	if err != nil {
		return Choice{}, err
	}
	where, err := filter.Parse(r.Where, j.Table.Schema(), zone)
	return Choice{choice{filter: where}, where.IDs()}, err
}

// Remove prepares the removal of the chosen rows.
func (j *Job) Remove(ctx context.Context, c Choice) (Removal, error) {
	return j.follow(ctx, c.IDs, func(ctx context.Context, at *scan.Table) (Removal, error) { return j.remove(ctx, at, c.choice) })
}

// Renew prepares a removal of no rows that copies some data files all the same. The copies store nothing but the live
// rows. Paths that the table no longer has are passed over.
func (j *Job) Renew(ctx context.Context, paths map[string]bool) (Removal, error) {
	skip := func(task *scan.Task) bool { return !paths[task.File.Path] }
	return j.Remove(ctx, Choice{choice: choice{keys: noKeys{}, skip: skip, renew: true}})
}

type noKeys struct{}

func (noKeys) Apply(arrow.RecordBatch, []bool) error { return nil }
