package modeltest

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/nilas-io/nilas/internal/store/storetest"
)

// kind is a kind of operation. make returns nil if there is nothing for it to work on.
type kind struct {
	name   string
	weight int
	make   func(*writer, *rand.Rand) *operation
}

var kinds = []kind{
	{"load", 22, (*writer).load},
	{"overwrite", 4, (*writer).overwrite},
	{"delete", 10, (*writer).delete},
	{"update", 10, (*writer).update},
	{"equality", 9, (*writer).deleteByEquality},
	{"positions", 5, (*writer).deleteByPosition},
	{"backfill", 7, (*writer).startBackfill},
	{"resume", 14, (*writer).resumeBackfill},
	{"alter", 7, (*writer).alter},
	{"retype", 6, (*writer).retype},
	{"cluster", 4, (*writer).cluster},
	{"compact", 11, (*writer).compact},
	{"deletes-only", 7, (*writer).compactDeletes},
	{"run-tasks", 4, (*writer).runTasks},
	{"commit-tasks", 10, (*writer).commitTasks},
	{"rewrite-manifests", 3, (*writer).rewriteManifests},
	{"tag", 3, (*writer).tag},
	{"branch", 2, (*writer).branch},
	{"on-branch", 14, (*writer).writeBranch},
	{"publish", 14, (*writer).publish},
	{"rollback", 4, (*writer).rollback},
	{"expire", 6, (*writer).expire},
	{"orphans", 3, (*writer).orphans},
	{"erase", 6, (*writer).erase},
	{"maintain", 3, (*writer).maintain},
	{"scan", 2, (*writer).scan},
	{"changes", 3, (*writer).changes},
}

// moment is a kind of request. Requests are counted by kind, since the order of different ones depends on goroutines.
type moment string

const (
	loading         moment = "load"
	swapping        moment = "swap"
	replying        moment = "reply to swap"
	readingMetadata moment = "metadata read"
	readingData     moment = "data read"
	writingMetadata moment = "metadata write"
	writingData     moment = "data write"
	listing         moment = "listing"
	deleting        moment = "deletion"
)

// fate is what becomes of a request.
type fate string

const (
	passes  fate = "passes"
	fails   fate = "fails"
	crashes fate = "crashes the writer"
	cancels fate = "is interrupted"
)

// event holds an attempt at its nth request of a kind while others run their operations.
type event struct {
	at     moment
	nth    int
	others int
	fate   fate
	dice   *rand.Rand
	// urn is what the others draw from, if not the seed's.
	urn []kind
}

// attempt is one run of an operation.
type attempt struct {
	*operation
	by     *writer
	events []event
	seen   map[moment]int
	cancel context.CancelFunc
	// slow lets a swap that failed arrive after all, once the call has returned.
	slow     bool
	underWay []func() bool

	struck, crashed bool
	// notes are those of the commits that only store how far a backfill has come.
	commits, notes int
	growth         int64
}

func randomEvents(r *rand.Rand, depth int) (events []event) {
	for range pick(r, [][]int{{0, 0, 1, 1, 1, 2}, {0, 0, 0, 1}, {0}}[depth]...) {
		e := event{
			at:  pick(r, loading, swapping, swapping, swapping, swapping, replying, replying, readingMetadata, readingData, writingMetadata, writingData, listing, deleting),
			nth: pick(r, 1, 1, 1, 2, 2, 3), others: pick(r, 0, 1, 1, 2, 3), fate: passes, dice: rand.New(rand.NewPCG(r.Uint64(), 0)),
		}
		if e.at == readingMetadata || e.at == readingData || e.at == deleting {
			e.nth += r.IntN(4)
		}
		if e.others == 0 || e.at == replying || oneIn(r, 5) {
			e.fate = pick(r, fails, fails, crashes, crashes, cancels)
		}
		events = append(events, e)
	}
	return events
}

// aim adds the events that matter most to an operation which replaces files, and that chance alone seldom brings:
// others delete from its inputs before it commits, and a backfill stops halfway.
func aim(r *rand.Rand, name string) (events []event) {
	if !slices.Contains([]string{"compact", "deletes-only", "erase", "commit-tasks", "maintain", "backfill", "resume", "delete", "overwrite"}, name) {
		return nil
	}
	deleters := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool {
		return !slices.Contains([]string{"load", "delete", "equality", "positions"}, k.name)
	})
	for nth := range pick(r, 0, 1, 2, 2) {
		events = append(events, event{at: swapping, nth: nth + 1, others: 1, fate: passes, dice: rand.New(rand.NewPCG(r.Uint64(), 0)), urn: deleters})
	}
	// A compaction and a conversion of deletes each have to catch up with the other.
	if rival := map[string]string{"compact": "deletes-only", "deletes-only": "compact"}[name]; rival != "" && oneIn(r, 2) {
		urn := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.name != rival })
		events = append(events, event{at: swapping, nth: 1, others: 1, fate: passes, dice: rand.New(rand.NewPCG(r.Uint64(), 0)), urn: urn})
	}
	if name == "backfill" && oneIn(r, 3) {
		events = append(events, event{at: swapping, nth: 3, fate: crashes})
	}
	return events
}

// step lets a writer that is not being held run one operation.
func (w *world) step(r *rand.Rand, urn []kind) {
	defer w.rescue()
	if w.failure != "" {
		return
	}
	by := pick(r, slices.DeleteFunc(slices.Clone(w.writers), func(o *writer) bool { return o.running != nil })...)
	if by.table == nil || !oneIn(r, 4) {
		by.refresh()
	}
	a := &attempt{by: by, events: randomEvents(r, w.depth), seen: map[moment]int{}, slow: oneIn(r, 2)}
	var cuts []storetest.Fault
	if oneIn(r, 20) {
		cuts = append(cuts, storetest.Fault{Op: pick(r, storetest.OpRead, storetest.OpWrite), Nth: 1 + r.IntN(6), After: r.Int64N(400)})
	}
	var k kind
	for a.operation == nil {
		k = w.randomKind(r, urn)
		a.operation = k.make(by, r)
	}
	if w.depth == 0 {
		a.events = append(a.events, aim(r, k.name)...)
	}
	if a.undisturbed {
		a.events, cuts = nil, nil
	}
	w.note("%s (at version %d): %s %s", by.name, by.loaded, k.name, a.text)
	by.streams.Set(cuts...)
	w.outcomes.add(k.name, a.run())
}

func (w *world) randomKind(r *rand.Rand, urn []kind) kind {
	if len(w.now().rows) < 6 && oneIn(r, 2) {
		return kinds[0]
	}
	if urn == nil {
		urn = w.urn
	}
	return pick(r, urn...)
}

// randomUrn holds each kind as often as its weight says, and a few far more often: a fault that needs three rare
// operations in a row shows in a seed that favours them.
func randomUrn(r *rand.Rand) (urn []kind) {
	for _, k := range kinds {
		urn = append(urn, slices.Repeat([]kind{k}, k.weight)...)
	}
	for range r.IntN(4) {
		urn = append(urn, slices.Repeat([]kind{pick(r, kinds...)}, 35)...)
	}
	return urn
}

func (a *attempt) run() (outcome string) {
	w := a.by
	var ctx context.Context
	ctx, a.cancel = context.WithCancel(w.ctx)
	defer a.cancel()
	w.depth++
	defer func() { w.depth-- }()

	w.run(a)
	err := a.call(ctx)
	w.run(nil)
	if w.streams.Fired() > 0 {
		w.note("a stream was cut")
		a.struck = true
	}
	w.streams.Set()
	w.note("returns %v", err)
	for _, deliver := range a.underWay {
		deliver()
	}
	if a.crashed {
		w.table = nil
	}
	return a.judge(err)
}

// reach is called with each request, and returns its error.
func (a *attempt) reach(m moment) (err error) {
	switch {
	case a == nil:
		return nil
	case a.crashed:
		return storetest.ErrInjected
	}
	a.seen[m]++
	for _, e := range a.events {
		if e.at != m || e.nth != a.seen[m] || a.crashed {
			continue
		}
		a.by.note("%s %d is held", m, e.nth)
		for range e.others {
			a.by.step(e.dice, e.urn)
		}
		a.by.note("%s's %s %d %s", a.by.name, m, e.nth, e.fate)
		a.struck, a.crashed = a.struck || e.fate != passes, a.crashed || e.fate == crashes
		if e.fate == cancels {
			a.cancel()
		} else if e.fate != passes {
			err = storetest.ErrInjected
		}
	}
	return err
}
