package replicate

import (
	"context"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/maintain"
)

const (
	// commitsPerVisit is how many commits of a table may pass between two visits. Compaction waits for as many small files.
	commitsPerVisit = 8
	// visitEvery is the longest time between two visits, since snapshots expire in an idle table too.
	visitEvery = time.Hour
)

// upkeep maintains the tables that have had a commit, one at a time, beside the commits. A nil one does nothing.
type upkeep struct {
	run *run
	// wake tells of a commit, and finish that the last has been made.
	wake, finish, ended chan struct{}
	cancel              context.CancelFunc

	mutex  sync.Mutex
	tables map[string]*visits
}

// visits has the time of a table's last visit, and its commits since.
type visits struct {
	last    time.Time
	commits int
}

func startUpkeep(ctx context.Context, r *run) *upkeep {
	if !r.Maintain || r.Model.DryRun {
		return nil
	}
	u := &upkeep{run: r, wake: make(chan struct{}, 1), finish: make(chan struct{}), ended: make(chan struct{}), tables: map[string]*visits{}}
	ctx, u.cancel = context.WithCancel(ctx)
	go func() {
		defer close(u.ended)
		for tick := time.Tick(time.Minute); ctx.Err() == nil; {
			select {
			case <-u.wake:
			case <-tick:
			case <-ctx.Done():
			case <-u.finish:
				u.visitDue(ctx, 1)
				return
			}
			u.visitDue(ctx, commitsPerVisit)
		}
	}()
	return u
}

// note counts a commit of a table.
func (u *upkeep) note(table string) {
	if u == nil {
		return
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.tables[table] == nil {
		u.tables[table] = &visits{}
	}
	u.tables[table].commits++
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// end waits for the goroutine. If well is set, the input has ended without an error, and the goroutine first visits
// each table that has changed, unless the job is stopped.
func (u *upkeep) end(well bool) {
	if u == nil {
		return
	}
	if well {
		close(u.finish)
		select {
		case <-u.ended:
		case <-u.run.Model.Pace.Stop:
		}
	}
	u.cancel()
	<-u.ended
}

// visitDue visits the tables that have had so many commits, or have waited long.
func (u *upkeep) visitDue(ctx context.Context, commits int) {
	for ctx.Err() == nil {
		table := u.take(commits)
		if table == "" {
			return
		}
		u.run.aside(func() { u.visit(ctx, table) })
	}
}

// take returns the table that has waited longest of those that are due, or nothing.
func (u *upkeep) take(commits int) (table string) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for name, v := range u.tables {
		if (v.commits >= commits || time.Since(v.last) >= visitEvery) && (table == "" || v.last.Before(u.tables[table].last)) {
			table = name
		}
	}
	if table != "" {
		*u.tables[table] = visits{last: time.Now()}
	}
	return table
}

// visit maintains one table. A failure is only reported in the outcome: the table's rows are still right, so the
// replication goes on.
func (u *upkeep) visit(ctx context.Context, table string) {
	r := u.run
	pass := maintain.Pass{
		Catalog: r.Model.Catalog, Tables: []string{table}, Now: time.Now, Warn: r.warn,
		Progress: func(table string, done, total int64) { r.Progress(table, "compacting", done, total) },
	}
	var outcome *maintain.Outcome
	pass.Done = func(o *maintain.Outcome) { outcome = o }
	_ = r.work.Try(ctx, r.share(1), func(share *budget.Budget) error {
		pass.NewBudget = func() *budget.Budget { return share }
		return pass.Run(ctx)
	})
	if outcome != nil && (ctx.Err() == nil || len(outcome.Steps) > 0) {
		r.telling.Lock()
		defer r.telling.Unlock()
		r.Maintained(outcome)
	}
}
