package catalog

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/catalog/resttest"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// placeByName makes the stand-in put tables in a directory of their name, as Java's server does.
func placeByName(t *testing.T, server *resttest.Server, stages bool) {
	dir := t.TempDir()
	server.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		body := peek(r)
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/tables") {
			if !stages && bytes.Contains(body, []byte(`"stage-create":true`)) {
				badRequest(w, "Stage create is currently not supported")
				return
			}
			if bytes.Contains(body, []byte(`"name":"events"`)) && !bytes.Contains(body, []byte(`"location":`)) {
				r.Body = io.NopCloser(strings.NewReader(`{"location":"` + dir + `/events",` + string(body[1:])))
			}
		}
		catalog.ServeHTTP(w, r)
	})
}

func TestRenamingInEveryCatalog(t *testing.T) {
	rest := func(stages bool) func(*testing.T) *Catalog {
		return func(t *testing.T) *Catalog {
			server := resttest.Start(t)
			placeByName(t, server, stages)
			return open(t, named(server.URL))
		}
	}
	for name, start := range map[string]func(*testing.T) *Catalog{
		"embedded":               func(t *testing.T) *Catalog { return open(t, Config{Warehouse: t.TempDir()}) },
		"REST":                   rest(true),
		"REST that cannot stage": rest(false),
		"Glue": func(t *testing.T) *Catalog {
			_, c := startGlue(t)
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, ctx := start(t), t.Context()
			running := commit(t, create(t, c, "logs.events"), set("k", "v"))
			create(t, c, "logs.taken")
			require.ErrorIs(t, c.Rename(ctx, "logs.events", "logs.taken", false), errs.ErrExists)
			require.ErrorIs(t, c.Rename(ctx, "logs.events", "logs.events", false), errs.ErrExists)
			require.ErrorIs(t, c.Rename(ctx, "logs.absent", "logs.other", false), errs.ErrNotFound)
			require.ErrorIs(t, c.Rename(ctx, "logs.events", "a/b", false), errs.ErrInvalidInput)
			require.NoError(t, c.Rename(ctx, "logs.events", "old.events", true))
			assert.NoFileExists(t, strings.TrimPrefix(running.Marker(), "file://"))

			require.NoError(t, c.Rename(ctx, "logs.events", "old.first", false))
			names, err := c.List(ctx, "")
			require.NoError(t, err)
			assert.Equal(t, []string{"logs.taken", "old.first"}, names)
			_, err = running.Refresh(ctx)
			require.ErrorContains(t, err, "dropped or renamed")

			second := create(t, c, "logs.events")
			assert.Equal(t, running.Metadata.Location()+".2", second.Metadata.Location())
			_, err = running.Commit(ctx, set("k", "lost"))
			require.Error(t, err)
			require.NotErrorIs(t, err, errs.ErrCommitUnknown)
			require.NoError(t, c.Rename(ctx, "logs.events", "old.second", false))
			assert.Equal(t, running.Metadata.Location()+".3", create(t, c, "logs.events").Metadata.Location())

			renamed, err := c.Load(ctx, "old.first")
			require.NoError(t, err)
			assert.Equal(t, running.MetadataFile, renamed.MetadataFile)
			assert.Len(t, metadataFiles(t, commit(t, renamed, set("k", "w"))), 3, "no other table has left a file in its directory")
		})
	}
}

func TestANewTableAvoidsOneThatAnotherEngineRenamed(t *testing.T) {
	c := open(t, Config{Warehouse: t.TempDir()})
	first := create(t, c, "db.t")
	require.NoError(t, c.backend.Rename(t.Context(), first.id, driver.Name{Namespace: "db", Table: "u"}))
	assert.Equal(t, first.Metadata.Location()+".2", create(t, c, "db.t").Metadata.Location())
}

func TestCreatingATableWithoutTheRightToLookForTheMarker(t *testing.T) {
	for warehouse, server := range map[string]*storetest.Server{"s3://one/lake": storetest.StartS3(t), "gs://one/lake": storetest.StartGCS(t)} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, markerName) {
				w.WriteHeader(http.StatusForbidden)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		settings := maps.Clone(server.Props)
		settings["warehouse"] = warehouse
		assert.Equal(t, warehouse+"/db/t", create(t, open(t, Config{Warehouse: t.TempDir(), Settings: settings}), "db.t").Metadata.Location())
	}
}

func TestARenameWhoseAnswerIsLostSucceeds(t *testing.T) {
	server := resttest.Start(t)
	c := open(t, named(server.URL))
	create(t, c, "db.t")
	server.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/rename") {
			catalog.ServeHTTP(httptest.NewRecorder(), r)
			resttest.HangUp()
		}
		catalog.ServeHTTP(w, r)
	})
	require.NoError(t, c.Rename(t.Context(), "db.t", "db.u", false))
}

func TestARenameInGlueLosesNoCommit(t *testing.T) {
	g, c := startGlue(t)
	tbl := create(t, c, "db.t")
	g.onUpdate = func(apply func() string) string {
		tbl = commit(t, tbl, set("k", "just in time"))
		return apply()
	}
	require.NoError(t, c.Rename(t.Context(), "db.t", "db.u", false))
	renamed, err := c.Load(t.Context(), "db.u")
	require.NoError(t, err)
	assert.Equal(t, tbl.MetadataFile, renamed.MetadataFile)
}

func TestARenameInGlueThatStoppedIsFinished(t *testing.T) {
	for _, call := range []string{"CreateTable", "DeleteTable"} {
		g, c := startGlue(t)
		tbl := create(t, c, "db.t")
		g.fail(call, "InternalServiceException")
		require.ErrorIs(t, c.Rename(t.Context(), "db.t", "db.u", false), errs.ErrPartlyDone)
		g.fail("", "")
		_, err := tbl.Commit(t.Context(), set("k", "too late"))
		require.ErrorContains(t, err, "'nilas rename db.t db.u'")
		require.ErrorContains(t, c.Rename(t.Context(), "db.t", "db.v", false), "'nilas rename db.t db.u'")

		require.NoError(t, c.Rename(t.Context(), "db.t", "db.u", false))
		names, err := c.List(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, []string{"db.u"}, names)
	}
}

func TestARenameThatGlueRefusesLeavesTheTableOpen(t *testing.T) {
	g, c := startGlue(t)
	tbl := create(t, c, "db.t")
	g.fail("CreateTable", "AccessDeniedException")
	require.ErrorContains(t, c.Rename(t.Context(), "db.t", "db.u", false), "AccessDenied")
	commit(t, tbl, set("k", "v"))
}
