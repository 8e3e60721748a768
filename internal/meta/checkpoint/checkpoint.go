// Package checkpoint remembers what has been loaded into a table: the offsets of streams, idempotency keys, and the
// position of change events in their source.
//
// A commit that loads something says in its snapshot's summary what it changed, in a form that can be undone. The
// same commit sets a table property to the whole state and to the id of that snapshot, the anchor. The state at any
// other snapshot follows by undoing from the anchor back to their common ancestor, and redoing from there:
//
//	A ── B ── C    C is the anchor
//	     └─── D    main, after another engine rolled back to B and appended: undo C, redo D
//
// So a branch's ancestry decides, and the property stands in only for snapshots that have expired. Each branch writes a
// property of its own, and any of them can serve as the anchor: after another engine has fast-forwarded main, the state
// of main follows from the branch's. docs/formats.md specifies the stored form.
package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// The keys of a snapshot's summary.
const (
	offsetsKey   = "nilas.offsets"
	keyKey       = "nilas.idempotency-key"
	forgottenKey = "nilas.idempotency-key.forgotten"
	eventsKey    = "nilas.events"
)

const (
	version = 1
	// MaxKeys is how many idempotency keys are remembered.
	MaxKeys = 1000
)

// Stream identifies a stream within a table by the columns that number its rows.
type Stream struct {
	Column string `json:"column"`
	// By names the columns whose values are the stream's partitions, each with offsets of its own.
	By []string `json:"by,omitempty"`
}

// Kafka is the stream of all messages that come straight from brokers. Its partitions are named by topic, by the topic's
// id and by number, so a topic that is created anew does not inherit offsets.
var Kafka = Stream{Column: "kafka:offset", By: []string{"topic", "topic-id", "partition"}}

// Is reports whether two streams are the same. It ignores letter case, as the matching of an input's columns does.
func (s Stream) Is(o Stream) bool {
	return strings.EqualFold(s.Column, o.Column) && slices.EqualFunc(s.By, o.By, strings.EqualFold)
}

// String gives the options that name the stream.
func (s Stream) String() string {
	if s.Is(Kafka) {
		return "a kafka:// source"
	}
	if len(s.By) == 0 {
		return errs.Spell("{WriteOptions.OffsetColumn} ") + s.Column
	}
	return errs.Sprintf("{WriteOptions.OffsetColumn} %s {WriteOptions.OffsetBy} %s", s.Column, strings.Join(s.By, ","))
}

var escapeValue = strings.NewReplacer("%", "%25", "/", "%2F")

// Partition names the partition of a row that has these values in the columns of By.
func Partition(values ...string) string {
	escaped := make([]string, len(values))
	for i, v := range values {
		escaped[i] = escapeValue.Replace(v)
	}
	return strings.Join(escaped, "/")
}

// Offsets are the highest offsets of a stream that the table holds, by Partition.
type Offsets struct {
	Stream
	Highest map[string]int64 `json:"highest"`
	Marks   map[string]Mark  `json:"marks,omitempty"`
}

// State is what a table remembers at one snapshot.
type State struct {
	Streams []Offsets `json:"streams,omitempty"`
	// Keys are the digests of the idempotency keys, oldest first.
	Keys []string `json:"keys,omitempty"`
	// Events is how far change events have got in their source. Package upsert gives it its meaning.
	Events json.RawMessage `json:"events,omitempty"`
	// Assumed is set if the snapshots have expired that would prove that this state belongs to the branch's ancestry. It
	// stays set until the user confirms the state.
	Assumed bool `json:"assumed,omitempty"`
}

// Highest returns the offsets of a stream, which are nil if it has none.
func (s *State) Highest(stream Stream) map[string]int64 {
	if i := s.find(stream); i >= 0 {
		return s.Streams[i].Highest
	}
	return nil
}

func (s *State) find(stream Stream) int {
	return slices.IndexFunc(s.Streams, func(o Offsets) bool { return o.Is(stream) })
}

// HasKey reports whether one of the last MaxKeys commits with an idempotency key had this one.
func (s *State) HasKey(key string) bool { return slices.Contains(s.Keys, digest(key)) }

// digest shortens a key to a fixed length, so that long keys cannot make the property large.
func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// set stores an offset, or with nil removes it.
func (s *State) set(stream Stream, partition string, offset *int64) {
	i := s.find(stream)
	if i < 0 {
		i, s.Streams = len(s.Streams), append(s.Streams, Offsets{Stream: stream})
	}
	o := &s.Streams[i]
	if o.Highest == nil {
		o.Highest = map[string]int64{}
	}
	if offset != nil {
		o.Highest[partition] = *offset
		return
	}
	delete(o.Marks, partition)
	if delete(o.Highest, partition); len(o.Highest) == 0 {
		s.Streams = slices.Delete(s.Streams, i, i+1)
	}
}

func (s *State) clone() State {
	out := State{Streams: slices.Clone(s.Streams), Keys: slices.Clone(s.Keys), Events: s.Events, Assumed: s.Assumed}
	for i := range out.Streams {
		o := &out.Streams[i]
		o.Highest, o.Marks = maps.Clone(o.Highest), maps.Clone(o.Marks)
	}
	return out
}

// mirror is the value of the table property that stores the state. The code calls it a mirror because it repeats what
// the summaries of the anchor and its ancestors add up to.
type mirror struct {
	Version int `json:"version"`
	// Snapshot is the anchor. Its sequence number and time place it in the history once it has expired.
	Snapshot       int64 `json:"snapshot,string"`
	SequenceNumber int64 `json:"sequence-number,omitempty"`
	TimestampMs    int64 `json:"timestamp-ms,omitempty"`
	// Adrift records that the anchor was found to be off its branch, since expiry destroys the evidence.
	Adrift bool `json:"adrift,omitempty"`
	State

	// branch is the one whose property this is.
	branch string
}

// property returns the key of a branch's mirror.
func property(branch string) string { return props.OnBranch(props.CheckpointKey, branch) }

// readMirrors returns the mirrors of all branches. If the branch that the table is on has a mirror, that one comes
// first. An unreadable mirror is an error if it belongs to that branch or to main, and is otherwise left out.
func readMirrors(t *metadata.Table) (mirrors []*mirror, err error) {
	p := t.Properties()
	for _, key := range slices.Sorted(maps.Keys(p)) {
		plain, branch := props.CutBranch(key)
		if plain != props.CheckpointKey {
			continue
		}
		switch m, err := decodeMirror(branch, p[key]); {
		case err != nil && (branch == t.Branch() || branch == metadata.MainBranch):
			return nil, fmt.Errorf("its property %s %w", key, err)
		case err != nil:
		case branch == t.Branch():
			mirrors = slices.Insert(mirrors, 0, m)
		default:
			mirrors = append(mirrors, m)
		}
	}
	return mirrors, nil
}

// own returns the mirror of the branch that the table is on, or nil.
func own(t *metadata.Table, mirrors []*mirror) *mirror {
	if len(mirrors) > 0 && mirrors[0].branch == t.Branch() {
		return mirrors[0]
	}
	return nil
}

func decodeMirror(branch, text string) (*mirror, error) {
	m := &mirror{branch: branch}
	err := json.Unmarshal([]byte(text), m)
	switch {
	case m.Version > version:
		return nil, fmt.Errorf("has version %d, which takes a newer Nilas", m.Version)
	case err != nil:
		return nil, fmt.Errorf("is damaged (%w)", err)
	case m.Version < version || m.Snapshot == 0:
		return nil, errors.New("lacks a version or a snapshot")
	}
	return m, nil
}

func encode(v any) string {
	text, _ := json.Marshal(v) // strings and numbers always encode
	return string(text)
}

// moves is the value of offsetsKey.
type moves struct {
	Stream
	// Moved holds each partition's highest offset before the commit, null if it had none, and after it.
	Moved map[string][2]*int64 `json:"moved"`
	// Restarted holds, for each partition that a new stream took over, the mark that it had, or null.
	Restarted map[string]*Mark `json:"restarted,omitempty"`
}

// advance is the value of eventsKey: the state's Events before and after the commit.
type advance struct {
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to"`
}

// EventsAt returns the Events that a snapshot stored, or nil if it stored none that can be read.
func EventsAt(snapshot *metadata.Snapshot) json.RawMessage {
	s, _ := readStep(snapshot)
	return s.events.To
}

// step is what one snapshot did to the state.
type step struct {
	moves
	// forgotten is the digest of the oldest key, which was dropped to make room for key.
	key, forgotten string
	events         advance
}

func readStep(snapshot *metadata.Snapshot) (step, error) {
	summary := snapshot.Summary.Properties()
	s := step{key: summary[keyKey], forgotten: summary[forgottenKey]}
	for key, part := range map[string]any{offsetsKey: &s.moves, eventsKey: &s.events} {
		if text, ok := summary[key]; ok {
			if err := json.Unmarshal([]byte(text), part); err != nil {
				return s, fmt.Errorf("the summary of snapshot %d has a damaged %s (%w)", snapshot.SnapshotID, key, err)
			}
		}
	}
	return s, nil
}

func (s *step) empty() bool { return len(s.Moved) == 0 && s.key == "" && s.events.To == nil }

func (s *step) summary() iceberg.Properties {
	p := iceberg.Properties{keyKey: s.key, forgottenKey: s.forgotten}
	if len(s.Moved) > 0 {
		p[offsetsKey] = encode(s.moves)
	}
	if s.events.To != nil {
		p[eventsKey] = encode(s.events)
	}
	maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
	return p
}

// redo applies a snapshot's step to the state of the snapshot's parent.
func (s *State) redo(st step) {
	if st.events.To != nil {
		s.Events = st.events.To
	}
	for partition, move := range st.Moved {
		s.set(st.Stream, partition, cmp.Or(move[1], move[0]))
	}
	for partition := range st.Restarted {
		s.mark(st.Stream, partition, nil)
	}
	if st.key != "" {
		s.Keys = append(s.Keys, digest(st.key))
		s.Keys = s.Keys[max(0, len(s.Keys)-MaxKeys):]
	}
}

// undo takes a snapshot's step back, which gives the state of the snapshot's parent.
func (s *State) undo(st step) {
	if st.events.To != nil {
		s.Events = st.events.From
	}
	for partition, move := range st.Moved {
		s.set(st.Stream, partition, move[0])
	}
	for partition, was := range st.Restarted {
		s.mark(st.Stream, partition, was)
	}
	if i := slices.Index(s.Keys, digest(st.key)); st.key != "" && i >= 0 {
		s.Keys = slices.Delete(s.Keys, i, i+1)
	}
	if st.forgotten != "" {
		s.Keys = slices.Insert(s.Keys, 0, st.forgotten)
	}
}
