package changes_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/alter"
	"github.com/nilas-io/nilas/internal/job/changes"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

// writer makes random commits of every kind that engines make.
type writer struct {
	*fixture
	random *rand.Rand
	keyed  bool
	nextID int
}

// row returns a random row. Without a key, its id is not its own.
func (w *writer) row(id any) row {
	r := rowtest.Random(w.random, w.table.Schema(), 1, 8)[0]
	if r[0] = id; id == nil && w.keyed {
		w.nextID++
		r[0] = long(w.nextID)
	} else if id == nil {
		r[0] = long(w.random.IntN(12))
	}
	return r
}

func (w *writer) step() {
	tasks := w.tasks()
	if len(tasks) < 2 || w.random.IntN(6) == 0 {
		rows := []row{w.row(nil), w.row(nil), w.row(nil), w.row(nil), w.row(nil), w.row(nil)}
		if !w.keyed {
			rows = append(rows, rows[0], rows[0])
		}
		w.apply(commit.Change{Operation: commit.Append, Added: w.data(rows...)})
		return
	}
	task := tasks[w.random.IntN(len(tasks))]
	file, rows := []schema.DataFile{task.File}, w.rowsOf(task, "_row_id", "_pos")
	moved := make([]row, len(rows))
	for i, r := range rows {
		if moved[i] = r[:len(r)-1]; w.table.Metadata.Version() < 3 {
			moved[i] = r[:len(r)-2]
		}
	}
	if len(rows) == 0 {
		w.overwrite(file)
		return
	}
	at := w.random.IntN(len(rows))
	updated := append(w.row(rows[at][0]), moved[at][w.table.Schema().NumFields():]...)
	switch op := w.random.IntN(8); {
	case op == 0:
		w.overwrite(file)
	case op == 1:
		w.apply(commit.Change{Operation: commit.Replace, Removed: file, Added: w.data(moved...)})
	case op == 2 || w.table.Metadata.Version() == 1:
		moved[at] = updated
		w.overwrite(file, w.data(moved[w.random.IntN(2):]...)...)
	case op == 3 && !w.keyed && len(task.Deletes) > 0:
		w.overwrite(task.Deletes[:1]) // brings rows back
	case op <= 5:
		added, superseded := w.mark(task, uint64(schema.AsLong(rows[at][len(rows[at])-1].(schema.Value))))
		w.overwrite(superseded, append(added, w.data([]row{updated}[op%2:]...)...)...)
	default:
		w.overwrite(nil, append(w.data([]row{updated}[op%2:]...), w.equality(task.File, rows[at][0]))...)
	}
}

func TestReplayingChangesGivesTheNewSnapshot(t *testing.T) {
	const narrow = "id long not null, b boolean, s string"
	for seed, d := range []definition{
		{1, narrow, "", "b"},
		{2, "id long not null, " + rowtest.Primitives + ", " + rowtest.Nested, "", ""},
		{2, narrow, "", "b"},
		{2, narrow, "id", "b"},
		{3, narrow, "", "b"},
		{3, "id long not null, b boolean, " + rowtest.Nested, "id", ""},
	} {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			w := &writer{fixture: newFixture(t, d), random: rand.New(rand.NewPCG(uint64(seed), 0)), keyed: d.key != ""}
			var (
				snapshots     = []*int64{nil}
				before, whole []row
			)
			for range 30 {
				w.step()
				log, after := w.changes(changes.Request{From: snapshots[len(snapshots)-1]}), w.scan(nil, scan.Selection{})
				require.Equal(t, tallyOf(after), w.replay(before, log))
				requireWellFormed(t, d, log)
				snapshots, before, whole = append(snapshots, w.head()), after, append(whole, log...)
			}
			require.Equal(t, whole, w.changes(changes.Request{}))
			updates := slices.ContainsFunc(whole, func(r row) bool { return kindOf(r) == changes.UpdateAfter })
			require.Equal(t, d.key != "" || d.version == 3, updates)

			for _, view := range []scan.Selection{{}, {Select: []string{"B"}}, {Where: "b AND id > 3"}} {
				from, to := snapshots[1+w.random.IntN(10)], snapshots[20+w.random.IntN(10)]
				log := w.changes(changes.Request{From: from, To: to, Selection: view})
				require.Equal(t, tallyOf(w.scan(to, view)), w.replay(w.scan(from, view), log), view)
			}
		})
	}
}

// requireWellFormed checks the changes of one commit: none undoes another, and an update is two versions of one id.
func requireWellFormed(t *testing.T, d definition, log []row) {
	t.Helper()
	gone, deleted := tally{}, tally{}
	for i, r := range log {
		switch kindOf(r) {
		case changes.Delete:
			deleted[fmt.Sprint(r[1])]++
		case changes.UpdateBefore:
			require.Equal(t, changes.UpdateAfter, kindOf(log[i+1]))
			require.Equal(t, r[1], log[i+1][1])
			require.NotEqual(t, r[1:], log[i+1][1:])
		case changes.UpdateAfter:
			require.Equal(t, changes.UpdateBefore, kindOf(log[i-1]))
		case changes.Insert:
			require.True(t, d.key == "" || deleted[fmt.Sprint(r[1])] == 0, "a key was deleted and inserted")
			require.True(t, d.version == 3 || gone[fmt.Sprint(r[1:]...)] == 0, "a row was deleted and inserted")
			continue
		}
		require.True(t, i == 0 || kindOf(log[i-1]) != changes.Insert, "an insert comes before a %s", kindOf(r))
		gone[fmt.Sprint(r[1:]...)]++
	}
}

// spell writes changes to a table of longs.
func spell(log []row) string {
	var words []string
	for _, r := range log {
		words = append(words, kindOf(r))
		for _, v := range r[1:] {
			words = append(words, strconv.FormatInt(schema.AsLong(v.(schema.Value)), 10))
		}
	}
	return strings.Join(words, " ")
}

func (f *fixture) alter(r alter.Request) {
	f.Helper()
	result, err := alter.Run(f.Context(), f.table, r, f.budget, nil)
	require.NoError(f, err)
	f.table = result.Table
}

func TestUpdatesComeInTheOrderOfANestedCompositeKey(t *testing.T) {
	f := newFixture(t, definition{2, "id long, at struct<zone: long>, n long", "at.zone, id", ""})
	r := func(zone, id, n int) row { return row{long(id), row{long(zone)}, long(n)} }
	old := f.data(r(256, 1, 0), r(1, 1, 0), r(-1, 2, 0), r(1, 2, 0))
	from := f.overwrite(nil, old...)
	f.overwrite(old, f.data(r(-5, 1, 5), r(256, 1, 6), r(1, 1, 0), r(-1, 2, 7))...)
	log := f.changes(changes.Request{From: from, Selection: scan.Selection{Select: []string{"at.zone", "n"}}})
	assert.Equal(t, "update_before -1 0 update_after -1 7 delete 1 0 update_before 256 0 update_after 256 6 insert -5 5", spell(log))

	log = f.changes(changes.Request{From: from, Selection: scan.Selection{Select: []string{"_snapshot_id", "_change"}}})
	id := fmt.Append(nil, *f.head())
	assert.Equal(t, []row{{id, []byte("delete")}, {id, []byte("insert")}}, log)
}

func TestRowsFromBeforeAnUpgradeHaveNoIDAndStillCarryOver(t *testing.T) {
	f := newFixture(t, definition{2, "id long", "", ""})
	old := f.data(row{long(1)}, row{long(2)})
	from := f.overwrite(nil, old...)
	f.alter(alter.Request{FormatVersion: 3})
	f.overwrite(old, f.data(row{long(2)})...)
	assert.Equal(t, "delete 1", spell(f.changes(changes.Request{From: from})))
}

func TestOldRowsAreReadWithTheColumnsOfTheLastSnapshot(t *testing.T) {
	f := newFixture(t, definition{2, "id int, gone long", "", ""})
	old := f.data(row{schema.IntValue(nil, 1), long(0)}, row{schema.IntValue(nil, 2), long(0)})
	first := f.overwrite(nil, old...)
	f.alter(alter.Request{DropColumns: []string{"gone"}, WidenColumns: []string{"id long"}})
	f.overwrite(old, f.data(row{long(2)})...)
	assert.Equal(t, "insert 1 insert 2 delete 1", spell(f.changes(changes.Request{})))
	assert.Equal(t, "insert 1 0 insert 2 0", spell(f.changes(changes.Request{To: first})))
}

func TestACommitLargerThanTheBudgetSpills(t *testing.T) {
	f := newFixture(t, definition{2, "id long, n long", "id", ""})
	const n = 30_000
	var before, after []row
	for _, id := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		before, after = append(before, row{long(id), long(0)}), append(after, row{long(id + 1), long(id % 2)})
	}
	old := f.data(before...)
	from := f.overwrite(nil, old...)
	f.overwrite(old, f.data(after...)...)
	want := f.changes(changes.Request{From: from})
	require.Len(t, want, n)
	require.Zero(t, f.budget.Spilled())

	f.budget = budget.New(8<<20, 2, t.TempDir())
	require.Equal(t, spell(want), spell(f.changes(changes.Request{From: from})))
	require.Positive(t, f.budget.Spilled())
}

func TestACompactionThatLostItsParentStandsForTheCommitsBeforeIt(t *testing.T) {
	f := newFixture(t, definition{2, "id long", "", ""})
	old := f.data(row{long(1)})
	f.overwrite(nil, old...)
	f.apply(commit.Change{Operation: commit.Replace, Removed: old, Added: f.data(row{long(1)})})
	text, err := json.Marshal(f.table.Metadata)
	require.NoError(t, err)
	f.table.Metadata, err = metadata.Parse(regexp.MustCompile(`"parent-snapshot-id":\d+,`).ReplaceAll(text, nil))
	require.NoError(t, err)
	require.Nil(t, f.table.Metadata.CurrentSnapshot().ParentSnapshotID)
	assert.Equal(t, "insert 1", spell(f.changes(changes.Request{})))
}

func TestARangeThatCannotBeFollowedIsRefused(t *testing.T) {
	f := newFixture(t, definition{2, "id long", "", ""})
	var ids []*int64
	for i := range 4 {
		ids = append(ids, f.overwrite(nil, f.data(row{long(i)})...))
	}
	refused := func(r changes.Request, kind error, text string) {
		t.Helper()
		_, err := changes.Open(f.table, r)
		require.ErrorIs(t, err, kind)
		require.ErrorContains(t, err, text)
	}
	assert.Empty(t, f.changes(changes.Request{From: ids[3]}))
	refused(changes.Request{From: ids[2], To: ids[1]}, errs.ErrInvalidInput, "not an ancestor")
	refused(changes.Request{From: new(int64(7))}, errs.ErrNotFound, "no snapshot 7")
	refused(changes.Request{From: ids[0], To: new(int64(7))}, errs.ErrNotFound, "no snapshot 7")
	refused(changes.Request{Selection: scan.Selection{Select: []string{"_file"}}}, errs.ErrInvalidInput, "_file")
	refused(changes.Request{Selection: scan.Selection{Where: "_row_id = 1"}}, errs.ErrInvalidInput, "_row_id")

	update := func(u metadata.Update) {
		var err error
		f.table, err = commit.Metadata(t.Context(), f.table, func(*catalog.Table) ([]metadata.Update, error) { return []metadata.Update{u}, nil })
		require.NoError(t, err)
	}
	update(f.table.Metadata.MoveMain(*ids[2]))
	f.overwrite(nil, f.data(row{long(9)})...)
	refused(changes.Request{From: ids[3]}, errs.ErrInvalidInput, "rolled back")
	assert.Equal(t, "insert 2 insert 9", spell(f.changes(changes.Request{From: ids[1]})))

	update(metadata.RemoveSnapshots{IDs: []int64{*ids[1]}})
	refused(changes.Request{From: ids[0]}, errs.ErrNotFound, "has expired")
	refused(changes.Request{From: ids[1]}, errs.ErrNotFound, "expired")
}
