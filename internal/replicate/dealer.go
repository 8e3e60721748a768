package replicate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/avro"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// dealer hands each message to the inbox of its table, and makes rounds of the inboxes. It implements source.Collector.
type dealer struct {
	*run
	// memory is what the messages of one round may hold.
	memory int64
	// name is what errors call the input, and config is that of the inboxes.
	name   string
	config source.Config

	// mutex guards the rest, and the tables.
	mutex  sync.Mutex
	avro   *avro.Events
	router debezium.Router
	// tables has the tables that have been opened, by name. bySource has those that have had an event, by source table.
	tables   map[string]*table
	bySource map[debezium.Source]*table
	topics   map[string]*topic
	// early has the latest truncate of each source table whose table has made no commit yet.
	early map[debezium.Source]*early
	// surveyed is set once the namespace has been searched for the tables of earlier runs.
	surveyed          bool
	notices, rejected int64

	// next is the coming round, which has so many messages and bytes. moved is set if it has passed any offset.
	next        *round
	count, size int64
	moved       bool
}

func newDealer(r *run, memory int64) *dealer {
	return &dealer{
		run: r, memory: memory, next: &round{stash: r.work.Stash(memory)},
		tables: map[string]*table{}, bySource: map[debezium.Source]*table{}, topics: map[string]*topic{},
		early: map[debezium.Source]*early{},
	}
}

// prepare checks the options of the input.
func (d *dealer) prepare(name string) error {
	// An inbox only reads the limit of this budget, to size its blocks, so the budget is closed at once. The limit is
	// the least memory that any load reads within.
	d.name, d.config = name, d.Opener.Config
	d.config.Budget, d.config.Warn = d.work.Split(d.share(maxTables)/4), d.warn
	d.config.Budget.Close()
	d.avro = d.config.Registry.Events(int(d.work.Limit() / 16))
	inbox, err := source.NewInbox(d.config, name, 0)
	if err == nil && !inbox.HasEvents() {
		return errs.Invalid("{InputOptions.Format} is %s, but only Debezium's events can be replicated: leave it out", d.config.Format)
	}
	return err
}

// Add implements source.Collector.
func (d *dealer) Add(ctx context.Context, m *message.Message) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	a, err := d.address(m)
	switch {
	case err != nil:
		err = d.reject(ctx, m, err)
	case a.Kind == debezium.Notice:
		d.notices++
	default:
		err = d.deal(ctx, m, &a)
	}
	if err == nil {
		d.pass(m.Partition, m.Offset+1)
	}
	return err
}

func (d *dealer) address(m *message.Message) (a debezium.Address, err error) {
	if d.consumer == nil {
		a, err = d.router.Record(m.Value)
	} else if key, value, notAvro := d.avro.JSON(m); notAvro != nil {
		return a, notAvro
	} else {
		a, err = d.router.Message(key, value)
		a.Topic = m.Topic
	}
	a.Key.Columns = d.renaming.Apply(a.Key.Columns)
	return a, err
}

// reject sets a message aside that belongs to no table, or returns the error that ends the reading.
func (d *dealer) reject(ctx context.Context, m *message.Message, reason error) error {
	bad := source.RejectMessage(m, reason)
	if d.Model.Rejects.Path == "" {
		return errs.Invalid("%s: %w; to set such messages aside, add {IngestOptions.Rejects} FILE", bad.Place(), reason)
	}
	d.rejected++
	return d.Model.Rejects.Add(ctx, bad)
}

func (d *dealer) deal(ctx context.Context, m *message.Message, a *debezium.Address) error {
	if err := d.survey(ctx, a); err != nil {
		return err
	}
	t, err := d.tableFor(ctx, a)
	if err != nil {
		return errs.Errorf("%s: %w", source.RejectMessage(m, err).Place(), err)
	}
	if t == nil && a.Kind == debezium.Truncation {
		d.hold(m, a)
	}
	if t == nil || a.Kind != debezium.Change && t.isReplay(a) {
		return nil
	}
	joins := a.Topic != "" && !slices.Contains(t.topics, d.topic(a.Topic))
	if joins {
		if err := d.join(ctx, t, d.topic(a.Topic)); err != nil {
			return err
		}
	}
	isRepeat, err := d.giveEarly(ctx, t, m, a)
	if err == nil && !isRepeat {
		err = d.put(ctx, t, m, a.Time)
	}
	if err != nil {
		return err
	}
	if joins && d.consumer != nil {
		return d.introduce(d.topic(a.Topic))
	}
	return nil
}

// put adds a message to a table's inbox. changed is when the database made the change.
func (d *dealer) put(ctx context.Context, t *table, m *message.Message, changed time.Time) error {
	if t.inbox.Len() == 0 {
		t.inbox.KeepIn(d.next.stash)
	}
	before := t.inbox.Size()
	if err := t.inbox.Add(ctx, m); err != nil {
		return err
	}
	t.lag.add(changed)
	d.count, d.size = d.count+1, d.size+t.inbox.Size()-before
	return nil
}

// Pass implements source.Collector.
func (d *dealer) Pass(p message.Partition, next int64) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.pass(p, next)
}

// Len implements source.Collector.
func (d *dealer) Len() int64 { return d.count }

// Size implements source.Collector.
func (d *dealer) Size() int64 { return d.size }

// IsEmpty implements source.Collector.
func (d *dealer) IsEmpty() bool { return d.count == 0 && !d.moved }

// Take implements source.Collector.
func (d *dealer) Take() (*round, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, t := range d.sorted() {
		d.recount(t)
		if t.inbox.Len() == 0 && t.sharesTopic() && time.Since(t.cutAt) < idleCommits {
			continue
		}
		if err := d.cut(t, &d.next.rest); err != nil {
			return nil, err
		}
	}
	taken := d.next
	d.next, d.count, d.size, d.moved = &round{stash: d.work.Stash(d.memory)}, 0, 0, false
	return taken, nil
}

// cut adds what a table's inbox has to some loads, with the offsets that its topics have reached.
func (d *dealer) cut(t *table, to *[]segment) error {
	for _, topic := range t.topics {
		for p, at := range topic.partitions {
			t.inbox.Pass(p, at.next)
		}
	}
	if t.inbox.IsEmpty() {
		return nil
	}
	messages, err := t.inbox.Take()
	if err == nil {
		t.cutAt, *to = time.Now(), append(*to, segment{t, messages, d.keptBy(t)})
		t.lag.cut()
	}
	return err
}

func (d *dealer) close() { d.next.Close() }

// round is the messages that are committed together.
type round struct {
	// The segments in first are committed one after another. Then the counts are stored, and then the segments in rest
	// are committed side by side.
	first, rest []segment
	counts      []tableCounts
	stash       *budget.Stash
}

// segment is the messages of one commit.
type segment struct {
	table    *table
	messages *source.Source
	// kept is the value of props.EarlyTruncatesKey that the commit stores, unless it is empty.
	kept string
}

// Close frees the messages.
func (r *round) Close() {
	for _, s := range slices.Concat(r.first, r.rest) {
		s.messages.Close()
	}
	r.stash.Close()
}
