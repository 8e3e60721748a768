package load

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// This file loads messages, whose offsets come beside their rows and not in a column. A caller that reads the messages
// itself calls OpenEvents once, Resume for each partition, and Messages for each segment of a source.Inbox.

// topics is what a job knows of the partitions of its messages.
type topics struct {
	// opened is what the table remembered when the job began, and unproven is why it cannot be relied on.
	name     string
	opened   *checkpoint.State
	unproven error
	// carry is set if the table had only offsets from columns. It spells the command that stores others.
	carry func(checkpoint.State) string

	// passed has the stored offset that each partition was resumed after, or that the job has since seen stored. If the
	// table has less, messages would be missed.
	mutex  sync.Mutex
	passed map[message.Partition]int64
}

// storedName is the name of a partition in checkpoint.Kafka.
func storedName(p message.Partition) string {
	return checkpoint.Partition(p.Topic, p.TopicID, strconv.Itoa(int(p.Number)))
}

// OpenEvents readies the job for segments of change events, and refuses one that could not succeed. Table is nil if Name
// is missing. It returns what the table remembers.
func (j *Job) OpenEvents(ctx context.Context) (*checkpoint.State, error) {
	defer j.shelve()
	err := j.checkMessages(ctx, true)
	return j.topics.opened, err
}

func (t *topics) open(table *catalog.Table, state *checkpoint.State, kafka bool) {
	if t.opened = state; table == nil {
		return
	}
	t.name, t.unproven = table.Name, state.Proven(table)
	if kafka && state.Highest(checkpoint.Kafka) == nil && len(state.Streams) > 0 {
		t.carry = func(carried checkpoint.State) string { return checkpoint.Command(table, carried) }
	}
}

func (j *Job) checkMessages(ctx context.Context, events bool) error {
	j.topics = &topics{passed: map[message.Partition]int64{}}
	if err := j.suit(events); err != nil {
		return err
	}
	return j.checkStream(ctx)
}

// Resume returns the first offset of a partition that the table lacked when the job was opened, if it has stored one. It
// refuses to start from nothing where that would add rows again, or pass over the end of an earlier topic of the same
// name. It may be called while a segment is being loaded.
func (j *Job) Resume(_ context.Context, p message.Partition) (next int64, known bool, err error) {
	t := j.topics
	stored, known := t.opened.Highest(checkpoint.Kafka)[storedName(p)]
	switch {
	case !known && j.NewStream:
		return 0, false, nil
	case !known:
		return 0, false, t.checkNew(p)
	case !j.TrustOffsets:
		err = t.unproven
		last := t.opened.Marks(checkpoint.Kafka)[storedName(p)].Last
		if epoch, err := strconv.ParseInt(last.Print, 10, 32); err == nil {
			j.consumer.Recall(p, last.Offset, int32(epoch))
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.passed[p] = stored
	return stored + 1, true, err
}

// checkNew refuses a partition without a stored offset if the table has those of a stream that it seems to continue.
func (t *topics) checkNew(p message.Partition) error {
	if t.carry != nil {
		return t.otherStream(p)
	}
	topic, current, earlier := checkpoint.Partition(p.Topic, ""), checkpoint.Partition(p.Topic, p.TopicID, ""), false
	for name := range t.opened.Highest(checkpoint.Kafka) {
		if strings.HasPrefix(name, current) {
			return nil
		}
		earlier = earlier || strings.HasPrefix(name, topic)
	}
	if !earlier {
		return nil
	}
	return errs.Invalid("table %s has offsets for another topic named %s: the topic was created anew, or this is another cluster. "+
		"To load it beside the rows of the earlier one, add {WriteOptions.NewStream}", t.name, p.Topic)
}

// otherStream refuses Kafka's messages for a table that has only had offsets from columns, as it has from kcat.
func (t *topics) otherStream(p message.Partition) error {
	var others []string
	for _, o := range t.opened.Streams {
		others = append(others, o.String())
	}
	text := errs.Sprintf("table %s has offsets for %s, but none for a kafka:// source, so it could get rows again that it has. "+
		"Add {WriteOptions.NewStream} if this is another stream", t.name, strings.Join(others, " and for "))
	if only := t.opened.Streams[0]; len(others) == 1 && len(only.By) <= 2 {
		carried := checkpoint.Offsets{Stream: checkpoint.Kafka, Highest: map[string]int64{}}
		for name, offset := range only.Highest {
			if number, err := strconv.ParseInt(cmp.Or(strings.TrimPrefix(name, p.Topic+"/"), "0"), 10, 32); err == nil {
				p.Number = int32(number)
				carried.Highest[storedName(p)] = offset
			}
		}
		if len(carried.Highest) == len(only.Highest) {
			state := *t.opened
			state.Streams = []checkpoint.Offsets{carried}
			text += fmt.Sprintf(". If those are the offsets of the topic %s, carry them over with: %s", p.Topic, t.carry(state))
		}
	}
	return errs.Invalid("%s", text)
}

// Messages loads a segment of an inbox within b, in one commit with its offsets, and tells Committed of that. It skips the
// messages that the table has. A segment without rows commits only offsets, and only if the table exists.
func (j *Job) Messages(ctx context.Context, segment *source.Source, b *budget.Budget) error {
	defer j.shelve()
	if err := j.reload(ctx); err != nil {
		return err
	}
	if j.Budget = b; j.Table != nil {
		j.Budget = j.Table.Metadata.Beside(b)
	}
	defer j.divide(j.Budget.Split(j.Budget.Limit() / 4))()
	segment.Use(j.reading)
	return j.commitSegment(ctx, segment)
}

// skipMessages makes the attempt leave out the messages that the table has. It refuses a table that has lost some.
func (a *attempt) skipMessages(state *checkpoint.State) error {
	if a.messages == nil {
		return nil
	}
	if len(a.messages.Reached) > maxPartitions {
		return errs.Invalid("table %s would store the offsets of more than %d partitions, which is the limit: name fewer topics", a.Name, maxPartitions)
	}
	highest := state.Highest(checkpoint.Kafka)
	stored := func(p message.Partition) (int64, bool) {
		offset, has := highest[storedName(p)]
		return offset, has
	}
	a.messages.Skip(stored)
	a.topics.mutex.Lock()
	defer a.topics.mutex.Unlock()
	for p, passed := range a.topics.passed {
		if offset, has := stored(p); !has || offset < passed {
			return errs.Mark(errStale, "%w", errs.Mark(errs.ErrConflict, "table %s was rolled back and no longer has the messages up to offset %d of %s, "+
				"which this stream has passed: start it again, and it resumes from the table's offsets", a.Name, passed, p))
		}
	}
	return nil
}

// messageRecord returns the offsets by which a segment is ahead of the table. The print of each is its leader epoch.
func (j *Job) messageRecord(state *checkpoint.State) *checkpoint.Record {
	r := &checkpoint.Record{
		Stream: checkpoint.Kafka, Seen: state.Highest(checkpoint.Kafka), Reached: map[string]int64{}, Marks: map[string]checkpoint.Mark{},
	}
	for p, reached := range j.messages.Reached {
		name := storedName(p)
		if stored, has := r.Seen[name]; !has || stored < reached {
			epoch := strconv.Itoa(int(j.consumer.EpochAt(p, reached)))
			r.Reached[name], r.Marks[name] = reached, checkpoint.Mark{Last: checkpoint.Witness{Offset: reached, Print: epoch}}
		}
	}
	return r
}

// settleMessages completes an attempt that succeeded. Offsets that no rows were committed with get a snapshot of their
// own. Otherwise a restart would reject the same messages again, and take their removal by retention for a loss.
func (a *attempt) settleMessages(ctx context.Context) error {
	if len(a.messages.Reached) == 0 {
		return nil
	}
	r, record := &a.result, a.messageRecord(a.sieve.state)
	if r.SnapshotID == nil && a.Table != nil && len(record.Reached) > 0 && !a.DryRun {
		record.Events = a.trail.Stored()
		prepare := func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
			return cmp.Or(a.storeProperties(ctx, current, c), record.Prepare(ctx, current, c))
		}
		res, err := commit.Snapshot(ctx, a.Table, commit.Change{Operation: commit.Append, Always: true, Summary: a.trail.Summary(), Prepare: prepare})
		if err != nil {
			return err
		}
		a.Table, a.trail, r.SnapshotID, r.NothingToDo = res.Table, nil, new(res.Snapshot.SnapshotID), ""
	}
	highest := map[string]int64{}
	if maps.Copy(highest, record.Seen); r.SnapshotID != nil {
		maps.Copy(highest, record.Reached)
	}
	a.topics.mutex.Lock()
	defer a.topics.mutex.Unlock()
	for p, reached := range a.messages.Reached {
		if offset, has := highest[storedName(p)]; has {
			r.Offsets[checkpoint.Partition(p.Topic, strconv.Itoa(int(p.Number)))] = offset
			a.topics.passed[p] = min(offset, reached)
		}
	}
	return nil
}

// storeProperties is the part of a commit's Prepare that sets the properties which go with the offsets of messages.
func (a *attempt) storeProperties(ctx context.Context, current *catalog.Table, c *commit.Change) error {
	if len(a.Stores) > 0 {
		properties := maps.Clone(a.Stores)
		maps.Copy(properties, c.Properties)
		c.Properties = properties
	}
	return a.storeKeyChecks(ctx, current, c)
}

// followAliases tells a segment of messages which columns there are for a field that has had several names.
func (a *attempt) followAliases() {
	switch {
	case a.messages == nil:
	case a.Table == nil:
		a.messages.FollowAliases(a.declared.Columns)
	default:
		a.messages.FollowAliases(a.Table.Schema())
	}
}

// inputColumns returns the columns to read the input as. Events and messages get the defaults of their source's schemas.
func (a *attempt) inputColumns() *iceberg.Schema {
	if a.in.HasEvents() && a.Mode == Upsert || !a.in.HasEvents() && a.messages != nil {
		return a.target.EventColumns()
	}
	return a.target.Columns
}

// noColumns ends an attempt whose input shows no columns for a new table. Bad messages show none, and a stream is about
// to pass them, so they are read for their faults.
func (a *attempt) noColumns(ctx context.Context) error {
	if a.messages == nil {
		return a.empty()
	}
	sc := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: message.OpColumn, Type: iceberg.PrimitiveTypes.String})
	a.in.Divert(columns.Rest{})
	err := a.rejecting(ctx, func(reject func(source.Reject) error) error {
		for _, err := range a.in.Read(ctx, sc, reject) {
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return a.empty()
}
