package main

import (
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

// service is the log and the server of a command that runs for good.
type service struct {
	*app
	listen, logFormat string

	log *slog.Logger
	// board is nil without --listen.
	board *board
}

// addFlags adds those of the log and the server. logsWith is the flag that turns the log on.
func (s *service) addFlags(f *pflag.FlagSet, logsWith string) {
	f.Var(parsedFlag{"ADDR", func(text string) (err error) {
		s.listen, err = listenAddress(text)
		return err
	}}, "listen", "serve /metrics, /healthz and a health page; on loopback unless ADDR names a host")
	f.Var(choiceFlag("FORMAT", &s.logFormat, "text", "json"), "log-format", "log to stderr as text or json (default text with "+logsWith+", else no log)")
}

// open starts the log and, with --listen, the server. If logs is set, there is a log even without --log-format.
func (s *service) open(logs, dryRun bool) (stop func(), _ error) {
	switch {
	case s.logFormat == "json":
		s.log = slog.New(slog.NewJSONHandler(s.stderr, nil))
	case s.logFormat == "text" || logs:
		s.log = slog.New(slog.NewTextHandler(s.stderr, nil))
	default:
		s.log = slog.New(slog.DiscardHandler)
	}
	if logs || s.logFormat != "" {
		s.console.logTo(s.log)
	}
	if s.listen == "" {
		return func() {}, nil
	}
	s.board = newBoard(dryRun)
	return s.board.serve(s.listen, s.log)
}

// noteVisit puts what became of a table on the board and in the log.
func (s *service) noteVisit(rep *nilas.MaintainReport) {
	if rep.Health != nil {
		s.nameCatalog(rep.Health)
	}
	if s.board != nil {
		s.board.record(rep)
	}
	attrs := []any{"table", rep.Table, "steps", strings.Join(rep.Steps, ","), "dry_run", rep.DryRun,
		"files_removed", rep.FilesRemoved, "files_added", rep.FilesAdded, "bytes_rewritten", rep.BytesRewritten,
		"manifests_merged", rep.ManifestsMerged, "snapshots_expired", rep.SnapshotsExpired, "files_deleted", rep.FilesDeleted,
		"seconds", rep.Seconds}
	switch rep.Status {
	case "failed":
		s.log.Error("table failed", append(attrs, "error", rep.Err)...)
	case "deferred":
		s.log.Warn("table deferred", attrs...)
	case "skipped":
		if h := rep.Health; h != nil && h.UnfinishedBackfills+len(h.AwaitedBranches) > 0 {
			s.log.Warn("table skipped", "table", rep.Table, "reason", rep.NothingToDo)
		}
	case "maintained":
		if rep.Waiting != "" {
			attrs = append(attrs, "waiting", rep.Waiting)
		}
		s.log.Info("table maintained", attrs...)
	}
}
