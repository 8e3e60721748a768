package compact

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// rememberedPerInput is how many data files a run can remember in the memory that a commit takes for one.
const rememberedPerInput = 10

// deleteRun carries out a DeletePlan.
//
// Every attempt to commit works its change out for the very version that it commits to, so nothing that other writers
// do to the files is a conflict. An attempt reads only the data files whose delete files differ from the attempt before.
type deleteRun struct {
	*DeletePlan
	// work is the memory of the markers, and found holds the bitmaps of all marks.
	work     *budget.Budget
	found    *budget.Stash
	progress func(read, more int64)
	seeds    [2]maphash.Seed
	// known has the marks of the last look, by two hashes of the data file's path.
	known map[[2]uint64]*marks

	mutex sync.Mutex
	// written has the delete files that were written since the last commit.
	written []string
}

// marks is what a run knows of a data file to which chosen delete files apply.
type marks struct {
	// sources and others are the digests of the marking's lists that the fields below were worked out for. shared
	// is the part of others that stays when the file's own delete files are replaced.
	sources, others, shared uint64
	// found is a bitmap of the rows that the sources delete, if resolved is set.
	found    budget.Piece
	resolved bool
	// checked is set once it is known whether the file's own delete files have to be replaced, and by which.
	checked, replaced bool
	added             []schema.DataFile
}

// look is the change that brings one version of the table nearer to the plan.
type look struct {
	at             *version
	added, removed []schema.DataFile
	// converts is set if added files may hold rows that were deleted by equality.
	converts bool
	// marked counts the data files that were worked on. deferred is set if others had to wait for the next commit.
	marked   int
	deferred bool
}

// Run retires the plan's delete files in one snapshot, or in several if they apply to more data files than one commit
// has memory for. It may return both an error and commits. progress hears of the size of the data files that are done.
func (p *DeletePlan) Run(ctx context.Context, b *budget.Budget, progress func(done, total int64)) (out Outcome, err error) {
	if err := p.table.Writable(); err != nil || p.DeleteFiles == 0 {
		return out, err
	}
	ctx = p.manifests.Context(ctx)
	own := b.Split(b.Limit())
	defer own.Close()
	held := own.Split(own.Limit() / 16).Keep()
	r := &deleteRun{DeletePlan: p, found: held.Stash(held.Limit()), work: own.Rest(), progress: merge.SumProgress(p.bytes, progress)}
	defer r.found.Close()
	r.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	for t, more := p.table, true; more; {
		var result *commit.Result
		if result, more, err = r.step(ctx, t); err != nil {
			if len(out.Commits) > 0 {
				err = errs.Mark(errs.ErrPartlyDone, "the deletes of some data files were compacted and stay so: %w", commit.OfLaterStep(err))
			}
			return out, err
		}
		if t = result.Table; result.Snapshot != nil {
			out.Commits = append(out.Commits, result)
		}
	}
	return out, nil
}

// step makes one commit, and reports whether work is left for another.
func (r *deleteRun) step(ctx context.Context, t *catalog.Table) (result *commit.Result, more bool, err error) {
	// The first look is the long one, so it comes before the commit and its time limit.
	latest, err := r.look(ctx, t, true)
	if err == nil && latest.converts {
		err = latest.checkListedOnce(ctx)
	}
	if err != nil {
		r.settle(ctx, nil, nil, err)
		return nil, false, err
	}
	marked, restarts := latest.marked, commit.Restarts{}
	prepare := func(ctx context.Context, current *catalog.Table, c *commit.Change) (err error) {
		if latest == nil || !latest.at.sameAs(current) {
			latest, err = r.look(ctx, current, latest == nil || !latest.deferred)
		}
		if err = restarts.Judge(ctx, current, err); err == nil {
			latest.describe(c)
		}
		return err
	}
	result, err = commit.Snapshot(ctx, t, commit.Change{Prepare: prepare, Summary: iceberg.Properties{metadata.DeletesOnlyKey: "true"}})
	if r.settle(ctx, latest, result, err); err != nil {
		return nil, false, err
	}
	if latest.deferred && marked+latest.marked == 0 && result.Empty() {
		return nil, false, budget.Outgrown("keeping track of the data files that share delete files in "+t.Name, r.work.Limit())
	}
	return result, latest.deferred, nil
}

// sameAs reports whether a table has the version's files, and spells their partitions in the same way.
func (v *version) sameAs(t *catalog.Table) bool {
	head := t.Metadata.CurrentSnapshot()
	return head != nil && v.Snapshot != nil && head.SnapshotID == v.Snapshot.SnapshotID && t.Schema().ID == v.Columns.ID
}

// describe fills in a change.
//
// The new files take the snapshot's own sequence number, so that a compaction which began earlier carries them over.
// Java's compactions look for new position deletes only in snapshots that are labelled delete or overwrite, and rely on
// equality deletes to stay. Under the label replace, one of those could therefore bring converted rows back.
func (l *look) describe(c *commit.Change) {
	c.Operation, c.Added, c.Removed, c.PlannedOn = commit.Replace, l.added, l.removed, l.at.Snapshot
	if l.converts || len(l.removed) == 0 {
		c.Operation = commit.Overwrite
	}
}

// checkListedOnce refuses to delete by position from a file that the table lists twice. That would also strike the
// entry which is newer than the equality delete.
func (l *look) checkListedOnce(ctx context.Context) error {
	seen := map[string]bool{}
	for i := range l.added {
		seen[l.added[i].ReferencedFile] = false
	}
	return seq.Each(l.at.tree.Live(ctx, l.at.data...), func(e manifest.Entry) error {
		again, marked := seen[e.File.Path]
		if again {
			return l.at.ListedTwice(e.File.Path)
		} else if marked {
			seen[e.File.Path] = true
		}
		return nil
	})
}

// settle is given the last look and what its commit returned. It deletes the written files that are sure not to be in
// the table. The marks then describe each data file as it is with its new delete files, so they match no other state.
func (r *deleteRun) settle(ctx context.Context, last *look, result *commit.Result, err error) {
	for _, m := range r.known {
		if m.replaced {
			m.others = m.shared
			for i := range m.added {
				m.others += r.digest(&m.added[i])
			}
			m.replaced, m.added = false, nil
		}
	}
	written := r.written
	if r.written = nil; errors.Is(err, errs.ErrCommitUnknown) || err == nil && !result.Certain() {
		return
	}
	// Several deletion vectors share a Puffin file, which stays if any of them was committed.
	used := map[string]bool{}
	if err == nil && result.Snapshot != nil {
		for i := range last.added {
			used[last.added[i].Path] = true
		}
	}
	r.table.Discard(ctx, slices.DeleteFunc(slices.Compact(written), func(path string) bool { return used[path] })...)
}

// look writes the delete files that a version needs for the chosen ones to go. Without takeMore it leaves the data files
// that earlier looks have not checked, which keeps a further attempt short.
func (r *deleteRun) look(ctx context.Context, t *catalog.Table, takeMore bool) (*look, error) {
	v, err := openVersion(ctx, t)
	if err != nil {
		return nil, err
	}
	var (
		l, known = &look{at: v}, map[[2]uint64]*marks{}
		// needed has the delete files of the data files that are left as they are.
		needed = map[manifest.FileID]bool{}
		taken  []outcome
	)
	err = r.mark(ctx, v, func(ctx context.Context, queue func(*marking) error) error {
		return v.each(ctx, func(data manifest.Entry, deletes []manifest.Entry) error {
			if !slices.ContainsFunc(deletes, r.has) {
				return nil
			}
			key := [2]uint64{maphash.String(r.seeds[0], data.File.Path), maphash.String(r.seeds[1], data.File.Path)}
			if known[key] != nil {
				return v.ListedTwice(data.File.Path)
			}
			before := r.known[key]
			allowed := takeMore || before != nil && before.checked
			m := r.newMarking(data, deletes, before)
			remembered, readable := len(known) < rememberedPerInput*r.maxFiles, v.readable(&data, deletes)
			if remembered && (before != nil || allowed && len(taken) < r.maxFiles) {
				known[key] = m.marks
			}
			switch {
			case remembered && m.checked && !m.replaced:
				return nil
			case !readable || !remembered || !allowed || len(taken) == r.maxFiles:
				l.deferred = l.deferred || readable
				for i := range deletes {
					needed[manifest.IDOf(&deletes[i].File)] = true
				}
				return nil
			}
			if taken = append(taken, m.outcome); m.checked {
				return nil
			}
			l.marked++
			return queue(m)
		})
	})
	if err != nil {
		r.known = nil // The markers may have left their work unfinished.
		return nil, err
	}
	r.known = known
	l.gather(taken, func(id manifest.FileID) bool { return r.chosen[id] && !needed[id] })
	return l, nil
}

// gather lists the files to add and to remove.
func (l *look) gather(taken []outcome, retired func(manifest.FileID) bool) {
	superseded := map[manifest.FileID]bool{}
	for _, o := range taken {
		if o.replaced {
			l.added, l.converts = append(l.added, o.added...), l.converts || o.byEquality
			for _, id := range o.own {
				superseded[id] = true
			}
		}
	}
	for _, d := range l.at.deletes {
		if id := manifest.IDOf(&d); superseded[id] || retired(id) {
			l.removed = append(l.removed, d)
		}
	}
}
