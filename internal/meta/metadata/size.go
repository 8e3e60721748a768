package metadata

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
)

// ErrHistoryFull means that a snapshot was not added, because the table could not have been read within the same budget
// afterwards. An error that matches it also matches errs.ErrBudget.
var ErrHistoryFull = errors.New("the table's history is full")

// What a version takes in memory is estimated from its JSON, in the same way when it is read and when it is written.
const (
	// snapshotMemory and logEntryMemory come on top of the JSON that is kept.
	snapshotMemory, logEntryMemory = 320, 32
	// fieldMemory is for each byte outside the history, which is parsed into many small objects.
	fieldMemory = 7
	// alwaysAllowed may be taken under any budget.
	alwaysAllowed = 7 << 20
	// plainLogEntryBytes is the length of a snapshot's entry in the log.
	plainLogEntryBytes = 65
)

// largest returns the most memory that a version may take under a budget. A nil budget sets no limit.
func largest(b *budget.Budget) int64 {
	if b == nil {
		return math.MaxInt64
	}
	return max(b.Limit()/8*7, alwaysAllowed)
}

// tooLarge refuses a version that would take more than largest allows.
func tooLarge(b *budget.Budget, what string, memory int64) error { return b.TooSmall(what, memory/7*8) }

// HistoryBytes returns about how much of the metadata file the snapshots and their log take. Every commit writes that.
func (t *Table) HistoryBytes() int64 {
	return t.snapshotBytes + int64(len(t.snapshotLog))*plainLogEntryBytes
}

// historyMemory estimates the memory that the snapshots and their log take.
func (t *Table) historyMemory() int64 {
	return t.snapshotBytes + int64(len(t.snapshots))*snapshotMemory + int64(len(t.snapshotLog))*logEntryMemory
}

// Beside returns the part of a call's budget that is left for buffers beside this version. Closing the part is needed
// only if the budget is used again. A history of up to an eighth of the budget counts among the small objects, for
// which a process has room outside its budget.
func (t *Table) Beside(b *budget.Budget) *budget.Budget {
	excess := t.historyMemory() - max(b.Limit()/8, alwaysAllowed)
	if excess <= 0 {
		return b
	}
	return b.Keep().Split(max(b.Limit()-excess, b.Limit()/8*3))
}

// room returns how much memory the history may take before a commit is refused under a budget. It stops a tenth short
// of what can be read, so that the table can still be altered and expired.
func (t *Table) room(b *budget.Budget) int64 {
	room := largest(b) / 10 * 9
	for _, f := range t.fieldsToWrite() {
		text, _ := json.Marshal(f.value) // Encode reports a field that cannot be written.
		room -= int64(len(text)) * fieldMemory
	}
	return room
}

// CheckRoom refuses a version to which Apply has added a snapshot, if it comes close to what cannot be read under a
// budget. The budget may be nil.
func (t *Table) CheckRoom(b *budget.Budget) error {
	adds := slices.ContainsFunc(t.changes, func(u Update) bool { _, ok := u.(AddSnapshot); return ok })
	// If so short a history does not fit, the cause lies elsewhere, and expiring it would not help.
	if memory := t.historyMemory(); !adds || memory < largest(b)/20 || memory <= t.room(b) {
		return nil
	}
	return errs.Mark(ErrHistoryFull, "%w", errs.Mark(errs.ErrBudget,
		"its %d snapshots are as many as the memory budget can hold: run 'nilas expire', after lowering the "+
			"table's %s if it keeps them all, or make the budget ({Options.Memory}) at least 2 times as large",
		len(t.snapshots)-1, props.SnapshotAgeKey))
}
