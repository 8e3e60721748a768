package rowdelete

import (
	"context"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/input"
)

// Request chooses what to delete by exactly one of Where, From, Partitions and Files.
type Request struct {
	Where string
	// From is a source whose rows are matched on the columns On. Opener opens it, and has the time zone of Where.
	From   string
	On     []string
	Opener input.Opener

	Partitions, Files []string
	// MetadataOnly refuses to cut a file, and IgnoreMissing skips the Files that the table lacks.
	MetadataOnly, IgnoreMissing bool
}

// Check refuses a request that does not choose in exactly one way.
func (r Request) Check() error {
	ways := []bool{strings.TrimSpace(r.Where) != "", r.From != "", len(r.Partitions) > 0, len(r.Files) > 0}
	switch {
	case len(slices.DeleteFunc(ways, func(chosen bool) bool { return !chosen })) != 1:
		return errs.Invalid("choose what to delete by exactly one of a filter, a source of keys, partitions and files")
	case (r.From != "") != (len(r.On) > 0):
		return errs.Invalid("a source of keys and the columns to match it on go together")
	}
	return nil
}

// Prepare returns the removal that a request asks for.
func (j *Job) Prepare(ctx context.Context, r Request) (Removal, error) {
	switch err := r.Check(); {
	case err != nil:
		return Removal{}, err
	case len(r.Partitions) > 0:
		return j.Partitions(ctx, r.Partitions)
	case len(r.Files) > 0:
		return j.Files(ctx, r.Files, r.IgnoreMissing)
	}
	if err := j.readMode(props.DeleteModeKey); err != nil {
		return Removal{}, err
	}
	if r.MetadataOnly {
		j.ApproveCut = func(path string) error {
			return errs.Invalid("only some rows of %s match, so it cannot be dropped as a whole: choose rows by their partitions, or leave out {DeleteOptions.MetadataOnly}",
				path)
		}
	}
	c, err := j.Choose(ctx, r)
	switch {
	case err != nil:
		return Removal{}, err
	case r.From != "":
		return j.Remove(ctx, c)
	}
	return j.Where(ctx, c.filter)
}

// readMode sets MergeOnRead from a property of the table.
func (j *Job) readMode(key string) error {
	mode := j.Table.Metadata.Properties().Get(key, "copy-on-write")
	j.MergeOnRead = strings.EqualFold(strings.TrimSpace(mode), "merge-on-read")
	return props.Validate(map[string]string{key: mode})
}
