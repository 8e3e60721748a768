package commit

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
)

// mostRestarts bounds how often work starts again because it was overtaken. A cleanup may have deleted the file, but
// the table may also be damaged.
const mostRestarts = 3

// Overtaken reports whether work on a version of a table failed on a missing file or a damaged manifest, and the table
// has a later version. Another writer may then have replaced the file, and a cleanup may have deleted it.
func Overtaken(ctx context.Context, t *catalog.Table, err error) bool {
	missing := errors.Is(err, errs.ErrNotFound) || errors.Is(err, manifest.ErrDamaged)
	return missing && !errors.Is(err, errs.ErrCommitUnknown) && t.Outdated(ctx)
}

// Restarts counts how often one piece of work has been overtaken. The zero value is ready for use.
type Restarts struct{ taken int }

// Judge returns the error of work on a version of a table. If the work was overtaken and has a restart left, the error
// also matches catalog.ErrLost, which makes a commit try again on the latest version.
//
// A commit judges the errors of manifests by itself. A Prepare that reads other files calls Judge, provided that it
// can be called again after it has failed halfway.
func (r *Restarts) Judge(ctx context.Context, t *catalog.Table, err error) error {
	if r.taken == mostRestarts || !Overtaken(ctx, t, err) {
		return err
	}
	r.taken++
	return errs.Mark(catalog.ErrLost, "%w", err)
}

// judgeManifests is Judge for the errors of manifests alone.
func (r *Restarts) judgeManifests(ctx context.Context, t *catalog.Table, err error) error {
	if !errors.Is(err, manifest.ErrDamaged) {
		return err
	}
	return r.Judge(ctx, t, err)
}
