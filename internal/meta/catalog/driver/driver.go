// Package driver is the interface that each kind of catalog implements, and the parts that the kinds share.
//
// There are two families. A REST catalog applies updates and writes metadata files itself. A SQL or Glue catalog only
// stores a pointer to each table's metadata file: it implements Pointers, and Metastore makes a Catalog of that.
//
// In both families, only a *Refusal says that a commit or a rename was not applied. Any other error leaves the outcome
// open.
package driver

import (
	"context"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// Catalog is one kind of catalog. It is safe for concurrent use.
type Catalog interface {
	// Load returns a table's current version. known is nil or a version of the table that the caller already has. If
	// that version is still current, Load may return it.
	Load(ctx context.Context, id Name, known *Version) (*Version, error)
	// Stage gives a new table its location, unless it has one. The result has no metadata file unless the catalog has
	// created the table.
	Stage(ctx context.Context, id Name, meta *metadata.Table) (*Version, error)
	// Register gives a name to the table that a metadata file describes.
	Register(ctx context.Context, id Name, metadataFile string) (*Version, error)
	// Commit sends a change once. An error that is not a *Refusal leaves the outcome open.
	Commit(ctx context.Context, change *Change) (*Version, error)
	// Writable returns an error if the catalog has said that it takes no commits.
	Writable() error
	// List names the tables in and below a namespace. It may name other tables too.
	List(ctx context.Context, namespace string) ([]string, error)
	Drop(ctx context.Context, id Name) error
	// Rename creates the namespace of to if need be. An error that is not a *Refusal leaves the outcome open.
	Rename(ctx context.Context, from, to Name) error
	Close() error
}

// Version is one version of a table, as a catalog hands it out.
type Version struct {
	ID Name
	// MetadataFile is "" for a table that is staged and does not exist yet.
	MetadataFile string
	Metadata     *metadata.Table
	// Store reaches the table's files.
	Store store.Store
	// Catalog is the catalog for further requests about this table. It may hold a token for this table alone.
	Catalog Catalog
}

// Change is one attempt to replace a version of a table. If Base is staged, the change creates the table.
type Change struct {
	Base *Version
	// Next was made from the metadata of Base by Apply.
	Next *metadata.Table
	// Requirements are for a catalog that applies the updates itself.
	Requirements []metadata.Requirement
	// Written is an output of Commit. A Metastore sets it to the metadata file that it has written for Next.
	Written string
}

// Refusal is a catalog's answer that it did not apply a request.
type Refusal struct {
	Cause error
	// Certain is false if a proxy or a library may have sent the request twice, so that the first one may have landed.
	Certain bool
	// Passing is true if trying again can help: after a lost race, a busy database or throttling.
	Passing bool
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// UnknownOutcome returns the error for a request that may or may not have changed a table.
func UnknownOutcome(name string, cause error) error {
	// The cause is only quoted, so that callers cannot take the error for ErrNotFound or a timeout.
	return errs.Mark(errs.ErrCommitUnknown, "cannot tell whether the commit to %s went through: %s; nothing was deleted", name, cause.Error())
}

// FlightTimeout limits a request that cancelling cannot stop.
const FlightTimeout = 2 * time.Minute

// Detach returns a context for a request that must run to its end although ctx is cancelled.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), FlightTimeout)
}

// LoadBasis returns the version with which a call of Load shares snapshots, and the budget that limits the size of the
// metadata. A table that is loaded again has no limit, because the caller may need it to learn the outcome of a commit.
func LoadBasis(known *Version, b *budget.Budget) (*metadata.Table, *budget.Budget) {
	if known != nil {
		return known.Metadata, nil
	}
	return nil, b
}

// Protect returns s with the settings for encryption and deletion that a table's properties hold, which PyIceberg also
// takes from there. It ignores all other properties: whoever can alter a table could otherwise send its readers'
// requests elsewhere.
func Protect(s store.Store, properties map[string]string) store.Store {
	settings := store.Settings(properties).Only(store.SSETypeKey, store.SSEKeyKey, store.PySSETypeKey, store.PySSEKeyKey)
	switch strings.ToLower(settings[store.SSETypeKey]) {
	case "none":
		settings = store.Settings{}
	case "custom":
		// Reading needs the key too, so it has to come from the settings. Without it, writes are refused.
		delete(settings, store.SSEKeyKey)
	}
	if store.Settings(properties).DeletesDisabled() {
		settings[store.DeleteEnabledKey] = "false"
	}
	return store.Protected(s, settings)
}
