package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newUpsert(a *app) *cobra.Command {
	var o nilas.UpsertSourceOptions
	cmd := &cobra.Command{
		Use:   "upsert TABLE SOURCE...",
		Short: "Insert, update and delete rows by key",
		Long: `Change the rows of a keyed table by key, in one commit. A SOURCE is anything that ingest reads. A missing
table is created, and needs --key.

By default the last record of a key replaces its row. The table properties nilas.merge-engine,
nilas.sequence-field and nilas.aggregate.COLUMN choose other ways to fold them.`,
		Example: `  nilas upsert shop.customers customers.csv --key id
  nilas upsert shop.customers changes.jsonl --op-column op
  nilas upsert shop.orders kafka://localhost:9092/shop.public.orders --key id --input-format debezium-json
  nilas upsert shop.totals sales.csv --key shop,day --set nilas.merge-engine=aggregation --set nilas.aggregate.amount=sum`,
		Args:    positional,
		PreRunE: func(_ *cobra.Command, args []string) error { return checkSourceFlags(&o.IngestOptions, args[1:]) },
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			if err := checkTableGiven(ctx, cat, "upsert", args[0]); err != nil {
				return err
			}
			return (&loader{app: a, opts: &o.IngestOptions, upsert: true}).load(ctx, args[1:], func(ctx context.Context) (nilas.UpsertReport, error) {
				return cat.Upsert(ctx, args[0], args[1:], o)
			})
		}),
	}
	cmd.Flags().Var(textFlag("NAME", &o.OpColumn), "op-column", "the input's column that says whether a record writes its row (c r u i +I +U insert update) or removes it (d -D -U delete)")
	a.addEventFlags(cmd, &o.IngestOptions)
	return cmd
}

// addEventFlags adds those of a command whose sources may have change events.
func (a *app) addEventFlags(cmd *cobra.Command, o *nilas.IngestOptions) {
	a.addSourceFlags(cmd, o)
	cmd.Flags().Var(pairsFlag(&o.Input.DebeziumEncodings), "debezium-encoding",
		"how events without a schema write a column: COLUMN=ms, us or ns for a time, base64:SCALE or text for a decimal; repeatable")
}

func describeUpsert(rep *nilas.UpsertReport) string {
	line := fmt.Sprintf("%s %s to %s: %s inserted, %s updated, %s deleted", did(&rep.Report, "Applied", "Would apply"), count(rep.Records, "record"),
		rep.Table, count(rep.KeysInserted, "row"), humanize.Comma(rep.KeysUpdated), humanize.Comma(rep.KeysDeleted))
	if rep.KeysUnchanged > 0 {
		line += ", " + count(rep.KeysUnchanged, "key") + " unchanged"
	}
	return strings.Join(append(describeTableChanges(&rep.IngestReport), line), "\n")
}
