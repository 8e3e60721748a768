package backfill

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
)

// stateVersion rises only when an older Nilas would do wrong by ignoring something new.
const stateVersion = 1

// The keys of a step's summary.
const (
	runKey     = "nilas.backfill.run"
	stepKey    = "nilas.backfill.step"
	requestKey = "nilas.backfill.request"
)

// request is what tells one run from another. The program and the source are not part of it, so that a run can be
// resumed with a mended one.
type request struct {
	Where  string   `json:"where,omitempty"`
	Select []string `json:"select,omitempty"`
	On     []string `json:"on,omitempty"`
}

func (q request) key() string {
	sum := sha256.Sum256([]byte(q.Where + "\x01" + strings.Join(q.Select, "\x00") + "\x01" + strings.Join(q.On, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// property returns the key under which the run keeps its state. Each branch has runs of its own.
func (r *run) property() string {
	return props.OnBranch(props.BackfillPrefix+r.request.key(), r.Table.Metadata.Branch())
}

func (q request) String() string {
	text := errs.Spell("{BackfillOptions.Select} ") + strings.Join(q.Select, ",")
	if q.On != nil {
		text = errs.Spell("{BackfillOptions.On} ") + strings.Join(q.On, ",")
	}
	if q.Where != "" {
		text += errs.Spell(" {BackfillOptions.Where} ") + strconv.Quote(q.Where)
	}
	return text
}

// state is an unfinished run as a table property holds it. docs/formats.md describes the format.
type state struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	request
	Columns []int `json:"columns"`
	// SnapshotID and SequenceNumber are those of the snapshot whose files are the work.
	SnapshotID     int64 `json:"snapshot_id,string"`
	SequenceNumber int64 `json:"sequence_number"`
	// Steps counts the run's snapshots.
	Steps int `json:"steps"`
	// Done is the last file that was dealt with, and Pending counts those after it.
	Done    *place `json:"done,omitempty"`
	Pending int    `json:"pending"`
	// Lost counts the files that other writers rewrote first, and LostFiles names the first few.
	Lost      int      `json:"lost,omitempty"`
	LostFiles []string `json:"lost_files,omitempty"`
}

const mostNamed = 10

func (s *state) lose(path string) {
	if s.Lost++; len(s.LostFiles) < mostNamed {
		s.LostFiles = append(slices.Clip(s.LostFiles), path)
	}
}

func (s *state) encode() string {
	text, _ := json.Marshal(s) // Plain data cannot fail.
	return string(text)
}

func (s *state) columnNames(sc *iceberg.Schema) string {
	var names []string
	for _, id := range s.Columns {
		name, kept := sc.FindColumnName(id)
		if !kept {
			name = "a column that has been dropped"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func decodeState(t *catalog.Table, property string) (s state, err error) {
	err = json.Unmarshal([]byte(t.Metadata.Properties()[property]), &s)
	switch {
	case s.Version > stateVersion:
		return s, errs.Unsupported("the backfill in the property %s of %s has version %d, and this Nilas reads up to version %d: upgrade it", property, t.Name, s.Version, stateVersion)
	case err != nil || s.Version < 1 || s.ID == "" || len(s.Columns) == 0:
		return s, errs.Invalid("the property %s of %s is not the state of a backfill; to start a new run, leave out {BackfillOptions.Resume}", property, t.Name)
	}
	return s, nil
}

// load sets the state: a new one, or with Resume the stored one. It reports whether the run to resume has finished.
func (r *run) load() (finished bool, err error) {
	t, property := r.Table, r.property()
	stored, unfinished := t.Metadata.Properties()[property]
	if !r.Resume {
		if unfinished {
			if err := r.checkRestart(property); err != nil {
				return false, err
			}
			r.Warn(errs.Sprintf("%s has an unfinished backfill with these options, which this one replaces; {BackfillOptions.Resume} would continue it", t.Name))
		}
		r.state = state{Version: stateVersion, ID: uuid.NewString(), request: r.request, SnapshotID: headOf(t)}
		if r.at.Snapshot != nil {
			r.state.SequenceNumber = r.at.Snapshot.SequenceNumber
		}
		return false, nil
	}
	if unfinished {
		r.stored = stored
		r.state, err = decodeState(t, property)
		return false, err
	}
	var others []string
	for _, other := range Unfinished(t) {
		if other.Err == nil {
			others = append(others, other.Options)
		}
	}
	for s := range t.Metadata.Ancestry(r.at.Snapshot) {
		if s.Summary.Get(requestKey) == r.request.key() {
			return true, nil
		}
	}
	if others != nil {
		return false, errs.Mark(errs.ErrNotFound, "%s has no unfinished backfill with %s, only with %s", t.Name, r.request, strings.Join(others, " and with "))
	}
	return false, errs.Mark(errs.ErrNotFound, "%s has no unfinished backfill; to start one, leave out {BackfillOptions.Resume}", t.Name)
}

// checkRestart refuses to start over where the unfinished run has changed a column that it also reads. The rows that
// it has done would be computed a second time, from their new values.
func (r *run) checkRestart(property string) error {
	earlier := run{Job: r.Job}
	earlier.state, _ = decodeState(r.Table, property) // A state that cannot be read has no steps to go by.
	if r.Source != nil || earlier.state.Steps == 0 || earlier.undone(r.Table) {
		return nil
	}
	var read []int
	for _, f := range r.selected.Fields() {
		read = append(read, f.ID)
	}
	retypes := props.RetypesOf(r.Table.Metadata.Properties())
	for _, id := range earlier.state.Columns {
		// The run may read one field of a struct that it fills, and a column gets another id when it is retyped.
		if f, kept := r.Table.Schema().FindFieldByID(retypes.Latest(id)); kept && holds(f, read) {
			return errs.Invalid("%s has an unfinished backfill with these options, which has changed %s in some rows, and starting over "+
				"would change those twice: add {BackfillOptions.Resume}, or abandon that run with %s",
				r.Table.Name, f.Name, display.Command("alter", r.Table.Name, "--unset", property))
		}
	}
	return nil
}
