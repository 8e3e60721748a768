package nilas

import "github.com/nilas-io/nilas/internal/errs"

// The kinds of failure, for errors.Is. What is valid Iceberg or Parquet but beyond Nilas matches
// errors.ErrUnsupported.
var (
	// ErrConflict means that another writer changed what the call depends on. Nothing was changed:
	// Refresh the table and call again.
	ErrConflict = errs.ErrConflict
	// ErrCommitUnknown means that a commit may or may not have landed. Nothing was deleted. Look at the
	// table before calling again.
	ErrCommitUnknown = errs.ErrCommitUnknown
	// ErrPartlyDone means that a call which commits in steps failed after some of them, which stand.
	// Its report says what they changed.
	ErrPartlyDone = errs.ErrPartlyDone
	// ErrNotFound means that a table, snapshot or file does not exist.
	ErrNotFound = errs.ErrNotFound
	// ErrInvalidInput means that data, a definition or an option is wrong.
	ErrInvalidInput = errs.ErrInvalidInput
	// ErrBudget means that something which cannot be divided, such as a row, does not fit Options.Memory.
	ErrBudget = errs.ErrBudget
)
