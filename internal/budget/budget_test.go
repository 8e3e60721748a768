package budget_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
)

func TestGrantsStayWithinTheLimit(t *testing.T) {
	b := budget.New(100, 1, "")
	require.NoError(t, b.Acquire(t.Context(), 60, "a page"))
	require.False(t, b.TryAcquire(41))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, b.Acquire(cancelled, 41, "a page"), context.Canceled)
	b.Release(1)
	require.True(t, b.TryAcquire(41))

	err := b.Acquire(t.Context(), 250, "a page")
	require.ErrorIs(t, err, errs.ErrBudget)
	require.ErrorContains(t, err, "a page needs 250 B")
	require.ErrorContains(t, err, "at least 3 times as large")
}

func TestAStashSpillsBeyondItsLimitAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	b := budget.New(100, 1, dir)
	stash := b.Share(10).Stash(8)
	defer stash.Close()
	texts := []string{"memory", "on disk", "", "also on disk", "m"}
	var pieces []budget.Piece
	for i, text := range texts {
		put := func() (budget.Piece, error) { return stash.Put([]byte(text)) }
		if i%2 == 1 {
			put = func() (budget.Piece, error) { return stash.Copy(strings.NewReader(text+"rest"), int64(len(text))) }
		}
		piece, err := put()
		require.NoError(t, err)
		pieces = append(pieces, piece)
	}
	for i, piece := range pieces {
		whole, err := piece.Bytes(new([]byte))
		require.NoError(t, err)
		streamed, err := io.ReadAll(piece.Reader())
		require.NoError(t, err)
		require.Equal(t, []string{texts[i], texts[i]}, []string{string(whole), string(streamed)})
	}
	require.EqualValues(t, len("on disk"+"also on disk"), b.Spilled())
	names, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, names)

	_, err = stash.Copy(bytes.NewReader(make([]byte, 20)), 21)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestAMissingSpillDirectoryIsNamed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	_, err := budget.New(1, 1, dir).Stash(0).Put([]byte("x"))
	require.ErrorContains(t, err, "cannot spill to "+dir+": no such file or directory")
}
