package commit

import (
	"context"
	"errors"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
)

// The text of a conflict says that nothing was changed, and then gives advice, which is mostly to run the work again.
const (
	unchanged = "; nothing was changed: "
	runAgain  = unchanged + "run it again"
)

// Advise returns a conflict with other advice in place of "nothing was changed: run it again". It returns any other
// error as it is.
func Advise(err error, advice string) error {
	if errors.Is(err, errs.ErrConflict) {
		if cause, ok := strings.CutSuffix(err.Error(), runAgain); ok {
			return reworded{cause + "; " + advice, err}
		}
	}
	return err
}

// OfLaterStep returns the error of a step that came after a commit. It keeps its kind and its advice, but no longer
// says that nothing was changed.
func OfLaterStep(err error) error {
	return reworded{strings.ReplaceAll(err.Error(), unchanged, "; "), err}
}

type reworded struct {
	text  string
	cause error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }

// PartlyDone returns the error of work that failed after some of its commits. stands is a sentence that says what those did.
func PartlyDone(err error, stands string) error {
	// The cause's own advice and kind say that nothing was changed, which holds for its step alone.
	cause := strings.ReplaceAll(strings.TrimSuffix(err.Error(), runAgain), unchanged, "; ")
	if errors.Is(err, context.Canceled) {
		cause = "interrupted"
	}
	return partlyDone{cause + "\n" + stands, err}
}

// partlyDone matches errs.ErrPartlyDone, and all that its cause does but errs.ErrConflict.
type partlyDone struct {
	text  string
	cause error
}

func (p partlyDone) Error() string { return p.text }

func (p partlyDone) Is(kind error) bool {
	return kind == errs.ErrPartlyDone || kind != errs.ErrConflict && errors.Is(p.cause, kind)
}

func (p partlyDone) As(target any) bool { return errors.As(p.cause, target) }
