package load

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// taker takes a batch of rows. It hands a bad one to reject, or fails if that is nil.
type taker = func(ctx context.Context, batch arrow.RecordBatch, reject func(source.Reject) error) error

// rejecting runs a pass over the input, and gives it what sets a bad row aside, or nil.
func (a *attempt) rejecting(ctx context.Context, pass func(reject func(source.Reject) error) error) error {
	if a.Rejects.Path == "" {
		return pass(nil)
	}
	rejects, err := a.Rejects.create(ctx)
	if err != nil {
		return err
	}
	defer rejects.abort()
	err = pass(rejects.add)
	if a.result.Rejected, a.Rejects.tentative = rejects.count, rejects.count; err != nil {
		return err
	}
	return rejects.commit()
}

// read hands every good row to take, which may reject more.
func (a *attempt) read(ctx context.Context, sc *iceberg.Schema, take taker) error {
	return a.rejecting(ctx, func(reject func(source.Reject) error) error { return a.readRows(ctx, sc, take, reject) })
}

func (a *attempt) readRows(ctx context.Context, sc *iceberg.Schema, take taker, reject func(source.Reject) error) error {
	taken, err := schema.ToArrow(sc)
	if err != nil {
		return err
	}
	// The columns that are only checked here are read after those that are taken.
	if sc, err = a.sieve.columns(ctx, a.in, sc, a.target.Columns); err != nil {
		return err
	}
	var origins source.Origins
	if a.Mode == Upsert {
		a.in.Trace(func(o source.Origins) { origins = o })
	}
	if a.in.HasEvents() {
		sc = debezium.WithProvenance(sc)
	}
	guesses := a.newGuesses()
	for batch, err := range a.in.Read(ctx, sc, reject) {
		if err == nil {
			err = a.noteEvents(batch, guesses)
		}
		if err != nil {
			return err
		}
		rows := array.NewRecordBatch(taken, batch.Columns()[:taken.NumFields()], batch.NumRows())
		err = a.sieve.sift(batch, func(from, to int) error {
			if from == to {
				return nil
			}
			run := rows
			if int64(to-from) < rows.NumRows() { // Slicing takes time for every column.
				run = rows.NewSlice(int64(from), int64(to))
				defer run.Release()
			}
			err := take(ctx, run, a.locating(reject, origins, from))
			a.rows += run.NumRows()
			return err
		})
		if rows.Release(); err != nil {
			return err
		}
	}
	if a.rows == 0 {
		return nil
	}
	return a.checkGuesses(guesses)
}

// locating returns what refuses a bad record among a batch's rows from some row on, naming its place in the input.
func (a *attempt) locating(reject func(source.Reject) error, origins source.Origins, from int) func(source.Reject) error {
	if origins == nil {
		return reject
	}
	return func(bad source.Reject) error {
		// An upsert numbers its records from 1, over all the batches that it has taken.
		origins.Locate(&bad, from+int(bad.Row-1-a.rows))
		if reject == nil {
			return badRecord{bad}
		}
		return reject(bad)
	}
}
