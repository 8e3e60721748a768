package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/job/upsert"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// errNoPositions asks for another attempt, which gives the table debezium.LSNColumn.
var errNoPositions = errors.New("the table needs a column for the positions of its rows")

// checkPositions returns errNoPositions if the events so far are PostgreSQL's from a topic of several partitions, and the
// commit could add the column by which a truncate that is overtaken tells the rows apart.
func (a *attempt) checkPositions(u *upsert.Upsert) error {
	if !a.in.HasEvents() || !a.target.IsNew && !a.EvolveSchema || u.Trail().Reached.LSN == 0 {
		return nil
	}
	if _, err := schema.Find(a.target.Columns, debezium.LSNColumn); err == nil || !a.hasSeveralPartitions() {
		return nil
	}
	return errNoPositions
}

// hasSeveralPartitions reports whether the input, or the stored offsets of a pipe, show a partition other than a topic's first.
func (a *attempt) hasSeveralPartitions() bool {
	if a.messages != nil {
		for p := range a.messages.Reached {
			if p.Number > 0 {
				return true
			}
		}
	}
	at := slices.Index(a.Offsets.By, debezium.Column("partition"))
	if at < 0 {
		return false
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(a.sieve.partitions)), maps.Keys(a.sieve.state.Highest(a.Offsets)))
	return slices.ContainsFunc(names, func(name string) bool {
		parts := strings.Split(name, "/")
		return at < len(parts) && parts[at] != "0"
	})
}

// eventsPosition returns how far the change events before this attempt have got.
func (a *attempt) eventsPosition(ctx context.Context) (upsert.Position, error) {
	if !a.in.HasEvents() {
		return upsert.Position{}, nil
	} else if a.trail.Stored() != nil {
		return a.trail.Position, nil
	}
	state, err := checkpoint.Read(ctx, a.target.Table)
	if err != nil {
		return upsert.Position{}, err
	}
	p, err := upsert.ParsePosition(state.Events)
	if err != nil {
		return p, errs.Invalid("table %s has a damaged position of change events in its property %s: %w", a.Name, props.CheckpointKey, err)
	}
	return p, nil
}

// admitTruncate refuses a truncate that would remove other rows than its own. If later events have overtaken it, it
// removes the rows before it in a commit of their own, which is harmless to repeat, and returns how many those were.
func (a *attempt) admitTruncate(ctx context.Context, u *upsert.Upsert) (removed int64, _ error) {
	at, truncates, overtaken := u.Truncate()
	if !truncates {
		return 0, nil
	}
	t := a.target.Table
	if err := a.sources.checkSole(t); err != nil {
		return 0, err
	}
	if !overtaken {
		return 0, a.checkOrdered(at)
	}
	if !u.HasPositions(at) {
		return 0, a.checkEmpty(ctx, at, "had no column that tells their rows from the truncated ones",
			errs.Sprintf("{Definition.Schema} '%s long'", debezium.LSNColumn),
			errs.Sprintf("start the stream again with {WriteOptions.EvolveSchema} {Definition.Schema} '%s long'", debezium.LSNColumn))
	}
	if u.HasReadsAfter(at) {
		return 0, a.checkEmpty(ctx, at, "some are a snapshot's reads, which left no position in the sequence field to tell their rows from the truncated ones",
			"no sequence field", errs.Sprintf("run '{nilas alter %s AlterOptions.Unset} %s' before you start the stream again", a.Name, props.SequenceFieldKey))
	}
	before, err := filter.Parse(fmt.Sprintf("%s < %d OR %[1]s IS NULL", debezium.LSNColumn, at.LSN), t.Schema(), nil)
	if err != nil {
		return 0, err
	}
	memory := a.writing.Rest()
	defer memory.Close()
	remover := &rowdelete.Job{Table: t, MergeOnRead: true, DryRun: a.DryRun, Budget: memory, Progress: a.Progress, Warn: a.Warn}
	removal, err := remover.Where(ctx, before)
	if err != nil {
		remover.Close(ctx, nil, err)
		return 0, err
	}
	res, err := remover.Commit(ctx, removal)
	if err == nil {
		_, removed = remover.Rows(res)
		a.truncated = a.truncated || removed > 0 && !a.DryRun
	}
	return removed, err
}

// checkOrdered refuses a truncate without a position among the events of other partitions. With TrustOffsets it only warns.
func (a *attempt) checkOrdered(truncate debezium.Position) error {
	if truncate.LSN > 0 || !a.hasSeveralPartitions() {
		return nil
	}
	cause := fmt.Sprintf("a truncate of %s has no source.lsn, and its topic has several partitions, so the events before it cannot be told from those after it", a.Name)
	const repair = "once the stream has caught up, remove all rows with 'nilas delete', and then have Debezium take a snapshot of the source table"
	if !a.TrustOffsets {
		return errs.Invalid("%s: add {WriteOptions.UnsafeTrustOffsets} for one run, which applies it where it arrives and may leave wrong rows; %s", cause, repair)
	}
	a.Warn(cause + ". It acts where it arrives, and may leave wrong rows: " + repair)
	return nil
}

// checkEmpty refuses an overtaken truncate unless the table has no files, and spells the way on. anew says what a new table
// needs, and resume what this one needs after a rollback.
func (a *attempt) checkEmpty(ctx context.Context, truncate debezium.Position, cause, anew, resume string) error {
	t := a.target.Table
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return err
	}
	for _, err := range at.Plan(ctx, nil, nil) {
		if err != nil {
			return err
		}
		way := "load the topic into a new table with " + anew
		for s := range t.Metadata.Ancestry(at.Snapshot) {
			if p, _ := upsert.ParsePosition(checkpoint.EventsAt(s)); p.Reached.LSN > 0 && !truncate.Before(p.Reached) {
				way = fmt.Sprintf("roll the table back to snapshot %d with 'nilas rollback', and %s", s.SnapshotID, resume)
				break
			}
		}
		return errs.Invalid("the source table was truncated at LSN %d, but %s has later events from other partitions already, and %s: %s",
			truncate.LSN, t.Name, cause, way)
	}
	return nil
}

// checkSole refuses a table that may have rows of several source tables.
func (s sourceTables) checkSole(t *catalog.Table) error {
	names := slices.Clone(s)
	if list := t.Metadata.Properties()[props.SourceTablesKey]; strings.TrimSpace(list) != "" {
		names = append(names, list) // One name may have commas of its own.
	}
	topic, found := t.Schema().FindFieldByName(debezium.Column("topic"))
	if found && slices.Contains(t.Schema().IdentifierFieldIDs, topic.ID) ||
		slices.ContainsFunc(names, func(name string) bool {
			return name != names[0] || strings.Count(name, "*") > strings.Count(name, `\*`)
		}) {
		return errs.Invalid("an event truncates one source table, but %s takes the events of several, whose rows would go too: delete that table's rows "+
			"and start after the event or, if the others are its former names, leave only its own in the property %s", t.Name, props.SourceTablesKey)
	}
	return nil
}
