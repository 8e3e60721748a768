package ordered

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tasks starts n tasks, of which the later ones are quicker. Task i emits 2i and 2i+1, and then ends as end says.
func tasks(ctx context.Context, n int, end func(i int) error, last error) (got []int, err error) {
	for v, err := range Run(ctx, Limits{Tasks: 3, Results: 1}, func(_ context.Context, start func(Task[int]) error) error {
		for i := range n {
			if err := start(func(emit func(int) error) error {
				time.Sleep(time.Duration(n-i) * time.Second)
				return errors.Join(emit(2*i), emit(2*i+1), end(i))
			}); err != nil {
				return err
			}
		}
		return last
	}) {
		if err != nil {
			return got, err
		}
		got = append(got, v)
	}
	return got, nil
}

func TestResultsAndErrorsComeInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := errors.New("first"), errors.New("second")
		got, err := tasks(t.Context(), 4, func(int) error { return nil }, first)
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, got)
		require.ErrorIs(t, err, first)

		got, err = tasks(t.Context(), 9, func(i int) error { return map[int]error{1: first, 2: second}[i] }, nil)
		assert.Equal(t, []int{0, 1, 2, 3}, got)
		require.ErrorIs(t, err, first)

		got, err = tasks(t.Context(), 9, func(int) error { panic("boom") }, nil)
		assert.Equal(t, []int{0, 1}, got)
		require.ErrorContains(t, err, "boom")
	})
}

func TestACancelledRunDoesNotPassForAWholeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		got, err := tasks(ctx, 100, func(int) error { cancel(); return nil }, nil)
		assert.Less(t, len(got), 200)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestWorkStaysWithinTheLimitsAndEndsWithTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, emitted atomic.Int64
		endless := func(emit func(int) error) (err error) {
			running.Add(1)
			defer running.Add(-1)
			for err = emit(0); err == nil; err = emit(0) {
				emitted.Add(1)
			}
			return err
		}
		for range Run(t.Context(), Limits{Tasks: 3, Results: 2}, func(_ context.Context, start func(Task[int]) error) (err error) {
			for err == nil {
				err = start(endless)
			}
			return err
		}) {
			synctest.Wait()
			assert.EqualValues(t, 3, running.Load())
			assert.EqualValues(t, 1+3*2, emitted.Load())
			break
		}
		assert.Zero(t, running.Load())
	})
}

func TestAPanicInMapIsItsError(t *testing.T) {
	_, err := Map(t.Context(), 2, []int{0, 1}, func(ctx context.Context, item int) (int, error) {
		if item == 1 {
			panic("a bug")
		}
		<-ctx.Done()
		return 0, ctx.Err()
	})
	require.EqualError(t, err, "panic: a bug")
}
