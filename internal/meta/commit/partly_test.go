package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/commit"
)

func TestPartlyDoneWorkDoesNotSayThatNothingWasChanged(t *testing.T) {
	for cause, want := range map[string]string{
		"it lost; nothing was changed: run it again":           "it lost\nOne step stands.",
		"it lost; nothing was changed: run it again, or relax": "it lost; run it again, or relax\nOne step stands.",
	} {
		err := commit.PartlyDone(errs.Mark(errs.ErrConflict, "%s", cause), "One step stands.")
		require.EqualError(t, err, want)
		require.ErrorIs(t, err, errs.ErrPartlyDone)
		require.NotErrorIs(t, err, errs.ErrConflict)
	}
}
