package replicate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// A truncate has no key to create its table with, but it cannot be dropped: the rows that it removes may still come from
// other partitions. So an early truncate is held until its table has committed it. The other tables of its topic pass it
// meanwhile, and a restart would not read it again. The first of them to do so keeps it, in the commit of those offsets.

// early is a held truncate, as props.EarlyTruncatesKey stores it. Changed is when the database made it, and Time is
// the message's. Both are in milliseconds since 1970.
type early struct {
	Source  debezium.Source `json:"source"`
	Topic   string          `json:"topic"`
	Changed int64           `json:"changed"`
	// Partition has no topic if the message came from a file or a pipe.
	Partition message.Partition `json:"partition"`
	Offset    int64             `json:"offset"`
	Time      int64             `json:"time"`
	Value     []byte            `json:"value"`

	// keeper is the table that stores it, or nil. given is set once it is in its own table's inbox.
	keeper *table
	given  bool
}

// hold notes the truncate of a source table that has no table yet.
func (d *dealer) hold(m *message.Message, a *debezium.Address) {
	value := m.Value
	if d.consumer != nil {
		_, value, _ = d.avro.JSON(m) // It has succeeded for the address. A later run may not know the Avro schema.
	}
	d.holdLatest(&early{
		Source: a.Source, Topic: a.Topic, Changed: a.Time.UnixMilli(),
		Partition: m.Partition, Offset: m.Offset, Time: m.Time.UnixMilli(), Value: slices.Clone(value),
	})
}

func (d *dealer) holdLatest(e *early) {
	if earlier := d.early[e.Source]; earlier == nil && len(d.early) < maxTables {
		d.early[e.Source] = e
	} else if earlier != nil && e.Changed >= earlier.Changed {
		d.early[e.Source], e.keeper = e, cmp.Or(e.keeper, earlier.keeper)
	}
}

// recall holds the truncates that a table has kept in earlier runs.
func (d *dealer) recall(t *table, stored string) error {
	var kept []early
	if t.keeps = stored != ""; t.keeps && json.Unmarshal([]byte(stored), &kept) != nil {
		return errs.Invalid("the property %s of %s is damaged: remove it with 'nilas alter'", props.EarlyTruncatesKey, t.name)
	}
	for _, e := range kept {
		e.keeper = t
		d.holdLatest(&e)
	}
	return nil
}

// giveEarly puts a held truncate ahead of its table's first message. It reports whether m is that truncate, read again.
func (d *dealer) giveEarly(ctx context.Context, t *table, m *message.Message, a *debezium.Address) (isRepeat bool, err error) {
	e := d.early[a.Source]
	if e == nil || len(t.stored) > 0 || e.Partition.Topic != m.Topic || e.Partition.TopicID != m.TopicID {
		return false, nil
	}
	if t.inbox.Len() == 0 && t.cutAt.IsZero() {
		p := e.Partition
		p.File, e.given = m.File, true
		err = d.put(ctx, t, &message.Message{Partition: p, Offset: e.Offset, Time: time.UnixMilli(e.Time), Value: e.Value}, time.UnixMilli(e.Changed))
	}
	if d.consumer == nil {
		return e.given && bytes.Equal(m.Value, e.Value), err // The line has the offset.
	}
	return e.given && m.Partition == e.Partition && m.Offset == e.Offset, err
}

// keptBy returns the value of props.EarlyTruncatesKey for a table's next commit, or "" if it has never kept a truncate.
func (d *dealer) keptBy(t *table) string {
	kept := []*early{}
	for _, e := range d.early {
		if e.keeper == nil && slices.Contains(t.topics, d.topics[e.Topic]) && d.naming.of(e.Source) != t.name {
			// A table that had passed the truncate before this run may have nothing to commit.
			stored, has := t.stored[checkpoint.Partition(e.Partition.Topic, e.Partition.TopicID, strconv.Itoa(int(e.Partition.Number)))]
			if !has || stored < e.Offset {
				e.keeper = t
			}
		}
		if e.keeper == t {
			kept, t.keeps = append(kept, e), true
		}
	}
	if !t.keeps {
		return ""
	}
	slices.SortFunc(kept, func(a, b *early) int { return cmp.Compare(a.Source.Name, b.Source.Name) })
	text, _ := json.Marshal(kept) // Strings, bytes and numbers always encode.
	return string(text)
}

// release forgets the truncates of a table that has made a commit.
func (d *dealer) release(t *table) {
	maps.DeleteFunc(d.early, func(source debezium.Source, _ *early) bool { return d.naming.of(source) == t.name })
}
