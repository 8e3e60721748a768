package store

import (
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachMeterCountsItsOwnContext(t *testing.T) {
	s := Counting(NewMemory())
	outerCtx, outer := Measure(t.Context())
	require.NoError(t, WriteAll(outerCtx, s, "f", []byte("0123456789")))
	innerCtx, inner := Measure(outerCtx)
	_, err := ReadRange(ForData(innerCtx), s, "f", Range{Offset: 6})
	require.NoError(t, err)
	_, err = ReadAll(outerCtx, s, "f")
	require.NoError(t, err)
	_, err = ReadAll(t.Context(), s, "f")
	require.NoError(t, err)

	assert.Equal(t, Counts{DataGets: 1, BytesRead: 4}, inner.Counts())
	assert.Equal(t, Counts{DataGets: 1, OtherGets: 1, Puts: 1, BytesRead: 14, BytesWritten: 10}, outer.Counts())
}

func TestAStreamThatAdvancesIsResumedAnyNumberOfTimes(t *testing.T) {
	data := randomBytes(1000)
	faulty := Faulting(NewMemory(), Fault{Op: OpRead, After: 10})
	put(t, faulty, "f", string(data))
	ctx, meter := Measure(ForData(t.Context()))
	got, err := ReadRange(ctx, Resuming(Counting(faulty), time.Minute), "f", Range{Offset: 100, Length: 205})
	require.NoError(t, err)
	assert.Equal(t, data[100:305], got)
	assert.Equal(t, Counts{DataGets: 1, Resumes: 20, BytesRead: 205}, meter.Counts())
}

func TestAStreamThatNeverAdvancesFails(t *testing.T) {
	t.Parallel()
	faulty := Faulting(NewMemory(), Fault{Op: OpRead})
	put(t, faulty, "dir/f", "rows")
	_, err := ReadAll(t.Context(), Resuming(faulty, time.Minute), "dir/f")
	require.ErrorIs(t, err, ErrInjected)
	require.ErrorContains(t, err, "dir/f")
	assert.Equal(t, 1+maxResumes, faulty.Fired())
}

func TestTwoVersionsOfAFileAreNeverJoined(t *testing.T) {
	memory := NewMemory()
	put(t, memory, "f", "old rows")
	faulty := Faulting(memory, Fault{Op: OpRead, Nth: 1, After: 3, Do: func() { put(t, memory, "f", "new ROWS") }})
	obj, err := Resuming(faulty, time.Minute).Get(t.Context(), "f", Range{})
	require.NoError(t, err)
	defer obj.Close()
	got, err := io.ReadAll(obj)
	require.ErrorIs(t, err, ErrChanged)
	assert.Equal(t, "old", string(got))
}

func TestFaultsStrikeTheChosenCall(t *testing.T) {
	memory := NewMemory()
	faulty := Faulting(memory, Fault{Op: OpCommit, Path: "data/", Nth: 2})
	put(t, faulty, "data/1", "x")
	put(t, faulty, "metadata.json", "x")
	require.ErrorIs(t, WriteAll(t.Context(), faulty, "data/2", nil), ErrInjected)
	put(t, faulty, "data/3", "x")

	faulty.Set(Fault{Op: OpWrite, After: 2, Err: syscall.ENOSPC})
	put(t, faulty, "data/4", "xx")
	require.EqualError(t, WriteAll(t.Context(), faulty, "data/5", []byte("xxx")),
		"cannot write data/5: no space left on device; free some space and run it again")
	assert.Equal(t, []string{"data/1", "data/3", "data/4", "metadata.json"}, memory.Paths())
}

func TestDryRunChangesNothing(t *testing.T) {
	memory := NewMemory()
	put(t, memory, "kept", "x")
	put(t, DryRun(memory), "new", "x")
	require.NoError(t, DryRun(memory).Delete(t.Context(), "kept"))
	assert.Equal(t, []string{"kept"}, listed(t, DryRun(memory), "", true))
}
