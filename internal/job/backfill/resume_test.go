package backfill_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

var errOutOfCredit = errors.New("out of credit")

// dieAt runs a backfill of column that fails at the batch which starts with an id.
func (l *lake) dieAt(column string, id int64, resume bool) error {
	opts := doubler(column, func(ids []int64) error {
		if ids[0] == id {
			return errOutOfCredit
		}
		return nil
	})
	opts.BatchRows, opts.Resume = 5, resume
	_, err := l.try(opts)
	require.ErrorIs(l.t, err, errOutOfCredit)
	return err
}

// resume continues the run, and returns the ids that it asked for.
func (l *lake) resume(column string) (sent []int64, err error) {
	opts := doubler(column, func(ids []int64) error { sent = append(sent, ids...); return nil })
	opts.Resume = true
	_, err = l.try(opts)
	return sent, err
}

func (l *lake) expireAll() {
	_, err := l.table().Expire(l.t.Context(), nilas.ExpireOptions{OlderThan: new(time.Duration(0)), RetainLast: 1})
	require.NoError(l.t, err)
	require.Len(l.t, l.inner().Metadata.Snapshots(), 1)
}

func TestResumeRepeatsOnlyTheUnfinishedFile(t *testing.T) {
	for version := 1; version <= 3; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			l := thirty(t, nilas.Definition{FormatVersion: version})
			err := l.dieAt("more", 15, false)
			require.ErrorIs(t, err, nilas.ErrPartlyDone)
			assert.ErrorContains(t, err, "has added more and committed 1 step, and has 2 files left: continue it with BackfillOptions.Resume")
			l.write(false, "id\n40\n")
			require.ErrorIs(t, l.dieAt("more", 20, true), nilas.ErrPartlyDone)
			if version > 1 {
				l.expireAll()
			}

			sent, err := l.resume("more")
			require.NoError(t, err)
			assert.Equal(t, []int64{20, 21, 22, 23, 24, 25, 26, 27, 28, 29}, sent)
			l.holds(append(doubled(), "40,"), "id", "more")
			assert.Empty(t, l.states())

			sent, err = l.resume("more")
			require.NoError(t, err)
			assert.Empty(t, sent)
		})
	}
}

func TestFilesInWhichNothingChangedAreNotAskedForAgain(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	l.backfill(from("id,n\n"+strings.Join(doubled()[:20], "\n"), "id"))
	// The file that was not replaced is the oldest, and so comes first.
	l.backfill(from("id,text\n29,last\n", "id"))
	err := l.dieAt("n", 20, false)
	assert.NotErrorIs(t, err, nilas.ErrPartlyDone)
	assert.ErrorContains(t, err, "has changed no row, and has 1 file left")
	sent, err := l.resume("n")
	require.NoError(t, err)
	assert.Len(t, sent, 10)
	l.holds(doubled(), "id", "n")
}

func TestAnInterruptedRunCommitsWhatItHasFinished(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	ctx, cancel := context.WithCancel(t.Context())
	opts := doubler("more", func(ids []int64) error {
		for ids[0] == 20 && l.inner().Metadata.SnapshotCount() < 3 {
			time.Sleep(10 * time.Millisecond)
		}
		if ids[0] == 20 {
			cancel()
		}
		return ctx.Err()
	})
	// Steps are committed while the function is busy, not only when it answers.
	opts.CommitEvery, opts.CommitRows = time.Millisecond, 1
	rep, err := l.table().Backfill(ctx, opts)
	require.ErrorIs(t, err, nilas.ErrPartlyDone)
	assert.ErrorIs(t, err, context.Canceled)
	assert.EqualValues(t, 20, rep.RowsChanged)
	l.assertNoOrphans()
}

func TestResumeRefusesWhatItCannotContinue(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	start := l.inner().Metadata.CurrentSnapshot().SnapshotID
	_, err := l.resume("more")
	assert.ErrorIs(t, err, nilas.ErrNotFound)

	_ = l.dieAt("more", 15, false)
	_, err = l.resume("other")
	assert.ErrorContains(t, err, "other columns than the run to resume, which fills more")
	opts := doubler("more", nil)
	opts.Resume, opts.Where = true, "id > 5"
	_, err = l.try(opts)
	assert.ErrorContains(t, err, "only with BackfillOptions.Select id")

	_, err = l.table().Rollback(t.Context(), nilas.RollbackOptions{SnapshotID: start})
	require.NoError(t, err)
	_, err = l.resume("more")
	assert.ErrorContains(t, err, "was rolled back")

	l.backfill(doubler("more", nil))
	assert.Contains(t, l.warnings[0], "BackfillOptions.Resume would continue it")
	l.holds(doubled(), "id", "more")
	assert.Empty(t, l.states())
}

func TestTheStoredStateKeepsItsFormat(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	const property = "nilas.backfill.state.7e6e4c02a6141e18"
	start, first := l.inner().Metadata.CurrentSnapshot().SnapshotID, l.tasks()[0].File.Path
	_ = l.dieAt("more", 15, false)
	require.Equal(t, []string{property}, slices.Collect(maps.Keys(l.states())))
	summary := l.inner().Metadata.CurrentSnapshot().Summary.Properties()
	assert.Equal(t, []string{"1", strings.TrimPrefix(property, "nilas.backfill.state.")}, []string{summary["nilas.backfill.step"], summary["nilas.backfill.request"]})
	state := fmt.Sprintf(`{"version": 1, "id": %q, "select": ["id"], "columns": [4], "snapshot_id": "%d", "sequence_number": 1,
		"steps": 1, "done": {"sequence_number": 1, "path": %q}, "pending": 2}`, summary["nilas.backfill.run"], start, first)
	assert.JSONEq(t, state, l.states()[property])

	l.alter(nilas.AlterOptions{Set: map[string]string{property: strings.Replace(state, `"version": 1`, `"version": 2`, 1)}})
	_, err := l.resume("more")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	l.alter(nilas.AlterOptions{Set: map[string]string{property: strings.Replace(state, `"version": 1`, `"version": 1, "later": true`, 1)}})
	_, err = l.resume("more")
	require.NoError(t, err)
	l.holds(doubled(), "id", "more")
}

func TestAFileThatWasRewrittenWhileTheRunWasDownIsReported(t *testing.T) {
	for _, expired := range []bool{false, true} {
		t.Run(fmt.Sprint("expired ", expired), func(t *testing.T) {
			l := thirty(t, nilas.Definition{})
			want := l.tasks()[2].File.Path
			_ = l.dieAt("more", 15, false)
			l.delete("id = 25")
			if expired {
				l.write(false, "id\n40\n")
				l.expireAll()
				want = "1 of its files"
			}
			sent, err := l.resume("more")
			require.ErrorIs(t, err, nilas.ErrPartlyDone)
			assert.ErrorContains(t, err, want)
			assert.Len(t, sent, 10)
			assert.Empty(t, l.states())
		})
	}
}

func TestARunThatChangesItsOwnInputDoesNotStartOver(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	require.ErrorIs(t, l.dieAt("id", 15, false), nilas.ErrPartlyDone)
	_, err := l.try(doubler("id", func([]int64) error { return nil }))
	require.ErrorContains(t, err, "would change those twice: add BackfillOptions.Resume")
	sent, err := l.resume("id")
	require.NoError(t, err)
	assert.Len(t, sent, 20)
}

func TestARunThatChangesItsOwnInputDoesNotStartOverAfterARetype(t *testing.T) {
	l := thirty(t, nilas.Definition{})
	require.ErrorIs(t, l.dieAt("id", 15, false), nilas.ErrPartlyDone)
	l.alter(nilas.AlterOptions{RetypeColumns: []string{"id string"}})
	_, err := l.try(nilas.BackfillOptions{Select: []string{"id"}, Func: func(context.Context, arrow.RecordBatch) (arrow.RecordBatch, error) {
		return nil, errOutOfCredit
	}})
	require.ErrorContains(t, err, "would change those twice")
}

func TestARunThatChangesTheStructAroundItsInputDoesNotStartOver(t *testing.T) {
	l := newLake(t, nilas.Options{}, nilas.Definition{Schema: "a struct<n: long>", MaxRowsPerFile: 10})
	l.write(false, strings.Join(lines(30, func(n int) string { return fmt.Sprintf(`{"a":{"n":%d}}`, n) }), "\n"))
	opts := doubler("n", func(values []int64) error {
		if values[0] == 15 {
			return errOutOfCredit
		}
		return nil
	})
	flat := opts.Func
	opts.Select, opts.BatchRows = []string{"a.n"}, 5
	opts.Func = func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		answer, err := flat(ctx, batch)
		if err != nil {
			return nil, err
		}
		a := array.RecordToStructArray(answer)
		return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "a", Type: a.DataType()}}, nil), []arrow.Array{a}, batch.NumRows()), nil
	}
	_, err := l.try(opts)
	require.ErrorIs(t, err, nilas.ErrPartlyDone)
	_, err = l.try(opts)
	require.ErrorContains(t, err, "has changed a in some rows")
}
