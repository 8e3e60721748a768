package debezium

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kind says what a message is.
type Kind int

// The kinds of message.
const (
	// Notice is about no row: a heartbeat, the start or end of a transaction, a change of schema, a notification, or a
	// message that an application wrote to the log.
	Notice Kind = iota
	// Change is an insert, an update, a delete or a snapshot's read.
	Change
	Truncation
	Tombstone
)

// Address is what it takes to hand a message to its table.
type Address struct {
	Kind Kind
	// Source and Time, which is when the database made the change, are set for a change and a truncate.
	Source Source
	Time   time.Time
	Key    Key
	// Topic, Partition and Offset are what kcat printed beside a record, and Numbered is set if it printed them all.
	Topic, Partition string
	Offset           int64
	Numbered         bool
}

// Key describes the key of a message, and not its values.
type Key struct {
	// Columns is empty if the source table has no key, or if Unknown is set.
	Columns []string
	// Name is that of the key's schema, if it has one. It is usually made from the source table's.
	Name string
	// Unknown is set if the event came without its key, and Err if with one that is no JSON object.
	Unknown bool
	Err     error
}

// Router reads the addresses of messages. The zero value is ready for use.
type Router struct {
	event, key message
	inner      object
}

var errNoSource = errors.New(`the event does not name its table in "source"`)

// Record reads a record of a file or a pipe, which has its key only if kcat -J has wrapped it.
func (r *Router) Record(text []byte) (Address, error) {
	a, err := r.address(text)
	outer := r.event.outer
	topic, named := unquote(outer.find("topic"))
	offset, noOffset := strconv.ParseInt(string(outer.find("offset")), 10, 64)
	a.Topic, a.Partition, a.Offset = string(topic), string(outer.find("partition")), offset
	a.Numbered = named && noOffset == nil && !isNull(outer.find("partition"))
	if key := outer.find("key"); key == nil {
		a.Key.Unknown = true
	} else if a.Kind != Notice {
		a.Key = r.describe(key)
	}
	return a, err
}

// Message reads a message of Kafka.
func (r *Router) Message(key, value []byte) (Address, error) {
	a, err := r.address(value)
	if a.Kind != Notice {
		a.Key = r.describe(key)
	}
	return a, err
}

func (r *Router) address(text []byte) (a Address, _ error) {
	switch found, err := r.event.unwrap(bytes.TrimSpace(text), func(o object) bool { return isEnvelope(o) || isNotice(o) }); {
	case errors.Is(err, errNoEvent):
		return a, errors.New(`it is not a Debezium change event, which has an "op" and a "source"; the connector must not flatten its events`)
	case err != nil:
		return a, err
	case !found:
		return Address{Kind: Tombstone}, nil
	}
	op, _ := unquote(r.event.body.find("op"))
	if !isEnvelope(r.event.body) || strings.EqualFold(string(op), "m") {
		return a, nil
	}
	r.inner.parse(r.event.body.find("source"))
	field := func(name string) string {
		text, _ := unquote(r.inner.find(name))
		return string(text)
	}
	a.Source = Source{
		Name:      string(sourceName(r.inner, nil)),
		Connector: field("name"), Database: field("db"), Keyspace: field("keyspace"), Schema: field("schema"), Table: field("table"),
	}
	if a.Source.Table == "" {
		return Address{}, errNoSource
	}
	if ms, err := strconv.ParseInt(string(r.inner.find("ts_ms")), 10, 64); err == nil && ms > 0 {
		a.Time = time.UnixMilli(ms)
	}
	if a.Kind = Change; strings.EqualFold(string(op), Truncate) {
		a.Kind = Truncation
	}
	return a, nil
}

// notices has, for each kind of notice, members that it always has. A heartbeat has nothing but its time.
var notices = [][]string{
	{"status", "id", "event_count"}, {"source", "ddl"}, {"source", "tableChanges"}, {"aggregate_type", "additional_data"},
}

func isNotice(o object) bool {
	return len(o) == 1 && o.find("ts_ms") != nil || slices.ContainsFunc(notices, func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return o.find(name) == nil })
	})
}

func (r *Router) describe(text []byte) (k Key) {
	if _, k.Err = r.key.unwrap(bytes.TrimSpace(text), isKey); k.Err != nil {
		return k
	}
	for _, m := range r.key.body {
		// A transformation that sends several tables to one topic adds a field that no row has.
		if !bytes.HasPrefix(m.name, []byte("__dbz__")) {
			k.Columns = append(k.Columns, string(m.name))
		}
	}
	if r.inner.parse(r.key.schema) {
		name, _ := unquote(r.inner.find("name"))
		k.Name = string(name)
	}
	return k
}
