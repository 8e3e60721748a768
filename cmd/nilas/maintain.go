package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/secret"
)

// statuses are what can become of a table in a pass, the gravest first.
var statuses = []string{"failed", "deferred", "maintained", "skipped", "healthy"}

// maintainer is one run of the maintain command.
type maintainer struct {
	service
	opts  nilas.MaintainOptions
	every time.Duration
}

func newMaintain(a *app) *cobra.Command {
	m := &maintainer{service: service{app: a}}
	cmd := &cobra.Command{
		Use:   "maintain [TABLE...]",
		Short: "Compact, merge manifests and expire snapshots where needed, once or for good",
		Long: `Look at each table's metadata and do what it needs, the worst table first. One table's failure does not
stop the rest. Compaction is size-tiered, so that rows are not rewritten again and again.`,
		Example: `  nilas maintain logs.events --dry-run
  nilas maintain --namespace logs --max-duration 30m
  nilas maintain --all-tables --every 5m --listen :9090`,
		Args: m.check,
		RunE: a.onCatalog(m.run),
	}
	f := cmd.Flags()
	f.Var(textFlag("NS", &m.opts.Namespace), "namespace", "take the tables in and below a namespace")
	f.BoolVar(&m.opts.AllTables, "all-tables", false, "take every table of the catalog")
	f.Var(parsedFlag{"I/N", m.parseShard}, "shard", "take only part I of N of the tables")
	f.Var(parsedFlag{"STEP", m.parseSkip}, "skip", "leave out compact, rewrite-manifests, expire or orphans; repeatable")
	f.BoolVar(&m.opts.DeleteOrphans, "delete-orphans", false, "also delete unreferenced files that are three days old")
	f.Var(periodFlag(&m.opts.MaxDuration), "max-duration", "start nothing more in a pass after this time")
	f.Var(periodFlag(&m.every), "every", "keep running, and start a pass this often")
	m.addFlags(f, "--every")
	addDryRunFlag(cmd, &m.opts.DryRun)
	return cmd
}

func (m *maintainer) parseShard(text string) error {
	i, n, _ := strings.Cut(text, "/")
	shard, err := strconv.Atoi(i)
	shards, err2 := strconv.Atoi(n)
	if err != nil || err2 != nil || shards < 1 || shard < 0 || shard > shards {
		return errors.New("want I/N, such as 1/4 for the first of four")
	}
	m.opts.Shard, m.opts.Shards = shard, shards
	return nil
}

func (m *maintainer) parseSkip(text string) error {
	for step := range strings.SplitSeq(text, ",") {
		if step = strings.TrimSpace(step); !slices.Contains([]string{"compact", "rewrite-manifests", "expire", "orphans"}, step) {
			return errors.New("want compact, rewrite-manifests, expire or orphans")
		}
		m.opts.Skip = append(m.opts.Skip, step)
	}
	return nil
}

func (m *maintainer) check(_ *cobra.Command, args []string) error {
	ways := 0
	for _, way := range []bool{len(args) > 0, m.opts.Namespace != "", m.opts.AllTables} {
		if way {
			ways++
		}
	}
	switch {
	case ways != 1:
		return errors.New("give exactly one of TABLE..., --namespace and --all-tables")
	case m.listen != "" && m.every == 0:
		return errors.New("--listen needs --every: a single pass ends before anyone could look")
	}
	return nil
}

func (m *maintainer) run(ctx context.Context, cat *nilas.Catalog, tables []string) error {
	stop, err := m.open(m.every > 0, m.opts.DryRun)
	if err != nil {
		return err
	}
	defer stop()
	if m.opts.Tables = tables; m.every == 0 {
		_, err := m.pass(ctx, cat)
		return err
	}
	ticker := time.NewTicker(m.every)
	defer ticker.Stop()
	for first := true; ctx.Err() == nil; first = false {
		// A first pass that reaches no table was most likely started wrongly, and ends the command. A later one is
		// taken for an outage, and the passes go on.
		switch reached, err := m.pass(ctx, cat); {
		case ctx.Err() != nil && errors.Is(err, nilas.ErrCommitUnknown):
			return err
		case ctx.Err() == nil && first && reached == 0 && err != nil:
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	m.log.Info("stopped")
	return nil
}

// pass runs and reports one pass, and counts the tables that it could read.
func (m *maintainer) pass(ctx context.Context, cat *nilas.Catalog) (reached int, err error) {
	start, visited, tally, opts := time.Now(), 0, map[string]int{}, m.opts
	opts.Done = func(rep nilas.MaintainReport) {
		if visited++; rep.Health != nil || rep.Err == nil {
			reached++
		}
		tally[rep.Status]++
		m.report(&rep)
	}
	err = cat.Maintain(ctx, opts)
	if ctx.Err() != nil {
		return reached, err
	}
	var outage error
	if reached == 0 {
		outage = secret.Error(err)
	}
	if m.board != nil {
		m.board.finishPass(start, start, outage)
	}
	if outage != nil {
		m.log.Error("pass failed", "error", outage)
		return 0, err
	}
	attrs, parts := []any{"tables", visited}, []string{}
	for _, status := range statuses {
		if attrs = append(attrs, status, tally[status]); tally[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", tally[status], status))
		}
	}
	m.log.Info("pass finished", append(attrs, "seconds", time.Since(start).Round(time.Millisecond).Seconds())...)
	if visited == 0 {
		m.console.warn("no table falls into this shard")
	} else if visited > 1 {
		m.say("%s in %s: %s.", count(visited, "table"), seconds(time.Since(start).Seconds()), strings.Join(parts, ", "))
	}
	if m.opts.DryRun {
		m.say("This was a dry run: nothing was changed.")
	}
	return reached, err
}

// say prints a line of a single pass's summary. The work stands, and goes on, whether or not anyone reads it.
func (m *maintainer) say(format string, args ...any) {
	if m.every == 0 && !m.json {
		_ = m.printf("%s\n", display.Harmless(fmt.Sprintf(format, args...)))
	}
}

func (m *maintainer) report(rep *nilas.MaintainReport) {
	m.noteVisit(rep)
	var extra maintainKeys
	if rep.Err != nil {
		extra.Error = rep.Err.Error()
	}
	if m.json {
		_ = m.printJSON(rep, extra, peak()) // as in say
	} else if rep.Status != "healthy" || len(m.opts.Tables) > 0 {
		m.say("%s: %s.", rep.Table, maintainSummary(rep))
	}
}

func maintainSummary(rep *nilas.MaintainReport) string {
	var parts []string
	add := func(done, dryRun, what string) { parts = append(parts, did(&rep.Report, done, dryRun)+" "+what) }
	if rewritten := rep.FilesRemoved - rep.DeleteFilesCompacted; rewritten > 0 {
		add("compacted", "would compact", fmt.Sprintf("%s (%s) into %s%d",
			count(rewritten, "file"), size(rep.BytesRewritten), did(&rep.Report, "", "about "), rep.FilesAdded-rep.DeleteFilesAdded))
	}
	if retired := count(rep.DeleteFilesCompacted, "delete file"); rep.DeleteFilesAdded > 0 {
		add("compacted", "would compact", fmt.Sprintf("%s into %s%d", retired, did(&rep.Report, "", "about "), rep.DeleteFilesAdded))
	} else if rep.DeleteFilesCompacted > 0 {
		add("dropped", "would drop", retired)
	}
	if rep.ManifestsMerged > 0 {
		add("merged", "would merge", count(rep.ManifestsMerged, "manifest"))
	}
	if slices.Contains(rep.Steps, "expire") {
		add("expired", "would expire", count(rep.SnapshotsExpired, "snapshot"))
	}
	if rep.FilesDeleted > 0 {
		add("deleted", "would delete", count(rep.FilesDeleted, "unused file"))
	}
	switch {
	case rep.Err != nil:
		parts = append(parts, "failed: "+rep.Err.Error())
	case rep.Status == "healthy" && slices.ContainsFunc(rep.Health.Findings, func(f nilas.Finding) bool { return f.Topic == "history" }):
		return "nothing to do, but its history slows commits"
	case rep.Status == "healthy" && rep.Health.SmallFiles > int64(rep.Health.Partitions):
		return "healthy; merging its " + count(rep.Health.SmallFiles, "small file") + " is not worth it yet"
	case rep.Status == "healthy":
		return "healthy, nothing to do"
	case rep.NothingToDo != "":
		return rep.Status + ", because " + rep.NothingToDo
	case rep.Status == "deferred":
		parts = append(parts, "the rest is deferred")
	case rep.Waiting != "":
		parts = append(parts, "but "+rep.Waiting)
	}
	return strings.Join(parts, ", ")
}
