package catalog

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
)

// glueStandIn answers the calls of Glue's JSON protocol that the catalog makes, one name to a page.
type glueStandIn struct {
	mu        sync.Mutex
	databases map[string]map[string]map[string]any
	// onUpdate, if set, handles the next UpdateTable, and returns its error code.
	onUpdate func(apply func() string) string
	// failing is a call that gets the error code failure.
	failing, failure string
}

func (g *glueStandIn) fail(call, code string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failing, g.failure = call, code
}

type glueRequest struct {
	CatalogID, DatabaseName, Name, VersionID, NextToken string
	DatabaseInput                                       struct{ Name string }
	TableInput                                          map[string]any
}

func startGlue(t *testing.T) (*glueStandIn, *Catalog) {
	g := &glueStandIn{databases: map[string]map[string]map[string]any{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request glueRequest
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, "012345678901", request.CatalogID)
		assert.Contains(t, r.Header.Get("Authorization"), "/eu-north-1/glue/")
		call := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
		var answer any
		apply := func() (code string) {
			answer, code = g.call(call, request)
			return code
		}
		g.mu.Lock()
		hook := g.onUpdate
		if call == "UpdateTable" && hook != nil {
			g.onUpdate = nil
		} else {
			hook = func(apply func() string) string { return apply() }
		}
		g.mu.Unlock()
		if code := hook(apply); code != "" {
			w.WriteHeader(http.StatusBadRequest)
			answer = map[string]string{"__type": code}
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	t.Cleanup(server.Close)
	return g, open(t, named("", "type=glue", "warehouse="+t.TempDir(), "glue.endpoint="+server.URL, "glue.id=012345678901",
		"glue.region=eu-north-1", "client.access-key-id=dummy", "client.secret-access-key=dummy"))
}

func gluePage[V any](key string, all map[string]V, token string, show func(string) any) any {
	names, page := slices.Sorted(maps.Keys(all)), map[string]any{}
	if i, _ := strconv.Atoi(token); i < len(names) {
		page[key], page["NextToken"] = []any{show(names[i])}, strconv.Itoa(i+1)
	}
	return page
}

func (g *glueStandIn) call(call string, r glueRequest) (answer any, code string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	tables := g.databases[r.DatabaseName]
	if name, ok := r.TableInput["Name"].(string); ok {
		r.Name = name
	}
	switch current := tables[r.Name]; {
	case call == g.failing:
		return nil, g.failure
	case call == "GetDatabases":
		return gluePage("DatabaseList", g.databases, r.NextToken, func(name string) any { return map[string]string{"Name": name} }), ""
	case call == "GetDatabase" && g.databases[r.Name] != nil:
		return map[string]any{"Database": map[string]string{"Name": r.Name}}, ""
	case call == "CreateDatabase":
		g.databases[r.DatabaseInput.Name] = map[string]map[string]any{}
	case tables == nil:
		return nil, "EntityNotFoundException"
	case call == "GetTables":
		return gluePage("TableList", tables, r.NextToken, func(name string) any { return tables[name] }), ""
	case call == "CreateTable" && current != nil:
		return nil, "AlreadyExistsException"
	case call == "CreateTable" || call == "UpdateTable" && current != nil && current["VersionId"] == r.VersionID:
		r.TableInput["VersionId"], tables[r.Name] = r.VersionID+"1", r.TableInput
	case current == nil:
		return nil, "EntityNotFoundException"
	case call == "UpdateTable":
		return nil, "ConcurrentModificationException"
	case call == "GetTable":
		return map[string]any{"Table": current}, ""
	case call == "DeleteTable":
		delete(tables, r.Name)
	}
	return struct{}{}, ""
}

func TestGlueCatalog(t *testing.T) {
	g, c := startGlue(t)
	behavesAsACatalog(t, c)

	g.mu.Lock()
	g.databases["logs"]["hive"] = map[string]any{"Name": "hive"}
	g.databases["logs"]["more"]["Parameters"].(map[string]any)["classification"] = "theirs"
	g.mu.Unlock()
	require.ErrorContains(t, c.Drop(t.Context(), "logs.hive"), "not an Iceberg table")
	names, err := c.List(t.Context(), "logs")
	require.NoError(t, err)
	assert.Equal(t, []string{"logs.more", "logs.most"}, names)
	_, err = c.Create(t.Context(), "a.b.c", definition())
	require.ErrorIs(t, err, errs.ErrInvalidInput)

	before, err := c.Load(t.Context(), "logs.more")
	require.NoError(t, err)
	after := commit(t, before, set("k", "v"))
	g.mu.Lock()
	defer g.mu.Unlock()
	assert.Equal(t, map[string]any{"table_type": "ICEBERG", "classification": "theirs", "metadata_location": after.MetadataFile, "previous_metadata_location": before.MetadataFile},
		g.databases["logs"]["more"]["Parameters"])
	assert.True(t, strings.HasSuffix(after.Metadata.Location(), "/logs.db/more"))
}

func TestGlueOutcomes(t *testing.T) {
	const timeout = "OperationTimeoutException"
	for i, c := range []struct {
		applied, rival bool
		code, want     string
		metadataFiles  int
	}{
		{false, true, "", "lost", 2},
		{true, false, timeout, "done", 2},
		{true, false, "ConcurrentModificationException", "done", 2},
		{false, false, timeout, "unknown", 2},
		{false, true, timeout, "lost", 2},
		{false, false, "ThrottlingException", "lost", 1},
		{false, false, "AccessDeniedException", "failed", 1},
	} {
		g, cat := startGlue(t)
		tbl := create(t, cat, "t")
		g.mu.Lock()
		g.onUpdate = func(apply func() string) string {
			if c.rival {
				commit(t, tbl, set("k", "theirs"))
			}
			if c.applied {
				apply()
			}
			if c.code == "" {
				return apply()
			}
			return c.code
		}
		g.mu.Unlock()
		_, err := tbl.Commit(t.Context(), addSnapshot(tbl, 1))
		assert.Equal(t, c.want, outcome(err), "case %d: %v", i, err)
		assert.Len(t, metadataFiles(t, tbl), c.metadataFiles, "case %d", i)
	}
}
