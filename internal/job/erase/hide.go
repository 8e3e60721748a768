package erase

import (
	"errors"
	"regexp"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// Other jobs quote what they fail on. This file keeps the erased values out of their errors and warnings.

var partitionLevel = regexp.MustCompile(`(/[^/=\s]+=)[^/\n]*`)

// hidePaths hides the values in the partition directories of any path in a text.
func hidePaths(text string) string { return partitionLevel.ReplaceAllString(text, "${1}***") }

// hidden is an error whose paths are hidden.
type hidden struct{ error }

func (h hidden) Error() string { return hidePaths(h.error.Error()) }
func (h hidden) Unwrap() error { return h.error }

var position = regexp.MustCompile(`^filter(, position \d+):`)

// unquoted replaces an error about the text of a filter or the contents of a source, which may quote either.
func unquoted(what string, err error) error {
	if !errors.Is(err, errs.ErrInvalidInput) {
		return err
	}
	if errors.Is(err, columns.ErrLacking) {
		return errs.Invalid("cannot read %s: a column that {EraseOptions.On} names is missing; a CSV file needs a header with "+
			"that name, or pass {InputOptions.Rename} OLD=NEW", what)
	}
	if m := position.FindStringSubmatch(err.Error()); m != nil {
		what += m[1]
	}
	return errs.Invalid("cannot read %s; the cause is not shown, since it may quote the values to erase: "+
		"'{nilas delete DeleteOptions.DryRun}' with the same arguments shows it", what)
}
