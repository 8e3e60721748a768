package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
)

var (
	// ErrRepeat is matched by the error of a commit whose idempotency key the table has.
	ErrRepeat = errors.New("the idempotency key has been used")
	// ErrMoved is matched by the conflict of a commit whose rows were chosen by offsets that no longer hold.
	ErrMoved = errors.New("the stored offsets have moved")
)

const maxKeyBytes = 1024

// CheckKey refuses an idempotency key that a summary cannot hold as it is.
func CheckKey(key string) error {
	if len(key) > maxKeyBytes || !utf8.ValidString(key) {
		return errs.Invalid("an idempotency key must be UTF-8 text of at most %d bytes", maxKeyBytes)
	}
	return nil
}

// Record is what a commit is to remember. The zero value is nothing.
type Record struct {
	Key    string
	Stream Stream
	// Reached holds the highest offset of each partition that the commit has rows of.
	Reached map[string]int64
	// Seen holds the stored offsets by which replayed rows were skipped.
	Seen map[string]int64
	// Marks holds the marks of the partitions in Reached. Restarted names the partitions that a new stream takes over.
	Marks     map[string]Mark
	Restarted map[string]bool
	// Events replaces the state's, unless it is nil.
	Events json.RawMessage

	// Retry is set by Prepare, to an idempotency key by which a later run can tell whether this commit landed.
	Retry string
}

// Prepare is a commit.Change's Prepare, or a part of one. It checks the record against the table's current version,
// and adds it to the change.
func (r *Record) Prepare(ctx context.Context, current *catalog.Table, change *commit.Change) error {
	var parent int64
	if head := current.Metadata.CurrentSnapshot(); head != nil {
		parent = head.SnapshotID
	}
	if r.Retry = cmp.Or(r.Key, fmt.Sprintf(retryFormat, change.SnapshotID, parent)); r.Key == "" && len(r.Reached) == 0 && r.Events == nil {
		return nil
	}
	state, err := Read(ctx, current)
	if err != nil {
		return err
	}
	s, err := r.step(current, state)
	if err != nil {
		return err
	}
	state.redo(s)
	for partition, m := range r.Marks {
		state.mark(r.Stream, partition, &m)
	}
	state.store(current, change, s.summary())
	return nil
}

// store makes a change anchor the state at its snapshot, whose summary gets the steps that led to the state.
func (s *State) store(current *catalog.Table, change *commit.Change, steps iceberg.Properties) {
	m := mirror{Version: version, Snapshot: change.SnapshotID, State: *s}
	m.TimestampMs = current.Metadata.Now()
	if current.Metadata.Version() > 1 {
		m.SequenceNumber = current.Metadata.LastSequenceNumber() + 1
	}
	summary, properties := iceberg.Properties{}, iceberg.Properties{}
	maps.Copy(summary, change.Summary)
	maps.Copy(summary, steps)
	maps.Copy(properties, change.Properties)
	maps.Copy(properties, firstAnchors(current))
	properties[property(current.Metadata.Branch())] = encode(m)
	change.Summary, change.Properties = summary, properties
}

// step returns what the record does to the table's state. It fails if the key has been used, or if the stored offset of
// a partition is no longer the one that the load saw.
func (r *Record) step(t *catalog.Table, state *State) (step, error) {
	s := step{key: r.Key, moves: moves{Stream: r.Stream, Moved: map[string][2]*int64{}, Restarted: map[string]*Mark{}}}
	if r.Events != nil {
		s.events = advance{From: state.Events, To: r.Events}
	}
	if r.Key != "" {
		if used, err := state.Used(t, r.Key); used || err != nil {
			return s, cmp.Or(err, errs.Mark(ErrRepeat, "%s has a commit with the idempotency key %q already", t.Name, r.Key))
		}
		if len(state.Keys) >= MaxKeys {
			s.forgotten = state.Keys[0]
		}
	}
	highest := state.Highest(r.Stream)
	for partition, reached := range r.Reached {
		stored, has := highest[partition]
		if seen, had := r.Seen[partition]; has != had || stored != seen {
			return s, errs.Mark(ErrMoved, "%w", errs.Mark(errs.ErrConflict,
				"another writer changed the offsets of %s meanwhile; these rows were not added: run it again", t.Name))
		}
		move := [2]*int64{nil, &reached}
		if has {
			move[0] = &stored
		}
		if s.Moved[partition] = move; r.Restarted[partition] {
			s.Restarted[partition] = nil
			if was, marked := state.Marks(r.Stream)[partition]; marked {
				s.Restarted[partition] = &was
			}
		}
	}
	return s, nil
}
