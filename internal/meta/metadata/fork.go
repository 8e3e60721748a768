package metadata

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/props"
)

// The keys of a snapshot's summary that say where its files come from.
const (
	// SourceSnapshotKey is Java's. It has the id of the snapshot whose files were committed again.
	SourceSnapshotKey = "source-snapshot-id"
	// PublishedKey names the branch that was published.
	PublishedKey = "nilas.published-branch"
	// RootKey marks a snapshot that started from the empty table although another branch had snapshots before it.
	RootKey = "nilas.root"
)

// MarkedRoot reports whether a snapshot's summary proves that it never had a parent.
func (s *Snapshot) MarkedRoot() bool {
	return s.ParentSnapshotID == nil && s.Summary.Get(RootKey) != ""
}

// Origin returns the id of the snapshot whose files this one has committed again, or else its own.
func (s *Snapshot) Origin() int64 {
	if source, err := strconv.ParseInt(s.Summary.Get(SourceSnapshotKey), 10, 64); err == nil {
		return source
	}
	return s.SnapshotID
}

// Fork says how a branch and main have diverged:
//
//	A ── B ── C         main has moved, by C
//	     └─── D ── E    the branch has E and D of its own
//
// Expiry may remove B and C, so it first notes the fork in a table property. The note stays true for all descendants of
// C and E.
type Fork struct {
	// Known is false if the snapshots that link the branch to main have expired. The other fields are then empty.
	Known bool
	// Moved is set if main has a snapshot that the branch lacks, which rules out a fast-forward.
	Moved bool
	// Own are the branch's snapshots since it left main, newest first. Ahead are those whose files main has not taken
	// by a cherry-pick or by the publishing of another branch.
	Own, Ahead []*Snapshot

	note forkNote
}

// forkNote is the value of the table property that remembers a fork.
type forkNote struct {
	Version int `json:"version"`
	// Main and Head were the heads of the two branches. Base is their last common ancestor, or 0 if they have none.
	Main int64 `json:"main,string"`
	Head int64 `json:"head,string"`
	Base int64 `json:"base,string"`
	// Taken has the ids of the branch's own snapshots whose files main had taken.
	Taken []string `json:"taken,omitempty"`
}

const forkVersion = 1

// line is a snapshot and its ancestors.
type line struct {
	snapshots []*Snapshot
	// depth has the index of each snapshot. The parent of the oldest, which has expired, is one past the end.
	depth map[int64]int
}

func (t *Table) lineOf(ref string) line {
	l := line{slices.Collect(t.Ancestry(t.SnapshotByName(ref))), map[int64]int{}}
	for i, s := range l.snapshots {
		if l.depth[s.SnapshotID] = i; s.ParentSnapshotID != nil {
			l.depth[*s.ParentSnapshotID] = i + 1
		}
	}
	return l
}

func (l line) has(id int64) bool {
	_, ok := l.depth[id]
	return ok
}

// whole reports whether the line goes back to the empty table. A missing parent alone does not prove that, because some
// engines erase a parent that expires.
func (l line) whole() bool {
	oldest := l.snapshots[len(l.snapshots)-1]
	return oldest.MarkedRoot() || oldest.ParentSnapshotID == nil && oldest.Summary.Operation == OpAppend &&
		oldest.Summary.Get("total-data-files") == cmp.Or(oldest.Summary.Get("added-data-files"), "0")
}

// Fork compares a branch with main. It reads no file.
func (t *Table) Fork(branch string) Fork {
	main, side := t.lineOf(MainBranch), t.lineOf(branch)
	if len(main.snapshots) == 0 || len(side.snapshots) == 0 {
		return Fork{Known: true, Own: side.snapshots, Ahead: side.snapshots}
	}
	note, known := t.findBase(main, side, branch)
	if !known {
		return Fork{}
	}
	f := Fork{Known: true, Moved: note.Base != main.snapshots[0].SnapshotID, Own: side.snapshots}
	if note.Base != 0 {
		f.Own = side.snapshots[:side.depth[note.Base]]
	}
	f.note = forkNote{Version: forkVersion, Main: main.snapshots[0].SnapshotID, Head: side.snapshots[0].SnapshotID, Base: note.Base}
	if len(f.Own) == 0 {
		return f
	}
	taken := main.originsSince(note.Base)
	for _, s := range f.Own {
		if id := strconv.FormatInt(s.SnapshotID, 10); taken[s.SnapshotID] || taken[s.Origin()] || slices.Contains(note.Taken, id) {
			f.note.Taken = append(f.note.Taken, id)
		} else {
			f.Ahead = append(f.Ahead, s)
		}
	}
	return f
}

// findBase returns a note with the last common ancestor of two lines.
func (t *Table) findBase(main, side line, branch string) (note forkNote, known bool) {
	for _, s := range side.snapshots {
		if main.has(s.SnapshotID) {
			return forkNote{Base: s.SnapshotID}, true
		}
		if parent := s.ParentSnapshotID; parent != nil && main.has(*parent) {
			return forkNote{Base: *parent}, true
		}
	}
	err := json.Unmarshal([]byte(t.properties[props.OnBranch(props.ForkKey, branch)]), &note)
	if err == nil && note.Version == forkVersion && main.has(note.Main) && side.has(note.Head) && (note.Base == 0 && side.whole() || side.has(note.Base)) {
		return note, true
	}
	return forkNote{}, main.whole() && side.whole()
}

// originsSince returns the origins of the snapshots that follow one of the line's ancestors.
func (l line) originsSince(base int64) map[int64]bool {
	origins := map[int64]bool{}
	for _, s := range l.snapshots {
		if s.SnapshotID == base {
			break
		}
		origins[s.Origin()] = true
	}
	return origins
}

// Obstacle returns a snapshot that keeps the branch from being published, or nil. Once main has moved, that is any
// snapshot which did more to the files than append.
func (f Fork) Obstacle() *Snapshot {
	for _, s := range f.Ahead {
		if f.Moved && s.Summary.Operation != OpAppend && !s.keepsFiles() {
			return s
		}
	}
	return nil
}

// NoteForks returns the updates that keep the forks known when main loses its old snapshots.
func (t *Table) NoteForks() (updates []Update) {
	notes := iceberg.Properties{}
	for _, branch := range t.SideBranches() {
		if f := t.Fork(branch); f.Moved && f.Obstacle() == nil {
			text, _ := json.Marshal(f.note) // Numbers and strings can always be encoded.
			notes[props.OnBranch(props.ForkKey, branch)] = string(text)
		}
	}
	if len(notes) > 0 {
		updates = append(updates, SetProperties{Updates: notes})
	}
	stale := slices.DeleteFunc(slices.Sorted(maps.Keys(t.properties)), func(key string) bool {
		plain, _ := props.CutBranch(key)
		return plain != props.ForkKey || notes[key] != ""
	})
	if len(stale) > 0 {
		updates = append(updates, RemoveProperties{Keys: stale})
	}
	return updates
}
