package load

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/message"
	"github.com/nilas-io/nilas/internal/schema"
)

// A tombstone with a bare key, such as 7, removes a row only if its topic is keyed as the table is. The topic's other
// messages show whether it is, and the table remembers that, since a tombstone may come alone in a later run.

// opColumn returns the op column of an upsert. For plain messages it also lets tombstones remove rows, where the table's
// merge engine does that.
func (a *attempt) opColumn() string {
	if a.messages == nil || a.in.HasEvents() {
		return a.OpColumn
	}
	p := a.target.Table.Metadata.Properties()
	a.messages.Deletes = message.Deletes{}
	if !strings.EqualFold(cmp.Or(p[props.MergeEngineKey], props.Deduplicate), props.Deduplicate) || strings.EqualFold(p[props.TombstonesKey], props.SkipTombstones) {
		return a.OpColumn
	}
	d := message.Deletes{OpColumn: cmp.Or(a.OpColumn, message.OpColumn), Checks: map[string]*message.KeyCheck{}}
	d.Key = slices.DeleteFunc(schema.TopLevelKey(a.target.Columns), message.IsColumn)
	if len(d.Key) == 1 && !strings.EqualFold(p[props.TombstonesKey], props.TrustTombstones) {
		for partition := range a.messages.Reached {
			d.Checks[partition.Topic] = &message.KeyCheck{}
		}
	}
	a.messages.Deletes = d
	return d.OpColumn
}

// keyedTopics returns the value of props.KeyedTopicsKey that follows from a table's and from the attempt's messages.
func (a *attempt) keyedTopics(t *catalog.Table) (topics map[string]int, changed bool) {
	if _ = json.Unmarshal([]byte(t.Metadata.Properties()[props.KeyedTopicsKey]), &topics); topics == nil {
		topics = map[string]int{} // A value that cannot be read shows nothing.
	}
	for topic, check := range a.messages.Deletes.Checks {
		switch was, known := topics[topic]; {
		case known && was == 0:
		case check.Differed.Load():
			topics[topic], changed = 0, true
		case check.Agreed.Load() && was != a.bareKeyID():
			topics[topic], changed = a.bareKeyID(), true
		}
	}
	return topics, changed
}

// bareKeyID is the field id of the column that bare keys stand for.
func (a *attempt) bareKeyID() int {
	f, _ := a.target.Columns.FindFieldByName(a.messages.Deletes.Key[0])
	return f.ID
}

// checkTombstones refuses the attempt if it has taken a bare key for the table's without proof.
func (a *attempt) checkTombstones() error {
	if a.messages == nil {
		return nil
	}
	t, d := a.target.Table, a.messages.Deletes
	topics, _ := a.keyedTopics(t)
	for _, topic := range slices.Sorted(maps.Keys(d.Checks)) {
		id, known := topics[topic]
		if !d.Checks[topic].Relied.Load() || id == a.bareKeyID() {
			continue
		}
		why := "no message has shown that the topic's keys are"
		if known && id == 0 {
			why = "some of the topic's messages have keys that are not"
		} else if head := t.Metadata.CurrentSnapshot(); !d.Checks[topic].Wrote.Load() && (head == nil || head.Summary.Get("total-records") == "0") {
			continue // There is no row that the tombstone could mean.
		}
		way := "run: nilas alter " + t.Name + " --set"
		if a.target.IsNew {
			way = errs.Spell("add {Definition.Properties}")
		}
		return errs.Invalid("a tombstone of topic %s has a bare key, but %s the values of the key column %q, so its row is unknown. "+
			"To delete by such keys all the same, %s %s=%s. To skip tombstones and keep their rows, give the value %s instead",
			topic, why, d.Key[0], way, props.TombstonesKey, props.TrustTombstones, props.SkipTombstones)
	}
	return nil
}

// storeKeyChecks is a preparer that stores what the messages have shown of their keys.
func (a *attempt) storeKeyChecks(_ context.Context, current *catalog.Table, c *commit.Change) error {
	if a.messages == nil {
		return nil
	}
	if topics, changed := a.keyedTopics(current); changed {
		text, _ := json.Marshal(topics) // strings and numbers always encode
		properties := iceberg.Properties{}
		maps.Copy(properties, c.Properties)
		properties[props.KeyedTopicsKey], c.Properties = string(text), properties
	}
	return nil
}
