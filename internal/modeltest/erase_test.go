package modeltest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/budget"
	parquet "github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// erase removes rows by a filter or by their ids. Afterwards no snapshot has them, and no file on the disk has those ids.
func (w *writer) erase(r *rand.Rand) *operation {
	if (len(w.now().tags) > 0 || w.now().side != 0) && !oneIn(r, 4) {
		return nil // Most refs hold some of the rows, so this would mostly be refused.
	}
	p, chosen := randomPredicate(r), []int(nil)
	opts := nilas.EraseOptions{Where: p.text}
	if oneIn(r, 2) {
		var keys []cells
		chosen = r.Perm(ids)[:1+r.IntN(4)]
		for _, id := range chosen {
			keys = append(keys, cells{"id": schema.LongValue(nil, int64(id))})
		}
		opts = nilas.EraseOptions{From: "-", On: []string{"id"}, Input: stdinOf(fieldsOf("id long"), keys)}
		p.text, p.holds = fmt.Sprint("the ids ", chosen), func(c cells) bool { return slices.Contains(chosen, int(c.id())) }
	}
	const heldByRef, leftInOrphans = "cannot be erased", "files that it does not use may hold them"
	op, began := &operation{text: p.text, stepwise: true, refusals: []string{heldByRef, leftInOrphans}}, len(w.history)
	var left []string
	op.change = func(s *state) { s.remove(func(r row) bool { return p.holds(r.cells) }) }
	op.call = func(ctx context.Context) error {
		receipt, err := w.table.Erase(ctx, opts)
		op.report, left = &receipt.Report, receipt.FilesLeft
		return err
	}
	// A commit removes all chosen rows or none.
	op.land = func(s *state, l *landing) {
		if s.expired = l.snapshot == nil; !s.expired && len(sure(read(w.ctx, w.observer.table, nilas.ScanOptions{Select: []string{"id"}}))) != len(s.rows) {
			op.change(s)
		}
	}
	op.done = func(a *attempt, err error) {
		for _, path := range left {
			w.expect(strings.HasSuffix(path, ".parquet") || strings.HasSuffix(path, ".puffin"), "%s is reported, and cannot hold a row", path)
		}
		switch alone := !slices.ContainsFunc(w.history[began:], func(s *state) bool { return s.by != a }); {
		case !alone || a.struck:
		case err == nil:
			w.checkErased(p, chosen)
		case strings.Contains(err.Error(), heldByRef):
			w.expect(a.commits == 0 && (len(w.now().tags) > 0 || w.now().side != 0), "the refusal has no ref to blame, or came late")
		}
	}
	return op
}

func (w *world) checkErased(p predicate, chosen []int) {
	for s := range w.real.Metadata.AllSnapshots {
		for _, r := range w.snapshots[s.SnapshotID].rows {
			w.expect(!p.holds(r.cells), "snapshot %s still has %s", label(s), describe([]cells{r.cells}))
		}
	}
	id := w.real.Schema().Field(0)
	id.Required = false
	for _, path := range w.disk.Paths() {
		if chosen == nil || !strings.HasSuffix(path, ".parquet") {
			continue
		}
		file := sure(parquet.Open(w.ctx, parquet.Recorded(w.disk, path, 0), budget.New(64<<20, 1, w.spill)))
		for batch, err := range file.Read(w.ctx, parquet.Options{Schema: iceberg.NewSchema(0, id)}) {
			w.must(err)
			for i, v := range batch.Column(0).(*array.Int64).Int64Values() {
				w.expect(batch.Column(0).IsNull(i) || !slices.Contains(chosen, int(v)), "%s still has the id %d", path, v)
			}
		}
		file.Close()
	}
}

// Stat gives a file the age that a listing gives it.
func (d *disk) Stat(ctx context.Context, path string) (store.Info, error) {
	info, err := d.Memory.Stat(ctx, path)
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, young := d.young[path]; !young {
		info.Modified = time.Now().AddDate(-1, 0, 0)
	}
	return info, err
}
