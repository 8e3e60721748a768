package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
)

// scan reads one version of a table from its JSON.
//
// Two versions of a table have nearly all snapshots in common. A snapshot whose JSON is that of one in the known
// version is shared with that version instead of being parsed. Catching up with another writer therefore costs a
// comparison of the bytes, and memory only for what is new.
type scan struct {
	reader
	known *Table
	// next is the index of the known snapshot that is expected next.
	next int
	// memory estimates what the scan has taken so far. It may not pass limit.
	memory, limit int64
}

var errTooLarge = errors.New("the metadata is too large")

// newScan starts a scan whose JSON is still to be set. The known version and the budget may be nil.
func newScan(known *Table, b *budget.Budget) *scan {
	if known == nil || known.wrappedIDs {
		known = &Table{}
	}
	s := &scan{known: known, limit: largest(b)}
	s.admit = func(n int) error {
		if int64(n) > s.limit/4 { // The window grows to as much as four times that.
			s.at = len(s.data)
			s.memory += int64(n) * fieldMemory
			return errTooLarge
		}
		return nil
	}
	return s
}

func (s *scan) take(memory int) {
	if s.memory += int64(memory); s.memory > s.limit && s.err == nil {
		s.err = errTooLarge
	}
}

// names yields the names in an object that is too large for one piece. The loop's body must read each value.
func (s *scan) names(yield func(string) bool) {
	pieces(&s.reader, '{', '}', func() string {
		name := string(s.name())
		s.peek()
		return name
	})(yield)
}

// field returns a copy of the next value, and counts its memory. It is for the fields other than the snapshots and
// their log.
func (s *scan) field() (text []byte) {
	s.piece(func() { text = s.value() })
	s.take(len(text) * fieldMemory)
	return bytes.Clone(text)
}

// end checks that nothing follows.
func (s *scan) end() {
	s.piece(func() {
		if s.skipSpace() {
			s.fail("the file goes on after its closing brace")
		}
	})
}

// table reads the object of a table's metadata. After an error it returns nil, and s.err is set.
func (s *scan) table() *Table {
	t, top := &Table{}, object{}
	for name := range s.names {
		switch list := s.peek() == '['; {
		case list && name == "snapshots":
			t.snapshots = make([]*kept[Snapshot], 0, len(s.known.snapshots)+1)
			for entry := range pieces(&s.reader, '[', ']', s.snapshot) {
				t.snapshots = append(t.snapshots, s.share(entry))
			}
		case list && name == "snapshot-log":
			t.snapshotLog = make([]kept[SnapshotLogEntry], 0, len(t.snapshots))
			for entry := range pieces(&s.reader, '[', ']', s.logEntry) {
				t.snapshotLog = append(t.snapshotLog, entry)
				s.take(logEntryMemory + len(entry.text))
			}
		default:
			top[name] = s.field()
		}
	}
	t.wrappedIDs = s.wrapped
	if err := checkVersion(top); err != nil {
		s.err = err
	} else if s.err == nil {
		s.err = t.complete(top)
	}
	if s.err != nil {
		return nil
	}
	return t
}

// snapshot reads a snapshot, or skips the one that is expected.
func (s *scan) snapshot() *kept[Snapshot] {
	if s.peek(); s.next < len(s.known.snapshots) {
		expected := s.known.snapshots[s.next]
		if rest, n := s.data[s.at:], len(expected.text); n <= len(rest) && string(rest[:n]) == expected.text {
			s.at += n
			return expected
		}
	}
	return s.reader.snapshot()
}

// share returns the known version's copy of a snapshot if it has one, and otherwise counts the snapshot's memory.
func (s *scan) share(entry *kept[Snapshot]) *kept[Snapshot] {
	known := s.known.snapshots
	if s.next >= len(known) || known[s.next] != entry {
		i, ok := s.known.byID[entry.value.SnapshotID]
		if !ok || known[i].text != entry.text {
			s.take(snapshotMemory + len(entry.text))
			return entry
		}
		s.next = i
	}
	s.next++
	return known[s.next-1]
}

// failure returns the error of a scan, if any, for the file that it names. Damage gives one that matches ErrDamaged.
func (s *scan) failure(file string, b *budget.Budget) error {
	switch {
	case s.err == nil:
		return nil
	case errors.Is(s.err, errors.ErrUnsupported):
		return fmt.Errorf("%s has %w", file, s.err)
	case !errors.Is(s.err, errTooLarge):
		return errs.Mark(ErrDamaged, "%s is not valid table metadata: %w", file, s.err)
	}
	// The rest of the file is taken to need as much memory for each byte as the part that was read.
	size := s.dropped + int64(len(s.data))
	if s.source != nil {
		rest, _ := io.Copy(io.Discard, s.source) // The refusal stands, whatever the rest is.
		size += rest
	}
	memory := float64(s.memory) * float64(size) / float64(s.dropped+int64(s.at))
	return tooLarge(b, "the table metadata "+file, int64(math.Ceil(memory)))
}
