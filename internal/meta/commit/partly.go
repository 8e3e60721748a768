package commit

import (
	"context"
	"errors"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
)

// PartlyDone returns the error of work that failed after some of its commits. stands is a sentence that says what those did.
func PartlyDone(err error, stands string) error {
	// The cause's own advice and kind say that nothing was changed, which holds for its step alone.
	cause := strings.TrimSuffix(err.Error(), "; nothing was changed: run it again")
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
