// Package maintain looks after many tables: it finds what each needs, and runs the other jobs on the worst first.
//
// A table that fails does not stop the others. After a failure that may mean damage, nothing more of that table is
// deleted.
package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
)

// Pass is one visit to some tables. It works on one at a time, and holds no table's metadata in between.
type Pass struct {
	Catalog *catalog.Catalog
	// One of Tables, Namespace and All selects the tables.
	Tables    []string
	Namespace string
	All       bool
	// Shard keeps the tables whose names hash to it, modulo Shards, unless that is 0.
	Shard, Shards int

	Skip          []string
	DeleteOrphans bool
	OrphanAge     time.Duration
	// MaxDuration, unless it is 0, is the time after which nothing more is started.
	MaxDuration time.Duration
	DryRun      bool

	NewBudget func() *budget.Budget
	Now       func() time.Time
	Progress  func(table string, done, total int64)
	Warn      func(message string)
	// Done hears of each table once, unless the pass is cancelled before it gets there.
	Done func(*Outcome)
}

// pass is one run of a Pass.
type pass struct {
	*Pass
	deadline time.Time
	failures []error
	changed  bool
}

// Run goes on past a table that fails, and then returns an error that sums up the failures.
func (p *Pass) Run(ctx context.Context) error {
	if err := p.check(); err != nil {
		return err
	}
	r := &pass{Pass: p, deadline: p.Now().Add(p.MaxDuration)}
	names, err := p.names(ctx)
	if err != nil {
		return err
	}
	tables := len(names)
	if p.MaxDuration > 0 {
		// The order is random, so that a pass which runs out of time does not leave out the same tables every time.
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}
	for len(names) > 0 && ctx.Err() == nil {
		var needy []*visit
		needy, names = r.survey(ctx, names)
		slices.SortFunc(needy, func(a, b *visit) int { return cmp.Or(b.backlog()-a.backlog(), cmp.Compare(a.Table, b.Table)) })
		for _, v := range needy {
			if ctx.Err() == nil {
				v.attempt(v.work)
				r.finish(v)
			}
		}
	}
	return r.failure(ctx, tables)
}

func (p *Pass) check() error {
	byName, byNamespace := len(p.Tables) > 0, p.Namespace != ""
	switch {
	case byName && byNamespace, byName && p.All, byNamespace && p.All, !byName && !byNamespace && !p.All:
		return errs.Invalid("choose the tables in exactly one way: by name, by namespace, or all")
	case p.Shard < 0 || p.Shard > p.Shards:
		return errs.Invalid("there is no shard %d of %d", p.Shard, p.Shards)
	case p.MaxDuration < 0:
		return errs.Invalid("the maximum duration cannot be negative")
	}
	for _, name := range p.Skip {
		if !slices.ContainsFunc(steps, func(s step) bool { return s.name == name }) {
			return errs.Invalid("%q is not a step: skip compact, rewrite-manifests, expire or orphans", name)
		}
	}
	return nil
}

// names returns the full names of this shard's tables.
func (p *Pass) names(ctx context.Context) (names []string, err error) {
	for _, name := range p.Tables {
		if name, err = catalog.FullName(name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		if names, err = p.Catalog.List(ctx, p.Namespace); err != nil {
			return nil, err
		}
	}
	switch {
	case len(names) == 0 && p.All:
		return nil, errs.Mark(errs.ErrNotFound, "the catalog has no table to maintain")
	case len(names) == 0:
		return nil, errs.Mark(errs.ErrNotFound, "the namespace %s has no table to maintain", p.Namespace)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return p.Shards > 0 && xxh3.HashString(name)%uint64(p.Shards) != uint64(p.Shard%p.Shards)
	}), nil
}

func (p *pass) late() bool { return p.MaxDuration > 0 && !p.Now().Before(p.deadline) }

// survey inspects tables and finishes those that need nothing. Once it has found work and used half of the time
// that was left, it leaves the rest for later.
func (p *pass) survey(ctx context.Context, names []string) (needy []*visit, rest []string) {
	half := p.deadline.Add(-p.deadline.Sub(p.Now()) / 2)
	for i, name := range names {
		if ctx.Err() != nil || p.MaxDuration > 0 && len(needy) > 0 && p.Now().After(half) {
			return needy, names[i:]
		}
		v := p.begin(ctx, name)
		if v.attempt(v.survey); v.Status == "" {
			needy = append(needy, v)
		} else {
			p.finish(v)
		}
	}
	return needy, nil
}

func (p *pass) finish(v *visit) {
	if p.changed = p.changed || len(v.Steps) > 0 && !p.DryRun; v.Err != nil {
		p.failures = append(p.failures, fmt.Errorf("%s: %w", v.Table, v.Err))
	}
	p.Done(&v.Outcome)
}

// failure returns the error of the whole pass, or nil. Its kind is the gravest that applies: an unknown outcome, then
// work that is partly done, then the kind that all failures share.
func (p *pass) failure(ctx context.Context, tables int) error {
	const named = 3
	var texts []string
	for _, err := range p.failures[:min(len(p.failures), named)] {
		texts = append(texts, err.Error())
	}
	text := fmt.Sprintf("%d of %s failed: %s", len(p.failures), display.Count(tables, "table"), strings.Join(texts, "; "))
	count := func(kind error) (n int) {
		for _, err := range p.failures {
			if errors.Is(err, kind) {
				n++
			}
		}
		return n
	}
	switch {
	case count(errs.ErrCommitUnknown) > 0:
		return errs.Mark(errs.ErrCommitUnknown, "%s", text)
	case ctx.Err() != nil && p.changed:
		return errs.Mark(errs.ErrPartlyDone, "the steps that were finished stand: %w", context.Cause(ctx))
	case ctx.Err() != nil:
		return ctx.Err()
	case len(p.failures) == 0:
		return nil
	case p.changed || count(errs.ErrPartlyDone) > 0:
		return errs.Mark(errs.ErrPartlyDone, "%s", text)
	}
	for _, kind := range []error{errs.ErrConflict, errs.ErrNotFound, errs.ErrInvalidInput, errs.ErrBudget, errors.ErrUnsupported} {
		if count(kind) == len(p.failures) {
			return errs.Mark(kind, "%s", text)
		}
	}
	return errors.New(text)
}
