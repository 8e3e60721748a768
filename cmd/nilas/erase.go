package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newErase(a *app) *cobra.Command {
	var opts nilas.EraseOptions
	cmd := &cobra.Command{
		Use:   "erase TABLE",
		Short: "Remove rows from a table, its history and its storage, for good",
		Long: `Remove rows from a table, its history and its storage, for good: from data, delete and statistics files,
bounds, partition values, old snapshots, old metadata and orphans.

The snapshots that hold the rows expire, with all before them; --dry-run lists them. A tag or branch that holds
the rows is refused. Other writers can go on, and after a crash the same command finishes the job. It ends by
checking storage, and prints a receipt that has none of the erased values.`,
		Example: `  nilas erase crm.contacts --where "email = 'zoe@example.org'" --dry-run
  nilas erase crm.contacts --from requests.csv --on tenant,user_id`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 { // They may be the values, which no error repeats.
				return errors.New("too many arguments: nilas erase TABLE (quote a filter that holds spaces)")
			}
			return positional(cmd, args)
		},
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return cmp.Or(together(cmd, "from", "on"), exactlyOne(cmd, "where", "from"))
		},
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			rep, err := t.Erase(ctx, opts)
			if errors.Is(err, nilas.ErrPartlyDone) {
				a.measure(&rep.Report)
				return reportedError{err, &rep}
			} else if err != nil {
				return err
			}
			return a.changed(&rep.Report, &rep, receipt(&rep))
		}),
	}
	f := cmd.Flags()
	f.Var(textFlag("FILTER", &opts.Where), "where", "erase the rows that match")
	f.Var(textFlag("SOURCE", &opts.From), "from", "erase the rows whose key is in this file, directory or table")
	f.Var(namesFlag(&opts.On), "on", "the columns to match --from on")
	f.BoolVar(&opts.UnsafeRecent, "unsafe-recent", false, "also delete orphans with such rows that are younger than 24h; no writer may be running")
	a.addInputFlags(cmd, &opts.Input)
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}

func receipt(rep *nilas.EraseReport) string {
	const shown = 20
	text := fmt.Sprintf("%s %s from %s.\n  stored: %s in %d of %s, with history and deleted rows\n  %s: %s",
		did(&rep.Report, "Erased", "Would erase"), count(rep.RowsRemoved, "row"), rep.Table, count(rep.RowsStored, "row"), rep.FilesHolding,
		count(rep.FilesSearched, "file"), did(&rep.Report, "expired", "would expire"), count(len(rep.Snapshots), "snapshot"))
	for i, s := range rep.Snapshots {
		switch omitted := len(rep.Snapshots) - shown; {
		case i < shown/2 || i >= shown/2+omitted:
			text += fmt.Sprintf("\n    %s  %-9s  %d", s.Time.Format(time.RFC3339), s.Operation, s.SnapshotID)
		case i == shown/2:
			text += fmt.Sprintf("\n    and %d more, which --json lists", omitted)
		}
	}
	if !rep.DryRun {
		return text + fmt.Sprintf("\n  deleted: %s\n  checked: no trace in the table or its storage at %s", count(rep.FilesRemoved, "file"), rep.Finished.Format(time.RFC3339))
	}
	if rep.FilesRemoved > 0 {
		text += "\n  would also delete: " + count(rep.FilesRemoved, "file") + " that no snapshot uses"
	}
	for _, path := range rep.FilesLeft {
		text += "\n  would have to leave: " + path
	}
	return text
}
