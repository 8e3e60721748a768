// Package resttest is a REST catalog on loopback for tests, with hooks for faults and vended credentials. It handles
// one request at a time, so a commit's requirements are checked and its updates applied in one step.
package resttest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	separator = "\x1f"
	pageSize  = 2
)

// Server keeps its tables in a temporary directory. It sets the prefix "lake", and lists two names to a page.
type Server struct {
	URL string

	dir        string
	mu         sync.Mutex
	namespaces map[string]map[string]*version
	intercept  Interceptor
	vend       func() map[string]any
	overrides  map[string]string
	nessie     bool
	// log has every version of every table, oldest first.
	log []*version
}

// Interceptor sees every request, and may pass it on to the catalog.
type Interceptor func(w http.ResponseWriter, r *http.Request, catalog http.Handler)

type version struct {
	file     string
	metadata *metadata.Table
}

// Start starts a server that stops with the test.
func Start(t *testing.T) *Server {
	s := &Server{dir: t.TempDir(), namespaces: map[string]map[string]*version{}, overrides: map[string]string{"prefix": "lake"}}
	mux := http.NewServeMux()
	const namespace = "/v1/lake/namespaces/{namespace}"
	for pattern, handle := range map[string]func(*http.Request) (int, any){
		"GET /v1/config": func(*http.Request) (int, any) {
			return http.StatusOK, map[string]any{"overrides": s.overrides}
		},
		"GET /api/v2/trees/{ref}/history":         s.history,
		"POST /v1/lake/tables/rename":             s.rename,
		"GET /v1/lake/namespaces":                 s.listNamespaces,
		"POST /v1/lake/namespaces":                s.createNamespace,
		"GET " + namespace:                        func(*http.Request) (int, any) { return http.StatusOK, struct{}{} },
		"GET " + namespace + "/tables":            s.listTables,
		"POST " + namespace + "/tables":           s.create,
		"POST " + namespace + "/register":         s.create,
		"GET " + namespace + "/tables/{table}":    func(r *http.Request) (int, any) { return s.answer(s.tables(r)[r.PathValue("table")]) },
		"POST " + namespace + "/tables/{table}":   s.commit,
		"DELETE " + namespace + "/tables/{table}": s.drop,
	} {
		mux.HandleFunc(pattern, s.handler(handle))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		intercept := s.intercept
		s.mu.Unlock()
		if intercept == nil {
			mux.ServeHTTP(w, r)
		} else {
			intercept(w, r, mux)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Intercept sets the interceptor, or with nil removes it.
func (s *Server) Intercept(i Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = i
}

// Vend adds what vend returns, such as "config" and "storage-credentials", to every answer about a table but a commit's.
func (s *Server) Vend(vend func() map[string]any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vend = vend
}

// OnCommit has fault handle the next commit. It can call apply to let the commit through without answering the client.
func (s *Server) OnCommit(fault func(w http.ResponseWriter, apply func())) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		if r.Method != http.MethodPost || !strings.Contains(r.URL.Path, "/tables/") {
			catalog.ServeHTTP(w, r)
			return
		}
		s.Intercept(nil)
		fault(w, func() { catalog.ServeHTTP(httptest.NewRecorder(), r) })
	})
}

// HangUp drops the connection of the request being handled.
func HangUp() { panic(http.ErrAbortHandler) }

func (s *Server) tables(r *http.Request) map[string]*version {
	return s.namespaces[r.PathValue("namespace")]
}

func (s *Server) handler(handle func(*http.Request) (int, any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		status, body := http.StatusNotFound, any("no such namespace or table")
		if name := r.PathValue("table"); r.PathValue("namespace") == "" || s.tables(r) != nil && (name == "" || s.tables(r)[name] != nil || r.Method == http.MethodPost) {
			status, body = handle(r)
		}
		if status >= http.StatusBadRequest {
			body = map[string]any{"error": map[string]any{"message": fmt.Sprint(body), "code": status}}
		}
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // The client notices.
	}
}

func page[T any](r *http.Request, key string, all []T) (int, any) {
	start, _ := strconv.Atoi(r.URL.Query().Get("pageToken"))
	answer := map[string]any{key: all[start:min(start+pageSize, len(all))]}
	if start+pageSize < len(all) {
		answer["next-page-token"] = strconv.Itoa(start + pageSize)
	}
	return http.StatusOK, answer
}

func parentOf(namespace string) string {
	return namespace[:max(strings.LastIndex(namespace, separator), 0)]
}

func (s *Server) listNamespaces(r *http.Request) (int, any) {
	var children [][]string
	for _, name := range slices.Sorted(maps.Keys(s.namespaces)) {
		if parentOf(name) == r.URL.Query().Get("parent") {
			children = append(children, strings.Split(name, separator))
		}
	}
	return page(r, "namespaces", children)
}

func (s *Server) createNamespace(r *http.Request) (int, any) {
	var request struct{ Namespace []string }
	err := json.NewDecoder(r.Body).Decode(&request)
	switch name := strings.Join(request.Namespace, separator); {
	case err != nil || parentOf(name) != "" && s.namespaces[parentOf(name)] == nil:
		return http.StatusBadRequest, "no such parent"
	case s.namespaces[name] != nil:
		return http.StatusConflict, "exists"
	default:
		s.namespaces[name] = map[string]*version{}
		return http.StatusOK, request
	}
}

func (s *Server) listTables(r *http.Request) (int, any) {
	var names []map[string]any
	for _, name := range slices.Sorted(maps.Keys(s.tables(r))) {
		names = append(names, map[string]any{"namespace": strings.Split(r.PathValue("namespace"), separator), "name": name})
	}
	return page(r, "identifiers", names)
}

func (s *Server) answer(v *version) (int, any) {
	answer := map[string]any{"metadata-location": v.file, "metadata": v.metadata}
	if s.vend != nil {
		maps.Copy(answer, s.vend())
	}
	return http.StatusOK, answer
}

// create creates or registers a table.
func (s *Server) create(r *http.Request) (int, any) {
	var request struct {
		Name       string
		Location   string
		File       string `json:"metadata-location"`
		Schema     *iceberg.Schema
		Spec       iceberg.PartitionSpec `json:"partition-spec"`
		Order      schema.SortOrder      `json:"write-order"`
		Properties iceberg.Properties
		Stage      bool `json:"stage-create"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return http.StatusBadRequest, err
	}
	if s.tables(r)[request.Name] != nil {
		return http.StatusConflict, "exists"
	}
	if request.File == "" {
		m, err := metadata.New(request.Schema, request.Spec, request.Order, cmp.Or(request.Location, filepath.Join(s.dir, uuid.NewString())), request.Properties)
		if request.Stage && err == nil {
			return s.answer(&version{metadata: m})
		}
		return s.save(r, request.Name, m, err)
	}
	text, _ := os.ReadFile(strings.TrimPrefix(request.File, "file://")) // Parsing reports it.
	m, err := metadata.Parse(text)
	if err != nil {
		return http.StatusBadRequest, err
	}
	s.tables(r)[request.Name] = &version{request.File, m}
	return s.answer(s.tables(r)[request.Name])
}

func (s *Server) save(r *http.Request, name string, m *metadata.Table, err error) (int, any) {
	if err == nil && s.nessie {
		m, err = s.asInNessie(m)
	}
	if err != nil {
		return http.StatusBadRequest, err
	}
	dir := m.Location()
	if store.CloudOf(dir) != "" {
		dir = s.dir
	}
	v := &version{filepath.Join(dir, "metadata", uuid.NewString()+".metadata.json"), m}
	text, err := json.Marshal(m)
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(v.file), 0o777), os.WriteFile(v.file, text, 0o666)); err != nil {
		return http.StatusInternalServerError, err
	}
	s.tables(r)[name], s.log = v, append(s.log, v)
	if committed := r.PathValue("table") != ""; committed {
		return http.StatusOK, map[string]any{"metadata-location": v.file, "metadata": v.metadata}
	}
	return s.answer(v)
}

func (s *Server) commit(r *http.Request) (int, any) {
	var request struct {
		Identifier   struct{ Name string }
		Requirements []requirement
		Updates      []json.RawMessage
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return http.StatusBadRequest, err
	}
	current := s.tables(r)[r.PathValue("table")]
	switch {
	case request.Identifier.Name != r.PathValue("table"):
		return http.StatusBadRequest, "the identifier is not that of the table"
	case current != nil:
		if err := check(current.metadata, request.Requirements); err != nil {
			return http.StatusConflict, err
		}
	case len(request.Requirements) == 1 && request.Requirements[0].Type == "assert-create":
		current = &version{metadata: new(metadata.Table)} // As in Java, nothing is remembered of the staging.
	default:
		return http.StatusNotFound, "no such table"
	}
	updates, err := parseUpdates(request.Updates)
	if err != nil {
		return http.StatusBadRequest, err
	}
	m, err := current.metadata.Apply(updates, current.file)
	return s.save(r, r.PathValue("table"), m, err)
}

func (s *Server) drop(r *http.Request) (int, any) {
	delete(s.tables(r), r.PathValue("table"))
	return http.StatusNoContent, nil
}

func (s *Server) rename(r *http.Request) (int, any) {
	var request struct {
		Source, Destination struct {
			Namespace []string
			Name      string
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return http.StatusBadRequest, err
	}
	from, to := s.namespaces[strings.Join(request.Source.Namespace, separator)], s.namespaces[strings.Join(request.Destination.Namespace, separator)]
	switch {
	case from[request.Source.Name] == nil || to == nil:
		return http.StatusNotFound, "no such namespace or table"
	case to[request.Destination.Name] != nil:
		return http.StatusConflict, "exists"
	}
	to[request.Destination.Name] = from[request.Source.Name]
	delete(from, request.Source.Name)
	return http.StatusNoContent, nil
}
