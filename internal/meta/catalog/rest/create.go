package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// tableRootKey says where new tables go if neither the catalog nor their namespace does.
const tableRootKey = "rest.table-root"

// Stage has the catalog choose a new table's location and credentials. If the catalog cannot stage tables, Stage creates
// the table at once.
func (r *Catalog) Stage(ctx context.Context, id driver.Name, m *metadata.Table) (*driver.Version, error) {
	if err := r.prepare(ctx, id, createEndpoint, "create tables"); err != nil {
		return nil, err
	}
	request := map[string]any{
		"name": id.Table, "schema": m.CurrentSchema(), "partition-spec": m.PartitionSpec(), "write-order": m.SortOrder(), "stage-create": true,
		"properties": merged(m.Properties(), map[string]string{metadata.VersionKey: strconv.Itoa(m.Version())}),
	}
	if m.Location() != "" {
		request["location"] = m.Location()
	}
	var answer tableAnswer
	err := r.create(ctx, id, request, &answer)
	switch refused, _ := errors.AsType[*driver.Refusal](err); {
	case statusOf(err) == http.StatusConflict:
		return nil, driver.Taken(id.String())
	case refused != nil && !refused.Certain && !refused.Passing:
		request["stage-create"] = false
		return r.add(ctx, id, func(ctx context.Context, answer *tableAnswer) error { return r.create(ctx, id, request, answer) })
	case err != nil:
		return nil, fmt.Errorf("cannot create table %s: %w", id, err)
	}
	// A catalog may name a file for a staged table, or ignore the flag and create it. The next Load finds out.
	answer.MetadataFile = ""
	scoped := *r
	scoped.staged = new(atomic.Pointer[driver.Version])
	t, err := scoped.newTable(id, &answer, nil)
	scoped.staged.Store(t)
	return t, err
}

// create posts the request for a new table. Most catalogs choose the location themselves, and some refuse one that the
// client chooses. So create adds a location only if the catalog asks for one, as Glue does.
func (r *Catalog) create(ctx context.Context, id driver.Name, request map[string]any, answer *tableAnswer) error {
	namespace := r.namespacePath(levelsOf(id))
	err := classify(r.call(ctx, http.MethodPost, namespace+"/tables", request, answer))
	if statusOf(err) != http.StatusBadRequest || request["location"] != nil || !missesLocation(err.Error()) {
		return err
	}
	var described struct{ Properties map[string]string }
	_ = r.call(ctx, http.MethodGet, namespace, nil, &described) // If this fails, tableRootKey decides.
	location := driver.GlueLocation(id, cmp.Or(described.Properties["location"], described.Properties["locationUri"]), r.settings[tableRootKey])
	if location == "" {
		advice := errs.Invalid("%w; give the namespace a location, or say where new tables go with {Options.Config} %s=s3://bucket/prefix", err, tableRootKey)
		return &driver.Refusal{Cause: advice, Certain: true}
	}
	request["location"] = store.PlainPath(location) // Glue refuses s3a://.
	return r.create(ctx, id, request, answer)
}

// missesLocation recognizes the two ways in which Glue asks for a location.
func missesLocation(message string) bool {
	return strings.Contains(message, "missing string: location") || strings.Contains(message, "Location information cannot be null")
}

func (r *Catalog) Register(ctx context.Context, id driver.Name, file string) (*driver.Version, error) {
	if err := r.prepare(ctx, id, registerEndpoint, "register tables"); err != nil {
		return nil, err
	}
	return r.add(ctx, id, func(ctx context.Context, answer *tableAnswer) error {
		delegated := !r.cannotVend.Load()
		request := map[string]string{"name": id.Table, "metadata-location": file}
		err := classify(r.call(ctx, http.MethodPost, r.namespacePath(levelsOf(id))+"/register", request, answer))
		// Polaris refuses to vend only after it has registered the table, so the repeated request finds the name taken.
		if statusOf(err) == http.StatusConflict && delegated && r.cannotVend.Load() &&
			r.call(ctx, http.MethodGet, r.tablePath(id), nil, answer) == nil && store.PlainPath(answer.MetadataFile) == store.PlainPath(file) {
			return nil
		}
		return err
	})
}

// prepare checks that the catalog can add a table in some way, and creates its namespace.
func (r *Catalog) prepare(ctx context.Context, id driver.Name, endpoint, what string) error {
	if err := r.serves(endpoint, what); err != nil {
		return err
	}
	if err := r.ensureNamespace(ctx, levelsOf(id)); err != nil {
		return fmt.Errorf("cannot create the namespace %s: %w", id.Namespace, err)
	}
	return nil
}

// add calls post, which creates or registers a table, and turns the answer into a version or an error. Cancelling ctx
// does not stop the request.
func (r *Catalog) add(ctx context.Context, id driver.Name, post func(context.Context, *tableAnswer) error) (*driver.Version, error) {
	ctx, cancel := driver.Detach(ctx)
	defer cancel()
	var answer tableAnswer
	err := post(ctx, &answer)
	_, refused := errors.AsType[*driver.Refusal](err)
	switch {
	case err == nil:
		return r.table(ctx, id, &answer, nil)
	case statusOf(err) == http.StatusConflict:
		return nil, driver.Taken(id.String())
	case refused:
		return nil, fmt.Errorf("cannot create table %s: %w", id, err)
	}
	return nil, driver.UnknownOutcome(id.String(), err)
}

func (r *Catalog) ensureNamespace(ctx context.Context, levels []string) error {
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
	if err := r.call(ctx, http.MethodPost, "namespaces", tableName{Namespace: levels}, nil); statusOf(err) != http.StatusConflict {
		return err
	}
	return nil
}
