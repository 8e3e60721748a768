package metadata

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
)

// Snapshot is the state of a table's rows after one commit.
type Snapshot struct {
	SnapshotID       int64  `json:"snapshot-id"`
	ParentSnapshotID *int64 `json:"parent-snapshot-id,omitempty"`
	// SequenceNumber is 0 for a snapshot that was made in format version 1.
	SequenceNumber int64  `json:"sequence-number"`
	TimestampMs    int64  `json:"timestamp-ms"`
	ManifestList   string `json:"manifest-list,omitempty"`
	// ManifestLocations takes the place of the manifest list in the oldest tables.
	ManifestLocations []string `json:"manifests,omitzero"`
	Summary           Summary  `json:"summary,omitzero"`
	SchemaID          *int     `json:"schema-id,omitempty"`
	// FirstRowID and AddedRows give the row ids that the snapshot assigned, from format version 3 on.
	FirstRowID *int64 `json:"first-row-id,omitempty"`
	AddedRows  *int64 `json:"added-rows,omitempty"`
}

// Operation is the kind of change that a snapshot made.
type Operation string

const (
	OpAppend    Operation = "append"
	OpReplace   Operation = "replace"
	OpOverwrite Operation = "overwrite"
	OpDelete    Operation = "delete"
)

const operationKey = "operation"

// Summary is what a snapshot's writer recorded about it. A snapshot of format version 1 may have the zero Summary.
type Summary struct {
	Operation Operation
	// text is a JSON object of strings.
	text string
}

// NewSummary returns the summary for a new snapshot.
func NewSummary(op Operation, properties iceberg.Properties) Summary {
	all := iceberg.Properties{}
	maps.Copy(all, properties)
	all[operationKey] = string(op)
	text, _ := json.Marshal(all) // Strings can always be encoded.
	return Summary{op, string(text)}
}

// Mentions reports whether the summary may have a key that contains a word, without parsing it. The word consists of
// letters, digits, dots, dashes and underscores.
func (s Summary) Mentions(word string) bool {
	return strings.Contains(s.text, word) || strings.Contains(s.text, `\u`)
}

// Get returns one value of the summary, or "" if the summary lacks the key, which is a word as for Mentions.
func (s Summary) Get(key string) (value string) {
	if !s.Mentions(key) {
		return ""
	}
	r := reader{data: []byte(s.text)}
	for name := range r.fields {
		if string(name) == key {
			value = string(r.text())
		} else {
			r.quoted()
		}
	}
	return value
}

// Properties parses the summary, and returns all of it but the operation.
func (s Summary) Properties() iceberg.Properties {
	all := iceberg.Properties{}
	_ = json.Unmarshal([]byte(s.text), &all) // The text was checked when it was read. The zero Summary has none.
	delete(all, operationKey)
	return all
}

func (s Summary) MarshalJSON() ([]byte, error) { return []byte(s.text), nil }

func (s *Snapshot) UnmarshalJSON(text []byte) error {
	r := reader{data: text}
	*s = r.snapshot().value
	return r.err
}

// snapshot reads a snapshot. Its manifest list and its summary are parts of the JSON that it keeps.
func (r *reader) snapshot() *kept[Snapshot] {
	var (
		entry          = &kept[Snapshot]{}
		s              = &entry.value
		hasID, hasTime bool
		list, summary  [2]int
	)
	r.peek()
	start := r.at
	for name := range r.fields {
		switch string(name) {
		case "snapshot-id":
			s.SnapshotID, hasID = r.id(), true
		case "timestamp-ms":
			s.TimestampMs, hasTime = r.long(), true
		case "parent-snapshot-id":
			s.ParentSnapshotID = r.optional((*reader).id)
		case "sequence-number":
			if !r.null() {
				s.SequenceNumber = r.long()
			}
		case "manifest-list":
			r.peek()
			list[0] = r.at - start
			r.quoted()
			list[1] = r.at - start
		case "manifests":
			s.ManifestLocations = r.texts()
		case "summary":
			if !r.null() {
				summary[0] = r.at - start
				s.Summary.Operation = r.operation()
				summary[1] = r.at - start
			}
		case "schema-id":
			if !r.null() {
				s.SchemaID = new(int(r.long()))
			}
		case "first-row-id":
			s.FirstRowID = r.optional((*reader).long)
		case "added-rows":
			s.AddedRows = r.optional((*reader).long)
		default:
			r.value()
		}
	}
	if !hasID || !hasTime {
		r.fail("a snapshot lacks its snapshot-id or its timestamp-ms")
	}
	if r.err != nil {
		return entry
	}
	entry.text = string(r.data[start:r.at])
	s.Summary.text, s.ManifestList = entry.text[summary[0]:summary[1]], unquote(entry.text[list[0]:list[1]])
	if s.ManifestList != "" {
		s.ManifestLocations = nil
	}
	return entry
}

// unquote returns the value of a JSON string that has been checked, and "" for anything else.
func unquote(quoted string) string {
	switch {
	case !strings.HasPrefix(quoted, `"`):
		return ""
	case strings.Contains(quoted, `\`):
		return string((&reader{data: []byte(quoted)}).text())
	}
	return quoted[1 : len(quoted)-1]
}

// operation checks a summary and returns its operation. As in Java, a summary that names none is an overwrite.
func (r *reader) operation() (op Operation) {
	for name := range r.fields {
		if string(name) != operationKey {
			r.quoted()
			op = cmp.Or(op, OpOverwrite)
		} else if op = Operation(r.text()); op == "" {
			r.fail("a snapshot's operation is empty")
		}
	}
	return op
}

// logEntry reads an entry of the snapshot log. It keeps the JSON only if that says more than the value.
func (r *reader) logEntry() (entry kept[SnapshotLogEntry]) {
	r.peek()
	start, others := r.at, false
	var hasID, hasTime bool
	for name := range r.fields {
		switch string(name) {
		case "snapshot-id":
			entry.value.SnapshotID, hasID = r.id(), true
		case "timestamp-ms":
			entry.value.TimestampMs, hasTime = r.long(), true
		default:
			r.value()
			others = true
		}
	}
	if r.err == nil && (others || !hasID || !hasTime) {
		entry.text = string(r.data[start:r.at])
	}
	return entry
}
