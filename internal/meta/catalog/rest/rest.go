// Package rest is the client of a catalog that speaks Iceberg's REST protocol. Once an attempt at a request may have
// been applied, the outcome stays open even if the catalog refuses a later attempt.
package rest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// Config is what a REST catalog needs beside its settings.
type Config struct {
	// Overrides are the caller's settings, which win over what the catalog says about storage.
	Overrides map[string]string
	NewStore  func(store.Config) store.Store
	// Budget, if set, limits the size of the metadata that is loaded or committed.
	Budget *budget.Budget
	// Publish creates a staged table. It is called when the table's credentials run out, since only those of an existing
	// table can be renewed.
	Publish func(context.Context, *driver.Version)
}

// Catalog is a catalog that speaks Iceberg's REST protocol. It applies updates and writes the metadata itself.
type Catalog struct {
	*session
	Config
	// staged is nil unless this Catalog belongs to a table that Stage returned. It then holds the staged version until
	// the table is known to exist.
	staged *atomic.Pointer[driver.Version]
}

const (
	createEndpoint   = "POST /v1/{prefix}/namespaces/{namespace}/tables"
	commitEndpoint   = "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}"
	dropEndpoint     = "DELETE /v1/{prefix}/namespaces/{namespace}/tables/{table}"
	registerEndpoint = "POST /v1/{prefix}/namespaces/{namespace}/register"
	renameEndpoint   = "POST /v1/{prefix}/tables/rename"
	planningKey      = "scan-planning-mode"
)

// Open asks the server for its configuration.
func Open(ctx context.Context, settings iceberg.Properties, cfg Config) (*Catalog, error) {
	s, err := newSession(ctx, settings)
	if err == nil {
		s, err = s.configured(ctx)
	}
	return &Catalog{session: s, Config: cfg}, err
}

type tableName struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name,omitempty"`
}

// tableAnswer is the answer to loading, creating, registering or committing to a table.
type tableAnswer struct {
	MetadataFile string `json:"metadata-location"`
	access
	table *metadata.Table
	// decode passes known and budget, which may be nil, to metadata.ReadAnswer.
	known  *metadata.Table
	budget *budget.Budget
}

func (a *tableAnswer) decode(body io.Reader) (err error) {
	a.table, err = metadata.ReadAnswer(body, a.known, a.budget, a)
	return err
}

// separator returns the percent-encoded text that joins the levels of a namespace.
func (r *Catalog) separator() string { return cmp.Or(r.settings["namespace-separator"], "%1F") }

func (r *Catalog) escape(levels []string, escape func(string) string) string {
	escaped := make([]string, len(levels))
	for i, level := range levels {
		escaped[i] = escape(level)
	}
	return strings.Join(escaped, r.separator())
}

// escapeSegment also escapes "+", which Java's servers would read as a space.
func escapeSegment(s string) string { return strings.ReplaceAll(url.PathEscape(s), "+", "%2B") }

func levelsOf(id driver.Name) []string { return strings.Split(id.Namespace, ".") }

func (r *Catalog) namespacePath(levels []string) string {
	return "namespaces/" + r.escape(levels, escapeSegment)
}

func (r *Catalog) tablePath(id driver.Name) string {
	return r.namespacePath(levelsOf(id)) + "/tables/" + escapeSegment(id.Table)
}

// withToken returns the catalog as one table reaches it, with the token that came with that table.
func (r *Catalog) withToken(token string) *Catalog {
	if token == "" || token == r.tableToken {
		return r
	}
	scoped, session := *r, *r.session
	scoped.session, session.tableToken = &session, token
	return &scoped
}

// table turns the catalog's answer into a version. It reuses the store of known, which renews its own credentials, and
// returns known itself if the table has not changed.
func (r *Catalog) table(ctx context.Context, id driver.Name, answer *tableAnswer, known *driver.Version) (*driver.Version, error) {
	if answer.MetadataFile == "" {
		return nil, fmt.Errorf("catalog %s names no metadata file for table %s", r.where, id)
	}
	if known != nil && known.MetadataFile == answer.MetadataFile && r.withToken(answer.Config["token"]) == r {
		return known, nil
	}
	t, err := r.newTable(id, answer, known)
	if err == nil && known != nil && r.isNessie() {
		t.Metadata, err = r.withAncestors(ctx, t, known.Metadata)
	}
	return t, err
}

func (r *Catalog) newTable(id driver.Name, answer *tableAnswer, known *driver.Version) (*driver.Version, error) {
	// A catalog that plans scans itself may do so to hide rows or columns.
	if mode := cmp.Or(answer.Config[planningKey], r.settings[planningKey]); strings.EqualFold(mode, "server") {
		return nil, errs.Unsupported("catalog %s demands server-side scan planning for table %s, which is not supported", r.where, id)
	}
	meta := answer.table
	if meta == nil {
		return nil, errs.Mark(metadata.ErrDamaged, "catalog %s gives no metadata for table %s", r.where, id)
	}
	r = r.withToken(answer.Config["token"])
	t := &driver.Version{ID: id, MetadataFile: answer.MetadataFile, Metadata: meta, Catalog: r}
	if known == nil || known.Metadata.TableUUID() != meta.TableUUID() {
		t.Store = driver.Protect(r.openStore(id, answer.access), meta.Properties())
		return t, nil
	}
	if t.Store = driver.Protect(known.Store, meta.Properties()); r.staged != nil {
		r.staged.Store(nil)
	}
	return t, nil
}

func (r *Catalog) Load(ctx context.Context, id driver.Name, known *driver.Version) (*driver.Version, error) {
	var answer tableAnswer
	answer.known, answer.budget = driver.LoadBasis(known, r.Budget)
	if err := r.call(ctx, http.MethodGet, r.tablePath(id), nil, &answer); statusOf(err) == http.StatusNotFound {
		return nil, id.Missing(r.where)
	} else if err != nil {
		return nil, fmt.Errorf("cannot load table %s: %w", id, err)
	}
	return r.table(ctx, id, &answer, known)
}

func (r *Catalog) Commit(ctx context.Context, c *driver.Change) (*driver.Version, error) {
	if err := c.Next.CheckRoom(r.Budget); err != nil {
		return nil, &driver.Refusal{Cause: err, Certain: true}
	}
	id := c.Base.ID
	request := map[string]any{"identifier": tableName{levelsOf(id), id.Table}, "requirements": c.Requirements, "updates": wireUpdates(c)}
	answer := tableAnswer{known: c.Next}
	if err := r.call(ctx, http.MethodPost, r.tablePath(id), request, &answer); err != nil {
		return nil, classify(err)
	}
	sent := *c.Base
	sent.Metadata = c.Next
	if r.isNessie() && answer.MetadataFile != sent.MetadataFile {
		return r.table(ctx, id, &answer, &sent) // Only the metadata that was sent names the new snapshot's parent.
	}
	return r.table(ctx, id, &answer, c.Base)
}

func (r *Catalog) Writable() error { return r.serves(commitEndpoint, "change tables") }

// wireUpdates returns the updates as a REST catalog is to get them.
func wireUpdates(c *driver.Change) (updates metadata.Updates) {
	if c.Base.MetadataFile == "" {
		updates = c.Base.Metadata.Creation()
	}
	for _, u := range c.Next.Changes() {
		removal, ok := u.(metadata.RemoveSnapshots)
		if !ok {
			updates = append(updates, u)
		}
		// The specification allows a list, but Java's older servers refuse more than one id.
		for _, id := range removal.IDs {
			updates = append(updates, metadata.RemoveSnapshots{IDs: []int64{id}})
		}
	}
	return updates
}

// classify marks the answers that say that a request was not applied.
func classify(err error) error {
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == statusAuthExpired:
		return &driver.Refusal{Cause: err, Certain: true}
	case status == http.StatusConflict || status == http.StatusTooManyRequests:
		return &driver.Refusal{Cause: err, Passing: true}
	case slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusNotImplemented}, status):
		return &driver.Refusal{Cause: err}
	}
	return err
}

func (r *Catalog) Drop(ctx context.Context, id driver.Name) error { return r.drop(ctx, id, false) }

// Purge drops a table, and has the catalog delete its files.
func (r *Catalog) Purge(ctx context.Context, id driver.Name) error { return r.drop(ctx, id, true) }

func (r *Catalog) drop(ctx context.Context, id driver.Name, purge bool) error {
	if err := r.serves(dropEndpoint, "drop tables"); err != nil {
		return err
	}
	err := r.call(ctx, http.MethodDelete, r.tablePath(id)+"?purgeRequested="+strconv.FormatBool(purge), nil, nil)
	if statusOf(err) == http.StatusNotFound {
		return id.Missing(r.where)
	}
	return err
}

func (r *Catalog) Rename(ctx context.Context, from, to driver.Name) error {
	if err := r.prepare(ctx, to, renameEndpoint, "rename tables"); err != nil {
		return &driver.Refusal{Cause: err, Certain: true}
	}
	request := map[string]tableName{"source": {levelsOf(from), from.Table}, "destination": {levelsOf(to), to.Table}}
	err := r.call(ctx, http.MethodPost, "tables/rename", request, nil)
	if statusOf(err) == http.StatusConflict {
		return &driver.Refusal{Cause: driver.Taken(to.String())}
	}
	return classify(err)
}

func (r *Catalog) List(ctx context.Context, namespace string) ([]string, error) {
	var names []string
	pending := [][]string{nil}
	if namespace != "" {
		pending[0] = strings.Split(namespace, ".")
	}
	for ; len(pending) > 0; pending = pending[1:] {
		levels, query := pending[0], ""
		if len(levels) > 0 {
			tables, err := r.pages(ctx, r.namespacePath(levels)+"/tables", "")
			if statusOf(err) == http.StatusNotFound {
				continue
			} else if err != nil {
				return nil, err
			}
			for _, t := range tables.Identifiers {
				names = append(names, strings.Join(levels, ".")+"."+t.Name)
			}
			query = "parent=" + r.escape(levels, url.QueryEscape)
		}
		children, err := r.pages(ctx, "namespaces", query)
		// A catalog without nested namespaces refuses the question, or answers it with the top level.
		if flat := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusNotAcceptable, http.StatusNotImplemented}; err != nil &&
			(len(levels) == 0 || !slices.Contains(flat, statusOf(err))) {
			return nil, err
		}
		for _, child := range children.Namespaces {
			if len(child) > len(levels) && slices.Equal(child[:len(levels)], levels) {
				pending = append(pending, child)
			}
		}
	}
	return names, nil
}

type listing struct {
	Namespaces  [][]string
	Identifiers []tableName
	Next        string `json:"next-page-token"`
}

// pages returns all pages of a listing as one.
func (r *Catalog) pages(ctx context.Context, path, query string) (listing, error) {
	var all listing
	for seen := map[string]bool{}; !seen[all.Next]; {
		seen[all.Next] = true
		params := []string{query}
		if size := r.settings["rest-page-size"]; size != "" {
			params = append(params, "pageSize="+url.QueryEscape(size))
		}
		if len(params) > 1 || all.Next != "" {
			params = append(params, "pageToken="+url.QueryEscape(all.Next))
		}
		var page listing
		if err := r.call(ctx, http.MethodGet, strings.TrimSuffix(path+"?"+strings.TrimPrefix(strings.Join(params, "&"), "&"), "?"), nil, &page); err != nil {
			return listing{}, err
		}
		all = listing{append(all.Namespaces, page.Namespaces...), append(all.Identifiers, page.Identifiers...), page.Next}
		if all.Next == "" {
			return all, nil
		}
	}
	return listing{}, errs.Invalid("catalog %s pages its listing in a circle", r.where)
}

func (r *Catalog) Close() error {
	r.client.CloseIdleConnections()
	return nil
}
