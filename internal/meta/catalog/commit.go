package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// ErrLost means that a commit provably changed nothing, and may succeed on the table's current version.
var ErrLost = errors.New("lost the race to commit")

// Commit makes one attempt to apply updates to this version of the table, and returns the version that holds them. Once
// it has sent the request, cancelling ctx does not stop it.
//
// An error that matches errs.ErrCommitUnknown leaves the outcome open. After any other, ErrLost included, the
// updates have not been applied and never will be.
func (t *Table) Commit(ctx context.Context, updates []metadata.Update) (*Table, error) {
	if err := errors.Join(t.Writable(), ctx.Err()); err != nil {
		return nil, err
	}
	p, err := propose(t, updates)
	if err != nil {
		return nil, errs.Invalid("cannot change table %s: %w", t.Name, err)
	}
	if err := t.checkWritePaths(ctx, p.next); err != nil {
		return nil, err
	}
	p.settings, _ = props.ForCommit(p.next.Properties()) // An invalid setting gets its default, so that a commit can repair it.
	flight, cancel := driver.Detach(ctx)
	defer cancel()
	next, err := p.send(flight)
	if err != nil {
		next, err = p.settle(ctx, err)
	}
	switch {
	// The metadata file of a failed commit is deleted, but never one that the catalog may point at.
	case p.written == "" || errors.Is(err, errs.ErrCommitUnknown):
	case err != nil:
		t.Discard(ctx, p.written)
	default:
		if retired := p.retired(); len(retired) > 0 && next.mayRetire(flight, retired) {
			t.Discard(ctx, retired...)
		}
	}
	return next, err
}

// send gives the proposal to the catalog once.
func (p *proposal) send(ctx context.Context) (*Table, error) {
	change := &driver.Change{Base: p.base.version(), Next: p.next, Requirements: p.requirements()}
	next, err := p.base.successor(p.base.backend.Commit(ctx, change))
	if p.written = change.Written; err == nil && p.snapshot != nil && !p.landed(next) {
		return nil, errors.New("the catalog reported success, but its answer lacks the new snapshot")
	}
	return next, err
}

// settle finds out what became of a proposal that ended in an error. Unless the catalog's refusal is certain, it loads
// the table until a version proves that the proposal landed or that it never will. If the table's commit.status-check.*
// settings run out first, the outcome is unknown.
func (p *proposal) settle(ctx context.Context, cause error) (*Table, error) {
	refused, _ := errors.AsType[*driver.Refusal](cause)
	if refused != nil && refused.Certain {
		return nil, p.failure(cause, refused.Passing)
	}
	isNew := p.base.MetadataFile == ""
	patience, start := p.settings.StatusCheck, time.Now()
	for look := 0; ; look++ {
		flight, cancel := driver.Detach(ctx)
		current, err := p.base.reload(flight)
		cancel()
		switch {
		case refused != nil && errors.Is(err, errs.ErrNotFound):
			return nil, p.failure(cause, isNew && refused.Passing)
		case err != nil:
		case p.landed(current):
			return current, nil
		case refused != nil && isNew && current.Metadata.TableUUID() != p.next.TableUUID():
			return nil, driver.Taken(p.base.Name)
		case refused != nil && !p.mayHaveExpired(current):
			// A sequence number or row id that another branch made stale is refused as a bad request.
			return nil, p.failure(cause, refused.Passing || current.MetadataFile != p.base.MetadataFile)
		case p.overtaken(current):
			return nil, p.failure(cause, true)
		}
		if look >= patience.Retries || time.Since(start) > patience.Timeout {
			return nil, driver.UnknownOutcome(p.base.Name, cause)
		}
		time.Sleep(patience.Backoff().Delay(look))
	}
}

// failure returns the error for a proposal that was not applied. With retry, the error matches ErrLost.
func (p *proposal) failure(cause error, retry bool) error {
	if retry {
		return errs.Mark(ErrLost, "%w", cause)
	}
	return fmt.Errorf("cannot commit to %s: %w", p.base.Name, cause)
}

// retired returns the metadata files that fell out of the log, if the table wants them deleted.
func (p *proposal) retired() []string {
	if !p.settings.DeleteOldMetadata {
		return nil
	}
	kept := map[string]bool{p.base.MetadataFile: true}
	for entry := range p.next.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	owns := p.base.Owner()
	return slices.DeleteFunc(p.base.History(), func(file string) bool { return kept[file] || !owns(file) })
}

// Discard deletes files of the table that nothing refers to.
func (t *Table) Discard(ctx context.Context, paths ...string) { store.Discard(ctx, t.Store, paths...) }
