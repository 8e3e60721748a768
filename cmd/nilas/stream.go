package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

// errStopped ends a stream that made its last commit after a signal.
var errStopped = errors.New("interrupted; the records that had arrived were committed")

// addStreamFlags adds those that make an ingest or an upsert a stream, or safe to repeat.
func addStreamFlags(f *pflag.FlagSet, o *nilas.WriteOptions) {
	stream := func() *nilas.StreamOptions {
		if o.Stream == nil {
			o.Stream = &nilas.StreamOptions{}
		}
		return o.Stream
	}
	f.Var(parsedFlag{"DURATION", func(text string) error { return periodFlag(&stream().CommitEvery).Set(text) }},
		"commit-every", "keep reading, and commit this long after a record arrives")
	f.Var(countFlag(1, func(n int64) { stream().CommitRows = n }), "commit-rows", "keep reading, and commit after this many records")
	f.Var(textFlag("COLUMN", &o.OffsetColumn), "offset-column", "store this column's highest value with each commit, and skip the rows up to it")
	f.Var(namesFlag(&o.OffsetBy), "offset-by", "keep an offset for each value of these columns, such as Kafka's partition")
	f.BoolVar(&o.NewStream, "new-stream", false, "start from nothing although the table has the offsets of another stream")
	f.BoolVar(&o.UnsafeTrustOffsets, "unsafe-trust-offsets", false, "skip by the stored offsets even if the input does not look like their stream, and go on after missing records")
	f.Var(textFlag("KEY", &o.IdempotencyKey), "idempotency-key", "commit nothing if the table has a commit with this key")
}

func checkStreamFlags(o *nilas.IngestOptions) error {
	switch {
	case o.Kafka != nilas.KafkaOptions{}:
		return usagef("--start and --until-end need a kafka:// source")
	case len(o.OffsetBy) > 0 && o.OffsetColumn == "":
		return usagef("--offset-by needs --offset-column")
	case (o.NewStream || o.UnsafeTrustOffsets && o.Input.Format != "debezium-json") && o.OffsetColumn == "":
		return usagef("--new-stream and --unsafe-trust-offsets need --offset-column, or a kafka:// source")
	case o.Overwrite != nil && (o.Stream != nil || o.OffsetColumn != ""):
		return usagef("an overwrite is one commit of the whole input, and takes neither --commit-every, --commit-rows nor --offset-column")
	case o.Stream != nil && o.IdempotencyKey != "":
		return usagef("--idempotency-key stands for one commit; with --commit-every or --commit-rows, use --offset-column")
	}
	return nil
}

// loader prints the outcome of an ingest or an upsert, which is one commit or a stream of them.
type loader struct {
	*app
	opts *nilas.IngestOptions
	// upsert is false if only the IngestReport of a report counts.
	upsert bool
	// printed sums the commits of a stream.
	printed nilas.UpsertReport
}

// load runs call and prints its outcome. For a stream it first sets fields of l.opts, so call must read them only when
// it runs.
func (l *loader) load(ctx context.Context, sources []string, call func(context.Context) (nilas.UpsertReport, error)) error {
	if l.opts.Stream != nil {
		return l.stream(ctx, call)
	}
	rep, err := call(ctx)
	if err != nil {
		return err
	}
	if l.opts.IdempotencyKey != "" && slices.Contains(sources, "-") {
		// A repeated load returns without reading its input. The rest of stdin is drained, so that its producer does
		// not fail on a broken pipe.
		_, _ = io.Copy(io.Discard, l.stdin)
	}
	l.warnOfRejects(&rep.IngestReport, l.opts.Rejects)
	return l.changed(&rep.Report, l.object(&rep), l.describe(&rep))
}

func (l *loader) object(rep *nilas.UpsertReport) any {
	// A Report leaves the count out when it is 0.
	type skipped struct {
		RowsSkipped int64 `json:"rows_skipped"`
	}
	if l.upsert {
		return struct {
			*nilas.UpsertReport
			skipped
		}{rep, skipped{rep.RowsSkipped}}
	}
	return struct {
		*nilas.IngestReport
		skipped
	}{&rep.IngestReport, skipped{rep.RowsSkipped}}
}

func (l *loader) describe(rep *nilas.UpsertReport) string {
	text := describeIngest(&rep.IngestReport)
	if l.upsert && (rep.Records > 0 || rep.RowsAdded == 0) { // A log of changes has rows, but no records.
		text = describeUpsert(rep)
	}
	if rep.RowsSkipped > 0 {
		text += "; skipped " + count(rep.RowsSkipped, "replayed row")
	}
	return text
}

// stream runs call as a stream. A signal ends the input and not the work, so the records that have arrived are
// committed.
func (l *loader) stream(ctx context.Context, call func(context.Context) (nilas.UpsertReport, error)) error {
	l.opts.Input.Stdin = l.stdin.(*interruptible).r
	l.opts.Stream.Stop, l.opts.Stream.Committed = ctx.Done(), l.committed
	total, err := call(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	if l.sumUp(total); ctx.Err() != nil {
		return errStopped
	}
	return nil
}

// sumUp prints the end of a stream.
func (l *loader) sumUp(total nilas.UpsertReport) {
	// The records after the last commit needed none. In JSON they get a line of their own, so that the lines add up to
	// the whole.
	rest := nilas.UpsertReport{Records: total.Records - l.printed.Records, KeysUnchanged: total.KeysUnchanged - l.printed.KeysUnchanged}
	rest.RowsSkipped, rest.RowsRejected = total.RowsSkipped-l.printed.RowsSkipped, total.RowsRejected-l.printed.RowsRejected
	l.warnOfRejects(&rest.IngestReport, l.opts.Rejects)
	switch {
	case total.Commits == 0:
		_ = l.changed(&total.Report, l.object(&total), "")
	case !l.json:
		total.Created, total.ColumnsAdded = false, nil
		l.print(l.printf("In %s: %s\n", count(total.Commits, "commit"), l.describe(&total)))
	case rest.Records+rest.RowsSkipped+rest.RowsRejected > 0:
		rest.Table, rest.DryRun, rest.ColumnsAdded, rest.Offsets = total.Table, total.DryRun, []string{}, total.Offsets
		rest.NothingToDo = "the last records needed no commit"
		l.print(l.printJSON(l.object(&rest), peak()))
	}
}

func (l *loader) committed(commit nilas.StreamCommit) {
	rep, sum := nilas.UpsertReport(commit), &l.printed
	sum.Records, sum.KeysUnchanged = sum.Records+rep.Records, sum.KeysUnchanged+rep.KeysUnchanged
	sum.RowsSkipped, sum.RowsRejected = sum.RowsSkipped+rep.RowsSkipped, sum.RowsRejected+rep.RowsRejected
	l.warnOfRejects(&rep.IngestReport, l.opts.Rejects)
	if l.json {
		l.print(l.printJSON(l.object(&rep), peak()))
		return
	}
	// A dry run finds the table missing at every commit.
	rep.Created, sum.Created = rep.Created && !sum.Created, rep.Created || sum.Created
	line := l.describe(&rep)
	if rep.SnapshotID != nil {
		line += fmt.Sprintf("; snapshot %d in %s", *rep.SnapshotID, seconds(rep.Seconds))
	}
	l.print(l.printf("%s%s\n", line, describeOffsets(rep.Offsets)))
}

// print lets the stream go on without stdout: its commits stand, and stopping would lose what has been read.
func (l *loader) print(err error) {
	if err != nil && !errors.Is(err, errClosedPipe) {
		l.console.warn("a commit succeeded, but its line could not be printed: " + err.Error())
	}
}

func describeOffsets(highest map[string]int64) string {
	const most = 8
	if offset, alone := highest[""]; alone && len(highest) == 1 {
		return fmt.Sprintf("; offset %d", offset)
	}
	if len(highest) > most {
		return "; offsets of " + humanize.Comma(int64(len(highest))) + " partitions"
	}
	var text strings.Builder
	for i, partition := range slices.Sorted(maps.Keys(highest)) {
		if i == 0 {
			text.WriteString("; offsets")
		}
		fmt.Fprintf(&text, " %s:%d", partition, highest[partition])
	}
	return text.String()
}
