package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/display"
)

// replicator is one run of the replicate command.
type replicator struct {
	service
	opts nilas.ReplicateOptions
	// shared has the values of the flags that upsert has too.
	shared nilas.IngestOptions
	// tables prints the commits of each table.
	tables map[string]*loader
}

func newReplicate(a *app) *cobra.Command {
	r := &replicator{service: service{app: a}, tables: map[string]*loader{}}
	cmd := &cobra.Command{
		Use:   "replicate NAMESPACE SOURCE...",
		Short: "Keep a table for each table of a database, from Debezium's events",
		Long: `Apply Debezium's change events of many tables. SOURCE is kafka://HOST:PORT/TOPIC, in which * matches several
topics, or else files or - for stdin, with a message a line as kcat -J prints it.

Each source table becomes a table in NAMESPACE when its first event comes. That has the event's key and follows its
schema. A source table without a key becomes a log with a row for each change. Each table stores its offsets with
its rows, so the command can be killed and started again. It commits every minute, and maintains the tables.`,
		Example: `  nilas replicate shop 'kafka://kafka:9092/shop.public.*'
  nilas replicate shop 'kafka://kafka:9092/shop.*' --table-name '{schema}_{table}' --commit-every 10s --listen :9090
  nilas replicate shop events.jsonl --dry-run`,
		Args:    positional,
		PreRunE: func(_ *cobra.Command, args []string) error { return r.check(args[1:]) },
		RunE:    a.onCatalog(r.run),
	}
	f := cmd.Flags()
	f.Var(textFlag("TEMPLATE", &r.opts.TableName), "table-name", "spell each table's name with {table}, {schema}, {db} and {connector} (default {table})")
	f.BoolVar(&r.opts.NoMaintain, "no-maintain", false, "leave compaction and expiry to another process")
	f.Var(textFlag("COLUMNS", &r.opts.Schema), "schema", "columns for every table that are filled from the event: '__source_lsn long'")
	r.addFlags(f, "--listen")
	// Of the flags of upsert, these make sense for all tables at once.
	taken := []string{
		"rejects", "max-rejects", "dry-run", "format-version", "set", "rename", "ignore", "truncate-nanos", "debezium-encoding", "input-format",
		"commit-every", "commit-rows", "start", "until-end", "offset-column", "offset-by", "new-stream", "unsafe-trust-offsets",
	}
	var upsert cobra.Command
	a.addEventFlags(&upsert, &r.shared)
	upsert.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(taken, flag.Name) {
			flag.Annotations = nil
			f.AddFlag(flag)
		}
	})
	f.Lookup("input-format").Hidden = true // There is only one.
	f.Lookup("commit-every").Usage = "commit this long after an event arrives (default 1m)"
	f.Lookup("commit-rows").Usage = "commit after this many events of all tables, if that is sooner"
	f.Lookup("offset-column").Usage = "the field that numbers the events of a file or a pipe (default offset, by topic and partition)"
	return cmd
}

func (r *replicator) check(sources []string) error {
	// Events have offsets without --offset-column, so the two flags that would otherwise need it are left out of the
	// check.
	o := r.shared
	o.NewStream, o.UnsafeTrustOffsets = false, false
	return checkSourceFlags(&o, sources)
}

// run replicates until the input ends. A signal ends the input and not the work, so the events that have arrived are
// committed.
func (r *replicator) run(ctx context.Context, cat *nilas.Catalog, args []string) error {
	o, s := r.opts, &r.shared
	stop, err := r.open(r.listen != "", s.DryRun)
	if err != nil {
		return err
	}
	defer stop()
	o.FormatVersion, o.Properties, o.Input, o.Kafka, o.DryRun = s.Definition.FormatVersion, s.Definition.Properties, s.Input, s.Kafka, s.DryRun
	o.OffsetColumn, o.OffsetBy, o.NewStream, o.UnsafeTrustOffsets = s.OffsetColumn, s.OffsetBy, s.NewStream, s.UnsafeTrustOffsets
	o.Rejects, o.MaxRejects, o.Input.Stdin, o.Maintained = s.Rejects, s.MaxRejects, r.stdin.(*interruptible).r, r.maintained
	if s.Stream != nil {
		o.Stream = *s.Stream
	}
	o.Stream.Stop, o.Stream.Committed = ctx.Done(), func(commit nilas.StreamCommit) { r.table(commit.Table).committed(commit) }
	if r.board != nil {
		o.Watch = r.board.watch
	}
	rep, err := cat.Replicate(context.WithoutCancel(ctx), args[0], args[1:], o)
	if rep.MessagesRejected > 0 {
		r.console.warn(fmt.Sprintf("set aside %s of no table in %s", count(rep.MessagesRejected, "bad message"), o.Rejects))
	}
	if err != nil {
		return err
	}
	for _, total := range rep.Tables {
		r.table(total.Table).sumUp(total)
	}
	if len(rep.Tables) == 0 {
		nothing := nilas.Report{Table: args[0], DryRun: o.DryRun, NothingToDo: "the input has no change of a table"}
		_ = r.changed(&nothing, &nothing, "") // It cannot fail.
	}
	if ctx.Err() != nil {
		return errStopped
	}
	return nil
}

func (r *replicator) table(name string) *loader {
	if r.tables[name] == nil {
		r.tables[name] = &loader{app: r.app, opts: &r.shared, upsert: true}
	}
	return r.tables[name]
}

// maintained prints no object with --json, so that those of the commits add up to the input.
func (r *replicator) maintained(rep nilas.MaintainReport) {
	if r.noteVisit(&rep); r.board != nil {
		r.board.finishPass(time.Now().Add(-time.Duration(rep.Seconds*float64(time.Second))), time.Time{}, nil)
	}
	line := rep.Table + ": " + maintainSummary(&rep)
	switch {
	case r.listen != "" || r.logFormat != "": // The log has it.
	case rep.Err != nil:
		r.console.warn("the maintenance of " + line)
	case len(rep.Steps) > 0 && !r.json:
		_ = r.printf("%s.\n", display.Harmless(line)) // The work goes on whether or not anyone reads this.
	}
}
