package replicate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/load"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	// maxTables bounds the memory that the inboxes hold beside their round's.
	maxTables = 5000
	// inboxMemory makes an inbox hand its messages to the round's stash in pieces of 8 KiB.
	inboxMemory = 64 << 10
)

// table is one table of the namespace. The dealer's mutex guards its fields, except for job and its measurements.
type table struct {
	name string
	// job and its measurements belong to whoever commits. meter is nil until the first segment.
	job      *load.Job
	measured context.Context
	meter    *store.Meter
	cost     load.Cost

	inbox *source.Inbox
	// key names the table's key columns. It is empty for a log.
	key []string
	// sources lists the source tables that it takes, and stored has its offsets when it was opened.
	sources string
	stored  map[string]int64

	topics []*topic
	// shared is the value of props.SharedTopicsKey, with the changes that are on their way.
	shared map[string]int
	// keeps is set once it has kept an early truncate of another table.
	keeps bool
	// keyName is that of the key's schema in the latest change, or nil before the first.
	keyName *string
	// warnedOfKey is set once an event's key has lacked a column of the table's.
	warnedOfKey bool
	// cutAt is the time of its latest segment.
	cutAt time.Time
	lag   backlog
}

func (d *dealer) sorted() []*table {
	return slices.SortedFunc(maps.Values(d.tables), func(a, b *table) int { return cmp.Compare(a.name, b.name) })
}

// tableFor returns the table of a message, or nil if the message could only remove rows from a table that does not exist.
func (d *dealer) tableFor(ctx context.Context, a *debezium.Address) (t *table, err error) {
	if a.Kind == debezium.Tombstone {
		return d.tombstoneFor(a), nil
	}
	if t = d.bySource[a.Source]; t == nil {
		if t, err = d.meet(ctx, a); t == nil || err != nil {
			return nil, err
		}
		d.bySource[a.Source] = t
	}
	if a.Kind == debezium.Truncation {
		return t, nil
	}
	if t.keyName == nil || *t.keyName != a.Key.Name {
		t.keyName = new(a.Key.Name)
	}
	return t, d.checkKey(t, a)
}

// meet finds the table of a source table that has had no event in this run.
func (d *dealer) meet(ctx context.Context, a *debezium.Address) (*table, error) {
	name := d.naming.of(a.Source)
	t := d.tables[name]
	if t == nil {
		stored, err := d.Model.Catalog.Load(ctx, name)
		switch missing := errors.Is(err, errs.ErrNotFound); {
		case missing && a.Kind == debezium.Truncation:
			return nil, nil
		case err != nil && !missing:
			return nil, err
		}
		if t, err = d.openTable(ctx, name, stored, a); err != nil {
			return nil, err
		}
	}
	// A field of the event in the key may tell source tables apart. The load judges that.
	if t.sources = cmp.Or(t.sources, a.Source.Name); debezium.Listed(t.sources, a.Source.Name) || slices.ContainsFunc(t.key, debezium.IsExtra) {
		return t, nil
	}
	return nil, errs.Invalid("the source tables %s and %s would both become %s, and their rows would replace each other. "+
		"Tell them apart with {ReplicateOptions.TableName}, as in '%s'. If they are meant to be one table, list both with "+
		"'nilas alter': {AlterOptions.Set} %s", t.sources, a.Source.Name, name, "{db}_{schema}_{table}",
		shellescape.Quote(props.SourceTablesKey+"="+t.sources+","+a.Source.Name))
}

// openTable readies a table. stored is nil if it is to be created for the event first.
func (d *dealer) openTable(ctx context.Context, name string, stored *catalog.Table, first *debezium.Address) (_ *table, err error) {
	if len(d.tables) == maxTables {
		return nil, errs.Invalid("the events are of more than %d tables, which is the limit: divide the topics among several runs", maxTables)
	}
	t := &table{name: name, job: new(d.Model)}
	j, config := t.job, d.config
	j.Name, j.Table, j.Mode, j.EvolveSchema, j.CreateEmpty, j.OneOfMany = name, stored, load.Upsert, true, true, true
	j.Progress = func(stage string, done, total int64) { d.Progress(name, stage, done, total) }
	j.Warn = func(text string) { d.Model.Warn(name + ": " + text) }
	j.Committed = func(res load.Result, cost load.Cost) { d.committed(t, res, cost) }
	if stored == nil {
		err = d.define(t, first)
		config.Nanoseconds = j.Definition.FormatVersion >= 3
	} else {
		err = cmp.Or(t.adopt(stored), d.recall(t, stored.Metadata.Properties()[props.EarlyTruncatesKey]))
		config.Nanoseconds = stored.Metadata.Version() >= 3
	}
	if err != nil {
		return nil, err
	}
	if j.Log = len(t.key) == 0; j.Log {
		j.Mode = load.Append
		if d.consumer == nil && j.Offsets.Column == "" {
			return nil, errs.Invalid("%s would be a log of changes, but the events come without offsets, so each replay would double its rows: "+
				"read them from a kafka:// source or with kcat -J, or name a field that numbers them with {ReplicateOptions.OffsetColumn}", name)
		}
	}
	state, err := j.OpenEvents(ctx)
	if err != nil {
		return nil, err
	}
	if t.stored = state.Highest(j.Offsets); d.consumer != nil {
		t.stored = state.Highest(checkpoint.Kafka)
	}
	if t.inbox, err = source.NewInbox(config, d.name, inboxMemory); err != nil {
		return nil, err
	}
	d.tables[name] = t
	return t, nil
}

// define gives a new table the key of its first event. Without one it becomes a log.
func (d *dealer) define(t *table, first *debezium.Address) error {
	def := &t.job.Definition
	t.key, t.sources = first.Key.Columns, def.Properties[props.SourceTablesKey]
	switch {
	case first.Key.Err != nil:
		return errs.Invalid("the key of the event cannot be read (%w), so that of %s is unknown: "+
			"set the connector's key.converter as its value.converter, or create the table with its key beforehand", first.Key.Err, t.name)
	case len(t.key) > 0:
		def.Key = formatKey(t.key)
		return nil
	case first.Key.Unknown:
		return errs.Invalid("the event comes without its message's key, so the key of %s is unknown: "+
			"read the events from a kafka:// source or with kcat -J, or create the table with its key beforehand", t.name)
	}
	fields := debezium.LogFields(d.consumer != nil || first.Numbered)
	if declared, _ := def.Parse(); declared.Columns != nil {
		fields = append(slices.DeleteFunc(fields, func(f iceberg.NestedField) bool {
			_, err := schema.Find(declared.Columns, f.Name)
			return err == nil
		}), declared.Columns.Fields()...)
	}
	sc, err := schema.New(fields)
	if err == nil {
		def.Schema = schema.FormatSchema(sc)
	}
	return err
}

// adopt takes a table as it is, whoever has defined it.
func (t *table) adopt(stored *catalog.Table) error {
	sc := stored.Schema()
	if text, has := stored.Metadata.Properties()[props.SharedTopicsKey]; has && json.Unmarshal([]byte(text), &t.shared) != nil {
		return errs.Invalid("the property %s of %s is damaged: remove it with 'nilas alter'", props.SharedTopicsKey, t.name)
	}
	t.job.Definition, t.sources = ingest.Definition{Schema: t.job.Definition.Schema}, stored.Metadata.Properties()[props.SourceTablesKey]
	t.key = append(t.key, schema.TopLevelKey(sc)...)
	if _, isLog := sc.FindFieldByName(debezium.OpColumn); len(t.key) == 0 && !isLog {
		return errs.Invalid("table %s has neither a key nor the column %s that a log of changes has: "+
			"give it one with '{nilas alter %[1]s AlterOptions.Key} COLUMNS', or replicate into another namespace", t.name, debezium.OpColumn)
	}
	return nil
}

// checkKey refuses an event whose key has a column that the table's lacks. Different rows would then replace each other.
// A table whose key has more columns gets a warning, since a user may have chosen that.
func (d *dealer) checkKey(t *table, a *debezium.Address) error {
	names := a.Key.Columns
	switch {
	case len(t.key) == 0 || slices.Equal(t.key, names) || a.Key.Unknown || a.Key.Err != nil:
	case lacksAny(t.key, names):
		return errs.Invalid("the source table %s has the key (%s), but %s has (%s), so different rows could replace each other. "+
			"If the source's key has changed, or a column of it was renamed, do the same with 'nilas alter' and start again",
			a.Source.Name, formatKey(names), t.name, formatKey(t.key))
	case !t.warnedOfKey && lacksAny(names, slices.DeleteFunc(slices.Clone(t.key), debezium.IsExtra)):
		t.warnedOfKey = true
		d.warn(fmt.Sprintf("the key of the source table %s is (%s), but that of %s is (%s): the rows stay right only while those columns "+
			"are unique and never change", a.Source.Name, cmp.Or(formatKey(names), "none"), t.name, formatKey(t.key)))
	}
	return nil
}

// lacksAny reports whether a key lacks one of some columns.
func lacksAny(key, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(key, func(have string) bool { return columns.Fold(have) == columns.Fold(name) })
	})
}

func formatKey(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = syntax.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// isReplay reports whether a tombstone or a truncate of a pipe is behind the table's offsets. If it came before the
// table's first row, no earlier run has loaded it, and the load would take it for a record of another stream.
func (t *table) isReplay(a *debezium.Address) bool {
	if !a.Numbered || t.job.NewStream || t.job.Offsets.Column != debezium.Column(kcatOffsets.Column) {
		return false
	}
	stored, has := t.stored[checkpoint.Partition(a.Topic, a.Partition)]
	return has && a.Offset <= stored
}
