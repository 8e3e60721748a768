package debezium

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

const (
	// prefix starts the name of a column that is filled from the event, and not from its row.
	prefix = "__"
	// OpColumn says what a row does. It has the event's op, or Moved.
	OpColumn = prefix + "op"
	// DeletedColumn is what marks the deletes among flattened events.
	DeletedColumn = prefix + "deleted"
	// Moved is the op that removes the old key of an update which changed it. The new row follows, at the same offset.
	Moved = "-U"
	// Read is the op of a snapshot's row, and Truncate that of a row without a key, which empties the table.
	Read, Truncate = "r", "t"
)

// Column returns the column that a field of the event fills: __offset for offset, __source_lsn for source.lsn.
func Column(path string) string {
	return prefix + strings.ReplaceAll(strings.TrimPrefix(path, prefix), ".", "_")
}

// IsExtra reports whether a column is filled from the event, and not from its row.
func IsExtra(column string) bool { return strings.HasPrefix(column, prefix) }

// Table is what events are applied to.
type Table struct {
	// Key names the top-level columns that hold the key, and Sequence the sequence field, if there is one.
	Key      []string
	Sequence string
	// NullKeeps is set if a null leaves a column as it is. Such a table takes no deletes.
	NullKeeps bool
	// Identity names the columns of an old row that the source logs, according to the user, or is "full" for all of
	// them.
	Identity []string
	// Offsets names the columns that number the events, which every one must fill.
	Offsets []string
	// Widened has the ids of the doubles whose source was a float and has become a double.
	Widened []int
	// Log is set if the table has no key, and keeps a row for each change.
	Log bool
}

// Decoder reads one event after another. What it returns lasts until the next.
type Decoder struct {
	Table
	// Encodings is the result of ParseEncodings.
	Encodings map[string]string
	// Renaming applies to the columns of the source table.
	Renaming columns.Renaming

	root *target
	// extras are the columns that start with prefix.
	extras []*target
	// tracked is set if the columns include Tracks.
	tracked bool
	schemas *schemaCache
	// stated is the row type that Sample last returned. noted is the text of a schema whose events Note can pass over.
	stated *connectType
	noted  []byte

	event, key                   message
	before, after, source, inner object
	// unchanged lists, as JSON, the places of the columns for which the event has a placeholder.
	unchanged []byte
	buffers   [2][]byte
	scanner   jsonscan.Scanner
}

// NewDecoder checks the options of change events. A decoder that has read nothing may be copied.
func NewDecoder(encodings map[string]string, renaming columns.Renaming) (*Decoder, error) {
	if renaming.ByPosition() {
		return nil, errs.Invalid("the columns of a change event have no fixed order; give {InputOptions.Rename} and {InputOptions.Ignore} their names")
	}
	parsed, err := ParseEncodings(encodings)
	return &Decoder{Encodings: parsed, Renaming: renaming, schemas: &schemaCache{}}, err
}

// Bind sets the columns that Rows writes for.
func (d *Decoder) Bind(fields []iceberg.NestedField) {
	d.root = newTarget(iceberg.NestedField{Type: &iceberg.StructType{FieldList: fields}}, "", d.Encodings)
	for place, t := range d.root.children {
		t.place, t.isKey = place, slices.Contains(d.Key, t.Name)
		if d.tracked = d.tracked || t.Name == lsnTrack; IsExtra(t.Name) && !isTrack(t.Name) {
			if unit := t.Name[strings.LastIndexByte(t.Name, '_')+1:]; units[unit] > 0 && t.encoding == "" {
				t.encoding = unit
			}
			if t.Name == prefix+"ts" && t.encoding == "" {
				t.encoding = "ms" // the time of Kafka's message
			}
			d.extras = append(d.extras, t)
		}
	}
}

// open takes an event apart. The op of a tombstone is empty.
func (d *Decoder) open(text []byte) (op string, row *connectType, err error) {
	d.before, d.after, d.source, d.unchanged = d.before[:0], d.after[:0], d.source[:0], d.unchanged[:0]
	if found, err := d.event.unwrap(text, isEnvelope); !found {
		return "", nil, err
	}
	envelope, err := d.schema(&d.event)
	if err != nil {
		return "", nil, err
	}
	body := d.event.body
	name, _ := unquote(body.find("op"))
	d.event.parse(&d.source, body.find("source"))
	d.event.parse(&d.before, body.find("before"))
	hasAfter := d.event.parse(&d.after, body.find("after"))
	d.before, d.after = d.rename(d.before), d.rename(d.after)
	switch op = strings.ToLower(string(name)); op {
	case "c", "r", "u":
		if !hasAfter {
			return "", nil, fmt.Errorf(`the event has the op %q, but no row in "after"; MongoDB's documents, which come as text, cannot be read`, op)
		}
	case "d", "m", Truncate:
	default:
		return "", nil, fmt.Errorf("the op %.40s is unknown: Debezium's are c, r, u, d, t and m", body.find("op"))
	}
	if row = envelope.field([]byte("after")); row != nil && row.Type != "struct" {
		row = nil
	}
	return op, row, nil
}

// Rows returns the rows of an event: none, one, or for a changed key two.
func (d *Decoder) Rows(text []byte) ([][]byte, *columns.Error) {
	op, from, err := d.open(text)
	switch {
	case err != nil:
		return nil, &columns.Error{Err: err}
	case op == "m": // a message that an application wrote to the log
		return nil, nil
	case d.Log:
		return d.logRows(op, from)
	case op == "" || op == "d":
		return d.removal(op, from)
	}
	var fault *columns.Error
	switch op {
	case Truncate:
		d.after = d.after[:0]
	case "u":
		if fault = d.checkOldKey(from); fault != nil {
			return nil, fault
		}
	}
	if d.buffers[1], fault = d.row(d.buffers[1], op, d.after, from); fault != nil {
		return nil, fault
	}
	switch {
	case op == "u" && d.hasKey(d.before) && slices.ContainsFunc(d.Key, func(name string) bool {
		return !bytes.Equal(d.member(d.before, name).value, d.member(d.after, name).value)
	}):
		if d.buffers[0], fault = d.row(d.buffers[0], Moved, d.identity(d.before, d.after), from); fault != nil {
			return nil, fault
		}
		return d.buffers[:], nil
	case op == "c" && d.tracked && d.origin(from):
		return d.buffers[:], nil
	}
	return d.buffers[1:], nil
}

// removal returns the row of a delete or a tombstone. A tombstone is applied too, since it is all that is left of a
// delete once Kafka has compacted the topic. One that cannot be applied is skipped, as it usually follows its delete.
func (d *Decoder) removal(op string, from *connectType) (_ [][]byte, fault *columns.Error) {
	image := d.before
	if !d.hasKey(image) {
		image, from = d.messageKey()
		switch usable := d.hasKey(image); {
		case op == "" && (!usable || d.NullKeeps || d.Sequence != "" && isNull(d.extra(d.Sequence))):
			return nil, nil
		case !usable:
			return nil, &columns.Error{Err: fmt.Errorf(`the delete lacks the key (%s) in "before": give the source table a replica identity that has it, `+
				`or read the messages with kcat -J`, strings.Join(d.Key, ", "))}
		}
	} else if fault = d.checkOldKey(from); fault != nil {
		return nil, fault
	}
	if fault = d.checkOldSequence(image, from); fault != nil {
		return nil, fault
	}
	if d.buffers[0], fault = d.row(d.buffers[0], d.removalOp(), d.identity(image, image), from); fault != nil {
		return nil, fault
	}
	return d.buffers[:1], nil
}

// member returns the member of a row that fills a column, which is empty if there is none.
func (d *Decoder) member(image object, column string) member {
	if value := image.find(column); value != nil {
		return member{[]byte(column), value}
	}
	for _, m := range image {
		if t := d.root.child(m.name); t != nil && t.Name == column {
			return m
		}
	}
	return member{}
}

func (d *Decoder) hasKey(image object) bool {
	return len(image) > 0 && !slices.ContainsFunc(d.Key, func(name string) bool {
		return isNull(d.member(image, name).value) && isNull(d.extra(name))
	})
}

// identity returns the key of one image and the sequence field of another. The rest of an old row may be unavailable.
func (d *Decoder) identity(keyed, ordered object) (image object) {
	for _, name := range d.Key {
		image = append(image, d.member(keyed, name))
	}
	if d.Sequence != "" && !slices.Contains(d.Key, d.Sequence) {
		image = append(image, d.member(ordered, d.Sequence))
	}
	return slices.DeleteFunc(image, func(m member) bool { return m.value == nil })
}

// extra returns the field of the event that fills a column, or nil.
func (d *Decoder) extra(column string) []byte {
	name, ok := strings.CutPrefix(column, prefix)
	if !ok {
		return nil
	}
	for _, o := range []object{d.event.outer, d.event.body} {
		if value := o.find(name); value != nil {
			return value
		}
	}
	if block, field, _ := strings.Cut(name, "_"); block == "source" {
		return d.source.find(field)
	} else if d.inner.parse(d.event.body.find(block)) {
		return d.inner.find(field)
	}
	return nil
}

// row writes the JSON of one row over buf: the members of image, the columns that the event fills, and any tracks.
func (d *Decoder) row(buf []byte, op string, image object, from *connectType) ([]byte, *columns.Error) {
	buf = append(buf[:0], '{')
	add := func(m member, from *connectType, to *target) *columns.Error {
		out, err := d.appendValue(append(appendQuoted(buf, m.name), ':'), m.value, from, to)
		if err != nil {
			return &columns.Error{Column: string(m.name), Value: bytes.Clone(bytes.Trim(m.value, `"`)), Err: err}
		}
		buf = append(out, ',')
		return nil
	}
	for i, m := range image {
		to := d.root.childAt(i, m.name)
		if to != nil && isPlaceholder(m.value) {
			m.value, d.unchanged = null, append(strconv.AppendInt(d.unchanged, int64(to.place), 10), ',')
		}
		if fault := add(m, from.fieldAt(i, m.name), to); fault != nil {
			return buf, fault
		}
	}
	for _, t := range d.extras {
		var value []byte
		switch t.Name {
		case OpColumn:
			value = appendQuoted(nil, []byte(op))
		case tableColumn:
			value = d.sourceTable()
		case statedColumn:
			value = strconv.AppendBool(nil, d.event.schema != nil)
		default:
			value = d.extra(t.Name)
		}
		// A truncate must tell which snapshot reads came after it, so those get a position too. They get none if the
		// column orders or numbers the events, since it would put them in the wrong place.
		if t.Name == LSNColumn && isNull(value) && t.Name != d.Sequence && !slices.Contains(d.Offsets, t.Name) {
			value = d.lsn()
		}
		if isNull(value) && slices.Contains(d.Offsets, t.Name) {
			return buf, &columns.Error{Err: fmt.Errorf("the event has no field %q to take its offset from; kcat -J gives it topic, partition and offset", t.Name[len(prefix):])}
		}
		if value == nil || image.find(t.Name) != nil {
			continue
		}
		if fault := add(member{[]byte(t.Name), value}, nil, t); fault != nil {
			return buf, fault
		}
	}
	if d.tracked {
		buf = d.appendTracks(buf)
	}
	return append(bytes.TrimSuffix(buf, []byte(",")), '}'), nil
}

// Sample returns what an event shows of a new table. stated is the type of its row, unless the event before had the
// same schema. row is a JSON object of the values that no schema covers.
func (d *Decoder) Sample(text []byte) (stated *iceberg.StructType, row []byte, _ *columns.Error) {
	op, from, err := d.open(text)
	if err != nil {
		return nil, nil, &columns.Error{Err: err}
	}
	if op == "" || op == "m" || op == Truncate && from == nil {
		return nil, nil, nil
	}
	if from != nil && from != d.stated {
		stated, d.stated = d.describe(from), from
	}
	image := d.after
	if op == "d" {
		image = d.before
	}
	if from != nil {
		image = image[:0]
	}
	if value := d.extra(d.Sequence); value != nil {
		if isNull(value) && d.Sequence == LSNColumn {
			value = []byte("0") // The reads of an incremental snapshot do not show that it is a number.
		}
		image = append(image, member{[]byte(d.Sequence), value})
	}
	row = append(d.buffers[0][:0], '{')
	for _, m := range image {
		var o object
		if isPlaceholder(m.value) {
			m.value = null
		} else if o.parse(m.value) && len(o) == 2 && o.find("scale") != nil && o.find("value") != nil {
			m.value = []byte(`"text"`) // a decimal with its own scale
		}
		row = append(append(append(appendQuoted(row, m.name), ':'), m.value...), ',')
	}
	d.buffers[0] = append(bytes.TrimSuffix(row, []byte(",")), '}')
	return stated, d.buffers[0], nil
}
