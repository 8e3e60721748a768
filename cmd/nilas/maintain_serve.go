package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nilas-io/nilas/internal/htmlpage"
)

//go:embed maintain_page.html
var boardPage string

// listenAddress reads HOST:PORT, :PORT or PORT. Without a host it is on loopback, where Go would take every interface.
func listenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", errors.New("want an address such as :9090, or 0.0.0.0:9090 for every interface")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// serve answers requests until stop is called.
func (b *board) serve(address string, log *slog.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	handler := b.handler()
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && bound.IP.IsLoopback() {
		host, _, _ := net.SplitHostPort(address)
		handler = onlyLocalNames(host, handler)
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("listening", "url", "http://"+listener.Addr().String())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the server stopped; the work goes on", "error", err)
		}
	})
	return func() {
		_ = server.Close() // no request changes anything
		serving.Wait()
	}, nil
}

// onlyLocalNames keeps a web site from reading a server on loopback by pointing its own name there.
func onlyLocalNames(given string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		if host != "" && net.ParseIP(host) == nil && !strings.EqualFold(host, "localhost") && !strings.EqualFold(host, given) {
			http.Error(w, "this server is on loopback: ask for it as localhost or by its address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// handler answers from memory: no request reaches the catalog or storage.
func (b *board) handler() http.Handler {
	mux, index := http.NewServeMux(), htmlpage.New(boardPage)
	asPage := func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", htmlpage.Policy+"; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(b.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if trouble := b.trouble(); trouble != "" {
			http.Error(w, trouble, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		tables, latest := b.view()
		tally := map[string]int{}
		for _, e := range tables {
			tally[e.Status]++
		}
		asPage(w)
		_ = index.Execute(w, map[string]any{"Tables": tables, "Pass": latest, "Statuses": statuses, "Tally": tally, "DryRun": b.dryRun}) // the client left
	})
	mux.HandleFunc("GET /table", func(w http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		health := b.tables[r.URL.Query().Get("name")].Health
		b.mu.Unlock()
		if health == nil {
			http.Error(w, "no table of that name has been inspected", http.StatusNotFound)
			return
		}
		asPage(w)
		_ = health.WriteHTML(w) // the client left
	})
	return mux
}
