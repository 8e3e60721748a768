package debezium

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// PostgreSQL logs only the replica identity of an old row, which by default is the primary key. Debezium fills the
// other columns of "before" with null or, where that is not allowed, with zero or the column's default.

// zeros are the fillers for a number, a string, a boolean, bytes and a UUID.
var zeros = []string{`0`, `0.0`, `""`, `false`, `"AA=="`, `"0"`, `"00000000-0000-0000-0000-000000000000"`}

func isZero(value []byte) bool {
	return slices.Contains(zeros, string(value)) || bytes.HasPrefix(value, []byte(`"1970-01-01`)) || bytes.HasPrefix(value, []byte(`"00:00:00`))
}

// identityAdvice ends the advice on a column that may hold a filler.
const identityAdvice = "if the source table's replica identity has the column, say so with the table property " + props.ReplicaIdentityKey + "=full"

// logged reports whether a column is known to be in the old rows of the event's source table.
func (d *Decoder) logged(column string) bool {
	if connector := string(d.extra("__source_connector")); connector != `"postgresql"` && connector != "" {
		return true
	}
	return slices.ContainsFunc(d.Identity, func(name string) bool {
		return strings.EqualFold(name, "full") || columns.Fold(name) == columns.Fold(column)
	})
}

// mayBeFiller reports whether a column of an old row may hold something other than the row's value. If strict is set, a
// value counts as a filler unless something shows that it is none.
func (d *Decoder) mayBeFiller(image object, from *connectType, column string, strict bool) bool {
	m := d.member(image, column)
	if isNull(m.value) || d.logged(column) {
		return isNull(m.value)
	}
	values := 0
	for _, other := range image {
		if isNull(other.value) || isPlaceholder(other.value) {
			continue
		}
		// Only the replica identity FULL has optional columns, so a real value in one shows that the whole row was
		// logged.
		if f := from.field(other.name); f != nil && f.Optional && !bytes.Equal(other.value, f.Default) {
			return false
		}
		values++
	}
	if values == 1 { // The identity has at least one column, so the only value is real.
		return false
	}
	if f := from.field(m.name); f != nil {
		return isZero(m.value) || bytes.Equal(m.value, f.Default)
	}
	return strict || isZero(m.value)
}

// checkOldKey refuses an event whose old row may not show the key, or is missing. It would then remove another row,
// or leave the old one in place.
func (d *Decoder) checkOldKey(from *connectType) *columns.Error {
	// The key of the Kafka message is the source table's primary key.
	primary, _ := d.messageKey()
	for _, column := range d.Key {
		if IsExtra(column) || d.member(primary, column).value != nil || d.logged(column) || len(d.before)+len(primary) == 0 {
			continue
		}
		if d.mayBeFiller(d.before, from, column, len(primary) > 0) {
			return &columns.Error{Column: column, Err: fmt.Errorf("the old row has no value of this key column, or only what may be a filler, as PostgreSQL "+
				"logs just the primary key: make that the table's key, or set REPLICA IDENTITY FULL on the source table; %s", identityAdvice)}
		}
	}
	return nil
}

// checkOldSequence refuses a delete whose sequence field may be a filler, since the row would then seem newer and stay.
func (d *Decoder) checkOldSequence(image object, from *connectType) *columns.Error {
	if d.Sequence == "" || IsExtra(d.Sequence) || slices.Contains(d.Key, d.Sequence) || !d.mayBeFiller(image, from, d.Sequence, true) {
		return nil
	}
	return &columns.Error{Column: d.Sequence, Err: fmt.Errorf("the delete carries no value of the sequence field, or only what may be a default, "+
		"and so cannot be ordered: make a field of the event the sequence field, such as __source_lsn or __offset, or set REPLICA IDENTITY FULL "+
		"on the source table; %s", identityAdvice)}
}

// messageKey returns the key that kcat printed beside the event, which is empty if there is none, and its schema.
func (d *Decoder) messageKey() (object, *connectType) { return d.openKey(d.event.outer.find("key")) }

func (d *Decoder) openKey(text []byte) (object, *connectType) {
	found, err := d.key.unwrap(text, isKey)
	if !found || err != nil {
		return nil, nil
	}
	from, err := d.schema(&d.key)
	if err != nil {
		return nil, nil
	}
	return d.rename(d.key.body), from
}
