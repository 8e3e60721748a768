package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// rest is a catalog that speaks Iceberg's REST protocol. It applies updates and writes the metadata itself.
type rest struct {
	*session
	// overrides are the caller's settings, which win over what the catalog says about storage.
	overrides map[string]string
	newStore  func(store.Config) store.Store
	budget    *budget.Budget
}

func openREST(ctx context.Context, cfg Config, settings iceberg.Properties) (*rest, error) {
	s, err := newSession(ctx, settings)
	if err == nil {
		s, err = s.configured(ctx)
	}
	return &rest{session: s, overrides: cfg.Settings, newStore: cfg.NewStore, budget: cfg.Budget}, err
}

type restName struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name,omitempty"`
}

// tableAnswer is the answer to loading, creating, registering or committing to a table.
type tableAnswer struct {
	MetadataFile string          `json:"metadata-location"`
	Metadata     json.RawMessage `json:"metadata"`
	access
}

// separator joins the levels of a namespace. It is percent-encoded.
func (r *rest) separator() string { return cmp.Or(r.settings["namespace-separator"], "%1F") }

func (r *rest) escape(levels []string, escape func(string) string) string {
	escaped := make([]string, len(levels))
	for i, level := range levels {
		escaped[i] = escape(level)
	}
	return strings.Join(escaped, r.separator())
}

// escapeSegment also escapes "+", which Java's servers would read as a space.
func escapeSegment(s string) string { return strings.ReplaceAll(url.PathEscape(s), "+", "%2B") }

func (id identifier) levels() []string { return strings.Split(id.namespace, ".") }

func (r *rest) namespacePath(levels []string) string {
	return "namespaces/" + r.escape(levels, escapeSegment)
}

func (r *rest) tablePath(id identifier) string {
	return r.namespacePath(id.levels()) + "/tables/" + escapeSegment(id.table)
}

// table keeps known's store, which renews its own credentials, and its metadata if that has not changed.
func (r *rest) table(id identifier, answer *tableAnswer, known *Table) (*Table, error) {
	if answer.MetadataFile == "" {
		return nil, fmt.Errorf("catalog %s names no metadata file for table %s", r.where, id)
	}
	if known != nil && known.MetadataFile == answer.MetadataFile {
		return known, nil
	}
	metadata, err := parseMetadata(answer.Metadata, answer.MetadataFile)
	if err != nil {
		return nil, err
	}
	t := &Table{Name: id.String(), MetadataFile: answer.MetadataFile, Metadata: metadata, id: id, backend: r}
	if known != nil && known.Metadata.TableUUID() == metadata.TableUUID() {
		t.Store = known.Store
	} else {
		t.Store = r.openStore(id, answer.access)
	}
	return t, nil
}

func (r *rest) load(ctx context.Context, id identifier, known *Table) (*Table, error) {
	var answer tableAnswer
	if err := r.call(ctx, http.MethodGet, r.tablePath(id), nil, &answer); statusOf(err) == http.StatusNotFound {
		return nil, id.missing(r.where)
	} else if err != nil {
		return nil, fmt.Errorf("cannot load table %s: %w", id, err)
	}
	if err := checkSize(firstLoad(r.budget, known), answer.MetadataFile, int64(len(answer.Metadata))); err != nil {
		return nil, err
	}
	return r.table(id, &answer, known)
}

func (r *rest) stage(ctx context.Context, id identifier, m table.Metadata) (*Table, error) {
	request := map[string]any{
		"name": id.table, "schema": m.CurrentSchema(), "partition-spec": m.PartitionSpec(), "write-order": m.SortOrder(), "stage-create": false,
		"properties": merged(m.Properties(), map[string]string{table.PropertyFormatVersion: strconv.Itoa(m.Version())}),
	}
	return r.add(ctx, id, "/tables", request)
}

func (r *rest) publish(_ context.Context, staged *Table) (*Table, error) { return staged, nil }

func (r *rest) register(ctx context.Context, id identifier, file string) (*Table, error) {
	return r.add(ctx, id, "/register", map[string]string{"name": id.table, "metadata-location": file})
}

// add posts a new table to its namespace.
func (r *rest) add(ctx context.Context, id identifier, path string, request any) (*Table, error) {
	if err := r.ensureNamespace(ctx, id.levels()); err != nil {
		return nil, fmt.Errorf("cannot create the namespace %s: %w", id.namespace, err)
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	var answer tableAnswer
	err := classifyREST(r.call(ctx, http.MethodPost, r.namespacePath(id.levels())+path, request, &answer))
	_, refused := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return r.table(id, &answer, nil)
	case statusOf(err) == http.StatusConflict:
		return nil, Taken(id.String())
	case refused:
		return nil, fmt.Errorf("cannot create table %s: %w", id, err)
	}
	return nil, unknownOutcome(id.String(), err)
}

func (r *rest) ensureNamespace(ctx context.Context, levels []string) error {
	if len(levels) == 0 {
		return nil
	}
	// Whoever may not look at a namespace may still be allowed to create tables in it.
	if err := r.call(ctx, http.MethodGet, r.namespacePath(levels), nil, nil); statusOf(err) != http.StatusNotFound {
		return ctx.Err()
	}
	if err := r.ensureNamespace(ctx, levels[:len(levels)-1]); err != nil {
		return err
	}
	if err := r.call(ctx, http.MethodPost, "namespaces", restName{Namespace: levels}, nil); statusOf(err) != http.StatusConflict {
		return err
	}
	return nil
}

func (r *rest) commit(ctx context.Context, p *proposal) (*Table, error) {
	id := p.base.id
	request := map[string]any{"identifier": restName{id.levels(), id.table}, "requirements": p.requirements(), "updates": p.updates}
	var answer tableAnswer
	if err := r.call(ctx, http.MethodPost, r.tablePath(id), request, &answer); err != nil {
		return nil, classifyREST(err)
	}
	next, err := r.table(id, &answer, p.base)
	if err == nil && p.snapshot != nil && !p.landed(next) {
		return nil, errors.New("the catalog reported success, but its answer lacks the new snapshot")
	}
	return next, err
}

// classifyREST marks the answers that say that a request was not applied.
func classifyREST(err error) error {
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == statusAuthExpired:
		return &refusal{cause: err, certain: true}
	case status == http.StatusConflict || status == http.StatusTooManyRequests:
		return &refusal{cause: err, passing: true}
	case slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusNotImplemented}, status):
		return &refusal{cause: err}
	}
	return err
}

func (r *rest) drop(ctx context.Context, id identifier) error {
	err := r.call(ctx, http.MethodDelete, r.tablePath(id)+"?purgeRequested=false", nil, nil)
	if statusOf(err) == http.StatusNotFound {
		return id.missing(r.where)
	}
	return err
}

func (r *rest) list(ctx context.Context, namespace string) ([]string, error) {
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
	Identifiers []restName
	Next        string `json:"next-page-token"`
}

// pages returns all pages of a listing as one.
func (r *rest) pages(ctx context.Context, path, query string) (listing, error) {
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

func (r *rest) close() error {
	r.client.CloseIdleConnections()
	return nil
}
