package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// MovesOffsets reports whether a snapshot stored offsets or the position of change events. It need not have added files.
func MovesOffsets(snapshot *metadata.Snapshot) bool {
	return snapshot.Summary.Get(offsetsKey) != "" || snapshot.Summary.Get(eventsKey) != ""
}

// Publish carries the offsets and keys that some snapshots of a branch stored over to the changes that repeat those
// snapshots on main. changes[i] belongs to snapshots[i] and must have a Summary, and both lists are oldest first. It is
// a conflict if main has loaded the same input, since its rows would then be doubled.
func Publish(ctx context.Context, main *catalog.Table, branch string, snapshots []*metadata.Snapshot, changes []commit.Change) error {
	var state, source *State
	for i, snapshot := range snapshots {
		s, err := readStep(snapshot)
		if err != nil {
			return errs.Invalid("table %s: %w", main.Name, err)
		} else if s.empty() {
			continue
		}
		if state == nil {
			if state, err = Read(ctx, main); err != nil {
				return err
			}
			if source, err = Read(ctx, main.OnBranch(branch)); err != nil {
				return err
			}
		}
		if overlap := state.overlap(s); overlap != "" {
			return errs.Mark(errs.ErrConflict, "cannot publish the branch %q of %s: %s, so rows could be doubled; nothing was changed: "+
				"delete the branch, and load its input again, which skips what main has", branch, main.Name, overlap)
		}
		if s.forgotten = ""; s.key != "" && len(state.Keys) >= MaxKeys {
			s.forgotten = state.Keys[0]
		}
		state.redo(s)
		for partition := range s.Moved {
			if mark, ok := source.Marks(s.Stream)[partition]; ok {
				state.mark(s.Stream, partition, &mark)
			}
		}
		maps.Copy(changes[i].Summary, s.summary())
	}
	if state != nil {
		changes[len(changes)-1].Prepare = func(_ context.Context, current *catalog.Table, last *commit.Change) error {
			state.store(current, last, nil)
			return nil
		}
	}
	return nil
}

// overlap says why a step of a branch cannot follow the state of main, or returns "".
func (s *State) overlap(st step) string {
	if st.key != "" && s.HasKey(st.key) {
		return fmt.Sprintf("main also has a commit with the idempotency key %q", st.key)
	}
	for partition, move := range st.Moved {
		if stored, has := s.Highest(st.Stream)[partition]; has != (move[0] != nil) || has && stored != *move[0] {
			return fmt.Sprintf("main is no longer at the offsets from which the branch loaded the stream with %s", st.Stream)
		}
	}
	if st.events.To != nil && !bytes.Equal(st.events.From, s.Events) {
		return "main is no longer at the position from which the branch took change events"
	}
	return ""
}
