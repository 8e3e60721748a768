// Package commit changes tables: it produces snapshots, checks them against what other writers have committed
// since they were planned, and tries again after a lost race.
//
// Every function here ends in one of three ways:
//
//   - Without an error: the change is in the table, or there was nothing to do.
//   - With an error that matches errs.ErrCommitUnknown: it may be in the table. Delete nothing.
//   - With any other error: it is not in the table and never will be. The caller may delete the data files
//     that it wrote. errs.ErrConflict means that planning again can succeed.
//
// Cancelling the context stops everything but a swap that has begun.
package commit

import (
	"context"
	"errors"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// Metadata commits the updates that plan returns for the table's current version, and calls it again after each
// lost race. It returns the version that holds them. With no updates it commits nothing.
func Metadata(ctx context.Context, t *catalog.Table, plan func(current *catalog.Table) ([]metadata.Update, error)) (*catalog.Table, error) {
	if err := t.Writable(); err != nil {
		return nil, err
	}
	start, pace := time.Now(), pacer{}
	for attempt := 0; ; attempt++ {
		began := time.Now()
		current, err := t.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		if current.Metadata.TableUUID() != t.Metadata.TableUUID() {
			return nil, conflict(t, "it was dropped or renamed, and another table has its name")
		}
		t = current
		updates, err := plan(t)
		if err == nil && len(updates) > 0 {
			current, err = t.Commit(ctx, updates)
		}
		if err == nil {
			return current, nil
		} else if !errors.Is(err, catalog.ErrLost) {
			return nil, err
		}
		settings, _ := props.ForCommit(t.Metadata.Properties()) // An invalid setting gets its default, so that a commit can repair it.
		if attempt >= settings.Retry.Retries || time.Since(start) > settings.Retry.Timeout {
			return nil, errs.Mark(errs.ErrConflict, "gave up committing to %s after %d attempts: %s; nothing was changed: run it again, or raise the table's commit.retry.* properties",
				t.Name, attempt+1, err.Error())
		}
		if pace.catchingUp(time.Since(began)) {
			continue
		}
		if err := settings.Retry.Backoff().Wait(ctx, attempt); err != nil {
			return nil, err
		}
	}
}

// pacer decides whether a lost attempt is followed by a wait. Waits spread writers out, but they also pile up commits
// that the next attempt has to catch up with. Beside a busy writer, an attempt after a long wait is therefore too slow
// to win, and only the one that follows it at once has a chance.
type pacer struct {
	// previous is how long the attempt before took, or 0 if a wait came after it.
	previous time.Duration
	// waited is set by the first wait.
	waited bool
}

// catchingUp is told how long a lost attempt took. It reports whether the next one, made at once, should be quicker.
func (p *pacer) catchingUp(took time.Duration) bool {
	if p.waited && (p.previous == 0 || took < p.previous/4*3) {
		p.previous = max(took, 1)
		return true
	}
	p.previous, p.waited = 0, true
	return false
}

// Conflict returns the error that says what another writer has done to a table.
func Conflict(t *catalog.Table, format string, args ...any) error {
	return errs.Mark(errs.ErrConflict, "another writer changed %s meanwhile: "+format, append([]any{t.Name}, args...)...)
}

// conflict returns a Conflict for a change of which nothing has been committed.
func conflict(t *catalog.Table, format string, args ...any) error {
	return Conflict(t, format+runAgain, args...)
}
