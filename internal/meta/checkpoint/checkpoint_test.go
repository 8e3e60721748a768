package checkpoint

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

var kafka = Stream{Column: "offset", By: []string{"partition"}}

type offsets = map[string]int64

// fixture is a table whose files exist only as entries.
type fixture struct {
	*testing.T
	table *catalog.Table
	files int
}

// newFixture keeps so many earlier metadata files.
func newFixture(t *testing.T, formatVersion, log int) *fixture {
	memory := storetest.NewMemory()
	cat, err := catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir(), NewStore: func(store.Config) store.Store { return memory }})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cat.Close()) })
	sc, err := schema.ParseSchema("id long")
	require.NoError(t, err)
	created, err := cat.Create(t.Context(), "t", catalog.Definition{Schema: sc, Spec: *iceberg.UnpartitionedSpec, FormatVersion: formatVersion,
		Properties: iceberg.Properties{"write.metadata.previous-versions-max": strconv.Itoa(log)}})
	require.NoError(t, err)
	return &fixture{T: t, table: created}
}

func (f *fixture) try(r Record) error {
	f.files++
	res, err := commit.Snapshot(f.Context(), f.table, commit.Change{Prepare: r.Prepare,
		Added: []schema.DataFile{{Path: fmt.Sprint("f", f.files), Format: iceberg.ParquetFile, Rows: 1, Size: 1}}})
	if err == nil {
		f.table = res.Table
	}
	return err
}

func (f *fixture) load(key string, reached offsets) int64 {
	f.Helper()
	require.NoError(f, f.try(Record{Key: key, Stream: kafka, Seen: f.state().Highest(kafka), Reached: reached}))
	return f.head()
}

func (f *fixture) head() int64 { return f.table.Metadata.CurrentSnapshot().SnapshotID }

func (f *fixture) state() *State {
	f.Helper()
	s, err := Read(f.Context(), f.table)
	require.NoError(f, err)
	return s
}

// update makes head main's snapshot, as Nilas does or as another engine would.
func (f *fixture) update(ours bool, head int64, updates ...metadata.Update) {
	f.Helper()
	var err error
	if ours {
		more, err := Reconcile(f.Context(), f.table, f.table.Metadata.SnapshotByID(head))
		require.NoError(f, err)
		updates = append(updates, more...)
	}
	f.table, err = f.table.Commit(f.Context(), updates)
	require.NoError(f, err)
}

func (f *fixture) rollback(ours bool, id int64) {
	f.update(ours, id, f.table.Metadata.MoveMain(id))
}

// expire keeps the last snapshots of main and no other.
func (f *fixture) expire(ours bool, keep int) {
	m := f.table.Metadata
	line := slices.Collect(m.Ancestry(m.CurrentSnapshot()))
	var ids []int64
	for _, s := range m.Snapshots() {
		if !slices.ContainsFunc(line[:min(keep, len(line))], func(kept *metadata.Snapshot) bool { return kept.SnapshotID == s.SnapshotID }) {
			ids = append(ids, s.SnapshotID)
		}
	}
	f.update(ours, f.head(), metadata.RemoveSnapshots{IDs: ids})
}

// age pushes what the metadata log knows out of it.
func (f *fixture) age() {
	for i := range 3 {
		f.update(false, 0, metadata.SetProperties{Updates: iceberg.Properties{"age": fmt.Sprint(f.files, i)}})
	}
}

func TestTheStoredForm(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.load("", offsets{"0": 41})
	f.load("batch 7", offsets{"0": 57, "1": 3})
	summary := f.table.Metadata.CurrentSnapshot().Summary.Properties()
	assert.Equal(t, `{"column":"offset","by":["partition"],"moved":{"0":[41,57],"1":[null,3]}}`, summary["nilas.offsets"])
	assert.Equal(t, "batch 7", summary["nilas.idempotency-key"])
	assert.Equal(t, fmt.Sprintf(`{"version":1,"snapshot":"%d","sequence-number":2,"timestamp-ms":T,`+
		`"streams":[{"column":"offset","by":["partition"],"highest":{"0":57,"1":3}}],"keys":["yRWjriia0PPc85gpCzyj0Q"]}`, f.head()),
		regexp.MustCompile(`ms":\d+`).ReplaceAllString(f.table.Metadata.Properties()["nilas.checkpoint"], `ms":T`))
	assert.Equal(t, "a%2Fb/100%25", Partition("a/b", "100%"))
}

func TestEveryAttemptChecksTheRecord(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.load("", offsets{"0": 5})
	stale := *f
	f.load("k", offsets{"0": 9})
	stale.files = 100

	err := stale.try(Record{Stream: kafka, Seen: offsets{"0": 5}, Reached: offsets{"0": 7}})
	require.ErrorIs(t, err, ErrMoved)
	require.ErrorIs(t, err, errs.ErrConflict)
	require.ErrorIs(t, stale.try(Record{Stream: kafka, Reached: offsets{"0": 20}}), ErrMoved)
	require.ErrorIs(t, stale.try(Record{Key: "k"}), ErrRepeat)
	require.NoError(t, stale.try(Record{Stream: kafka, Seen: offsets{"0": 5}, Reached: offsets{"1": 2}}), "another partition is free")
	assert.Equal(t, offsets{"0": 9, "1": 2}, stale.state().Highest(kafka))
}

func TestTheLastThousandKeysAreKeptAndARollbackBringsOneBack(t *testing.T) {
	f := newFixture(t, 2, 1)
	full := mirror{Version: version, Snapshot: f.load("", nil)}
	for i := range MaxKeys {
		full.Keys = append(full.Keys, digest(strconv.Itoa(i)))
	}
	f.update(false, 0, metadata.SetProperties{Updates: iceberg.Properties{props.CheckpointKey: encode(full)}})
	f.load("new", nil)
	assert.Equal(t, append(slices.Clone(full.Keys[1:]), digest("new")), f.state().Keys)
	f.rollback(true, full.Snapshot)
	assert.Equal(t, full.Keys, f.state().Keys)
}

// The model is the state that each snapshot had when it was made.
func TestTheStateFollowsMainThroughRollbacksAndExpiry(t *testing.T) {
	for seed, c := range []struct {
		formatVersion, log int
		foreign            bool
	}{{1, 1, false}, {2, 1, false}, {1, 100, true}, {2, 100, true}, {3, 100, true}} {
		f, random := newFixture(t, c.formatVersion, c.log), rand.New(rand.NewPCG(uint64(seed), 1))
		model := map[int64]State{f.load("", nil): {}}
		for i := range 60 {
			ours := !c.foreign || random.IntN(3) == 0
			before := model[f.head()]
			next := before.clone()
			switch random.IntN(6) {
			case 0:
				all := f.table.Metadata.Snapshots()
				f.rollback(ours, all[random.IntN(len(all))].SnapshotID)
			case 1:
				f.expire(ours, 1+random.IntN(3))
			case 2:
				model[f.load("", nil)] = next
			default:
				key, partition := fmt.Sprint("k", i), strconv.Itoa(random.IntN(3))
				next.Keys = append(next.Keys, digest(key))
				next.set(kafka, partition, new(int64(i)))
				model[f.load(key, offsets{partition: int64(i)})] = next
			}
			require.Equal(t, encode(model[f.head()]), encode(f.state()), "seed %d, step %d", seed, i)
		}
	}
}

func TestThePropertyStandsInForHistoryThatAnotherEngineExpired(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.load("k", offsets{"0": 5})
	f.load("", nil)
	f.load("", nil)
	f.expire(false, 1)
	f.age()
	assert.Equal(t, offsets{"0": 5}, f.state().Highest(kafka))
	assert.True(t, f.state().HasKey("k"))

	// A rollback could have left the same traces, and our own expiry must not hide the doubt.
	assert.True(t, f.state().Assumed)
	f.load("", nil)
	f.expire(true, 1)
	assert.True(t, f.state().Assumed)
	f.load("", offsets{"0": 6})
	_, err := f.state().Used(f.table, "k")
	require.ErrorIs(t, err, ErrUnsure, "a later commit proves nothing of the earlier ones")
	f.load("later", nil)
	used, err := f.state().Used(f.table, "later")
	require.NoError(t, err)
	assert.True(t, used)
}

func TestThePositionOfEventsFollowsRollbacksAndOutlastsExpiryByAnyEngine(t *testing.T) {
	for _, ours := range []bool{true, false} {
		f := newFixture(t, 2, 100)
		none := f.load("", nil)
		require.NoError(t, f.try(Record{Events: []byte("1")}))
		first := f.head()
		require.NoError(t, f.try(Record{Events: []byte("2")}))
		f.rollback(ours, none)
		assert.Empty(t, f.state().Events)
		f.rollback(ours, first)
		f.load("", nil)
		f.load("", nil)
		f.expire(ours, 1)
		assert.Equal(t, "1", string(f.state().Events))
	}
}

func TestARetryKeyTellsWhetherACommitLanded(t *testing.T) {
	f := newFixture(t, 2, 1)
	for range 2 { // The table has no snapshot at first.
		var lost, landed Record
		require.NoError(t, lost.Prepare(t.Context(), f.table, &commit.Change{SnapshotID: 7}))
		res, err := commit.Snapshot(t.Context(), f.table, commit.Change{Prepare: landed.Prepare,
			Added: []schema.DataFile{{Path: lost.Retry, Format: iceberg.ParquetFile, Rows: 1, Size: 1}}})
		require.NoError(t, err)
		f.table = res.Table
		f.load("", nil)
		require.ErrorIs(t, f.try(Record{Key: landed.Retry}), ErrRepeat)
		require.NoError(t, f.try(Record{Key: lost.Retry}))
		require.ErrorIs(t, f.try(Record{Key: lost.Retry}), ErrRepeat)
		f.load("", nil)
		f.expire(true, 1)
		require.ErrorIs(t, f.try(Record{Key: landed.Retry}), ErrUnsure)
	}
}

func TestTheFirstSnapshotAfterAnUpgradeIsNotTakenForTheTablesFirst(t *testing.T) {
	f := newFixture(t, 1, 100)
	f.load("", offsets{"0": 5})
	f.update(false, 0, metadata.UpgradeFormat{Version: 2})
	f.load("", nil)
	f.expire(false, 1)
	h := history{snapshots: map[int64]*node{}}
	h.add(f.table.Metadata)
	h.snapshots[f.head()].ParentSnapshotID = nil // as some engines leave it
	m, err := readMirrors(f.table.Metadata)
	require.NoError(t, err)
	r, err := h.connect(f.table, m, f.head(), f.table.Earlier(t.Context()))
	require.NoError(t, err)
	assert.Equal(t, route{from: m[0], undo: []int64{}, redo: []int64{f.head()}}, r)
}

func TestARollbackThatLeftNoTraceStopsTheStreamUntilItIsRepaired(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.load("", offsets{"0": 2})
	kept := f.load("", offsets{"0": 5})
	f.load("", offsets{"0": 9})
	f.rollback(false, kept)
	f.expire(false, 1)
	f.age()
	require.ErrorIs(t, f.try(Record{Key: "k"}), ErrUnsure)

	// Expiring the rest of the evidence does not make it right.
	require.NoError(t, f.try(Record{}))
	require.NoError(t, f.try(Record{}))
	f.expire(true, 1)
	f.age()
	_, err := Read(f.Context(), f.table)
	require.ErrorIs(t, err, ErrUnsure)

	command := regexp.MustCompile(`nilas alter default.t --set 'nilas.checkpoint=(.*"0":)9(.*)'$`).FindStringSubmatch(err.Error())
	require.NotNil(t, command, err)
	f.update(false, 0, metadata.SetProperties{Updates: iceberg.Properties{props.CheckpointKey: command[1] + "5" + command[2]}})
	f.load("", offsets{"1": 1})
	assert.Equal(t, offsets{"0": 5, "1": 1}, f.state().Highest(kafka))
}

func TestAnotherEngineFastForwardsABranch(t *testing.T) {
	for name, expire := range map[string]func(*fixture){
		"nothing expires": func(*fixture) {},
		"Nilas expires":   func(f *fixture) { f.expire(true, 1); f.age() },
		"it expires too":  func(f *fixture) { f.expire(false, 1); f.age() },
	} {
		f := newFixture(t, 2, 1)
		f.load("", offsets{"0": 5})
		f.table = f.table.OnBranch("audit")
		f.load("k", offsets{"0": 7})
		head := f.load("", offsets{"0": 9})
		f.table = f.table.OnBranch("")
		require.Equal(t, offsets{"0": 5}, f.state().Highest(kafka), name)

		f.update(false, 0, f.table.Metadata.MoveMain(head), metadata.RemoveRef{Name: "audit"})
		require.NoError(t, f.try(Record{}))
		expire(f)
		assert.Equal(t, offsets{"0": 9}, f.state().Highest(kafka), name)
		assert.True(t, f.state().HasKey("k") && !f.state().Assumed, name)

		updates, err := ReconcileAll(f.Context(), f.table)
		require.NoError(t, err)
		f.update(false, 0, updates...)
		assert.NotContains(t, f.table.Metadata.Properties(), property("audit"), name)
		assert.Equal(t, offsets{"0": 9}, f.state().Highest(kafka), name)
	}
}

func TestMainStartsFromNothingAfterABranchWasWrittenFirst(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.table = f.table.OnBranch("audit")
	f.load("k", offsets{"0": 7})
	f.table = f.table.OnBranch("")
	require.NoError(t, f.try(Record{}))
	f.age()
	assert.Equal(t, &State{}, f.state())
}

func TestAPropertyThatCannotBeReadBlocksLoadingButNotMaintenance(t *testing.T) {
	for value, want := range map[string]string{`{"version":2,"snapshot":7}`: "newer Nilas", `{`: "damaged", `{}`: "lacks"} {
		f := newFixture(t, 2, 1)
		f.load("", nil)
		f.update(false, 0, metadata.SetProperties{Updates: iceberg.Properties{props.CheckpointKey: value}})
		require.ErrorContains(t, f.try(Record{Key: "k"}), want)
		updates, err := Reconcile(f.Context(), f.table, f.table.Metadata.CurrentSnapshot())
		require.NoError(t, err)
		assert.Empty(t, updates)
	}
}
