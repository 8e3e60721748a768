package replicate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Debezium gives each table a topic, but can be told to send several tables to one. A partition resumes at the lowest
// offset that the tables of its topic have stored, and a table that does not exist yet has none. Therefore no table may
// store an offset beyond another's first event until that one has stored its own:
//
//	offset   0 1 2 3 4 5 6
//	table    A A B A C B A     commits: A to 1, B to 2, C to 4, and then A, B and C to 6 in any order
//
// A table that is dropped takes its offsets along. So the tables of a shared topic also store how many they are, before
// they pass a newcomer's first event. A topic that has fewer tables than one of them has counted is read from its start.

// kcatOffsets are the fields that number the messages which kcat -J prints.
var kcatOffsets = checkpoint.Stream{Column: "offset", By: []string{"topic", "partition"}}

// idleCommits is how often a table without events stores the offsets of a topic that it shares. A restart reads the
// topic again from there.
const idleCommits = time.Hour

// topic is a topic and the tables that it feeds.
type topic struct {
	name   string
	tables []*table
	// partitions is empty unless the source is Kafka.
	partitions map[message.Partition]*progress
}

// progress has the offset at which the reading of a partition began, and the first that has not been dealt.
type progress struct{ start, next int64 }

func (d *dealer) topic(name string) *topic {
	if d.topics[name] == nil {
		d.topics[name] = &topic{name: name, partitions: map[message.Partition]*progress{}}
	}
	return d.topics[name]
}

func (t *topic) feed(table *table) {
	if !slices.Contains(t.tables, table) {
		t.tables, table.topics = append(t.tables, table), append(table.topics, t)
	}
}

func (t *table) sharesTopic() bool {
	return slices.ContainsFunc(t.topics, func(topic *topic) bool { return len(topic.tables) > 1 })
}

func (d *dealer) pass(p message.Partition, next int64) {
	if d.consumer == nil {
		return
	}
	t := d.topic(p.Topic)
	if t.partitions[p] == nil {
		t.partitions[p] = &progress{start: next}
	}
	t.partitions[p].next, d.moved = next, d.moved || len(t.tables) > 0
}

// survey opens the tables that earlier runs have fed, and notes their topics. It does that once. first is the first
// event of a file or a pipe, which shows whether the events have offsets.
func (d *dealer) survey(ctx context.Context, first *debezium.Address) error {
	if d.surveyed {
		return nil
	}
	if d.surveyed = true; d.consumer == nil && d.Model.Offsets.Column == "" {
		if !first.Numbered {
			d.warn("the events come without Kafka's offsets, so older ones that are read again replace newer rows: " +
				"read them from a kafka:// source or with kcat -J, or set the table property " + props.SequenceFieldKey)
			return nil
		}
		d.Model.Offsets = kcatOffsets
	}
	names, err := d.Model.Catalog.List(ctx, d.Namespace)
	if err != nil && !errors.Is(err, errs.ErrNotFound) {
		return err
	}
	for _, name := range names {
		stored, err := d.Model.Catalog.Load(ctx, name)
		switch {
		case errors.Is(err, errs.ErrNotFound):
			continue
		case err != nil:
			return err
		case !d.naming.gives(name, stored.Metadata.Properties()[props.SourceTablesKey]):
			// The table is not one of this replication's, or has another name now. Its offsets must not count, or the
			// table that now takes its events would miss them.
			continue
		}
		t, err := d.openTable(ctx, name, stored, nil)
		if err != nil {
			return err
		}
		for partition := range t.stored {
			if topic, _, named := strings.Cut(partition, "/"); named {
				d.topic(topic).feed(t)
			}
		}
	}
	for _, t := range d.tables {
		if len(t.stored) > 0 {
			d.release(t)
		}
	}
	return nil
}

// resume says where a partition starts, as kafka.Config.Resume does.
func (d *dealer) resume(ctx context.Context, p message.Partition) (next int64, known bool, _ error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.survey(ctx, nil); err != nil {
		return 0, false, err
	}
	var wanted []int64
	tables, counted := d.topic(p.Topic).tables, 0
	for _, t := range tables {
		// A table without an offset for this partition needs all of it, since the partition was added after that
		// table's last commit. Resume returns 0 for it.
		from, has, err := t.job.Resume(ctx, p)
		if err != nil {
			return 0, false, err
		}
		wanted, known, counted = append(wanted, from), known || has, max(counted, t.shared[p.Topic])
	}
	if !known {
		return 0, false, nil
	}
	if len(tables) < counted {
		d.warn(errs.Sprintf("the topic %s fed %d tables and now feeds %d, so it is read from its start to load the others again. "+
			"If it no longer has their events, add {WriteOptions.UnsafeTrustOffsets} for one run", p.Topic, counted, len(tables)))
		return 0, true, nil
	}
	return slices.Min(wanted), true, nil
}

// join makes a topic feed a table that was not known to be one of its own.
func (d *dealer) join(ctx context.Context, t *table, topic *topic) error {
	for p, at := range topic.partitions {
		switch next, known, err := t.job.Resume(ctx, p); {
		case err != nil:
			return err
		case known && next < at.start && !d.Model.TrustOffsets:
			return errs.Invalid("table %s has %s up to offset %d, but the reading began at %d, so it may miss events. "+
				"To go on without them, add {WriteOptions.UnsafeTrustOffsets} for one run", t.name, p, next-1, at.start)
		case !known && at.start > 0 && len(topic.tables) == 0 && d.Model.Start == (kafka.Start{}):
			d.warn(fmt.Sprintf("the topic %s no longer has its first messages, so %s may lack older rows: have the connector take a snapshot", topic.name, t.name))
		}
	}
	topic.feed(t)
	return nil
}

// introduce has the latest table of a shared topic committed as far as it has come, ahead of the rest of the round.
// The first table of a topic needs that only once there is a second.
func (d *dealer) introduce(topic *topic) error {
	newcomers := topic.tables[len(topic.tables)-1:]
	switch len(topic.tables) {
	case 1:
		return nil
	case 2:
		newcomers = topic.tables
	}
	for _, t := range newcomers {
		if err := d.cut(t, &d.next.first); err != nil {
			return err
		}
	}
	return nil
}

// tableCounts is a new value of a table's props.SharedTopicsKey.
type tableCounts struct {
	table  string
	counts map[string]int
}

// recount has the coming round store how many tables each of a table's topics feeds, if that has changed. A count is
// lowered only with TrustOffsets, since a table that is being loaded again may not have been met yet.
func (d *dealer) recount(t *table) {
	if d.consumer == nil || d.Model.DryRun {
		return
	}
	counts := map[string]int{}
	for _, topic := range t.topics {
		n := len(topic.tables)
		if !d.Model.TrustOffsets {
			n = max(n, t.shared[topic.name])
		}
		if n > 1 {
			counts[topic.name] = n
		}
	}
	if !maps.Equal(counts, t.shared) {
		t.shared, d.next.counts = counts, append(d.next.counts, tableCounts{t.name, counts})
	}
}

// storeCounts stores the counts that wait, except those of the tables that are still missing.
func (r *run) storeCounts(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(r.unstored)) {
		if err := r.storeCountsOf(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (r *run) storeCountsOf(ctx context.Context, name string) error {
	stored, err := r.Model.Catalog.Load(ctx, name)
	if errors.Is(err, errs.ErrNotFound) {
		return nil // All its events so far were rejected.
	} else if err != nil {
		return err
	}
	text, _ := json.Marshal(r.unstored[name]) // Strings and numbers always encode.
	delete(r.unstored, name)
	_, err = commit.Metadata(ctx, stored, func(*catalog.Table) ([]metadata.Update, error) {
		return []metadata.Update{metadata.SetProperties{Updates: iceberg.Properties{props.SharedTopicsKey: string(text)}}}, nil
	})
	return err
}

// tombstoneFor returns the table that a tombstone is for, or nil. A tombstone names no table, so it goes by its topic and
// the name of its key's schema. Dropping one loses nothing unless its delete was compacted away.
func (d *dealer) tombstoneFor(a *debezium.Address) (found *table) {
	if a.Topic == "" {
		return nil
	}
	tables := d.topic(a.Topic).tables
	for _, t := range tables {
		if t.keyName == nil && len(tables) == 1 || t.keyName != nil && *t.keyName == a.Key.Name {
			if found != nil {
				return nil
			}
			found = t
		}
	}
	return found
}

// adviseRewind adds the way on for each table to the error of a partition that has lost its end.
func (d *dealer) adviseRewind(ctx context.Context, err error) error {
	if cut, isCut := errors.AsType[*kafka.TruncatedError](err); isCut {
		for _, t := range d.topic(cut.Partition.Topic).tables {
			err = t.job.AdviseRewind(ctx, err)
		}
	}
	return err
}
