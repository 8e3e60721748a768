package modeltest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/nilas-io/nilas"
)

func randomCompaction(r *rand.Rand) nilas.CompactOptions {
	opts := nilas.CompactOptions{RewriteAll: !oneIn(r, 3), PartialProgress: oneIn(r, 4), TaskSize: pick[int64](r, 0, 0, 4000)}
	if oneIn(r, 4) {
		opts.Where = randomPredicate(r).text
	}
	return opts
}

func (w *writer) compact(r *rand.Rand) *operation {
	opts := randomCompaction(r)
	return &operation{text: fmt.Sprintf("%+v", opts), stepwise: opts.PartialProgress, call: func(ctx context.Context) error {
		p, err := w.table.PlanCompaction(ctx, opts)
		if err == nil {
			_, err = p.Run(ctx)
		}
		return err
	}}
}

// plan is the results of a compaction's tasks, which any writer may commit later, in parts and more than once.
type plan struct {
	number  int64
	planned int
	results []nilas.TaskResult
	commits int
	// oneCommit is the field one_commit of its tasks.
	oneCommit bool
}

// throughJSON returns what another process would get.
func throughJSON[T any](v T) (received T) {
	return sure(received, json.Unmarshal(sure(json.Marshal(v)), &received))
}

func (w *writer) runTasks(r *rand.Rand) *operation {
	opts, p := randomCompaction(r), &plan{number: w.next(), planned: w.loaded}
	opts.PartialProgress = false
	// A task may run twice, as when Spark speculates.
	runs := pick(r, 1, 1, 2)
	return &operation{
		text:    fmt.Sprintf("of plan %d, %d times, %+v", p.number, runs, opts),
		waiting: func() bool { return slices.Contains(w.plans, p) },
		call: func(ctx context.Context) error {
			planned, err := w.table.PlanCompaction(ctx, opts)
			if err != nil {
				return err
			}
			for task, err := range planned.Tasks() {
				w.must(err)
				p.oneCommit = bytes.Contains(sure(json.Marshal(task)), []byte(`"one_commit":true`))
				for range runs {
					result, err := w.cat.RunTask(ctx, throughJSON(task))
					if err != nil {
						return err
					}
					p.results = append(p.results, throughJSON(result))
				}
			}
			return nil
		},
		done: func(*attempt, error) {
			if len(p.results) > 0 {
				w.plans = append(w.plans, p)
			}
		},
	}
}

func (w *writer) commitTasks(r *rand.Rand) *operation {
	if len(w.plans) == 0 {
		return nil
	}
	p, opts := pick(r, w.plans...), nilas.CommitTasksOptions{PartialProgress: oneIn(r, 2)}
	var results []nilas.TaskResult
	chosen := r.Perm(len(p.results))[:pick(r, len(p.results), 1+r.IntN(len(p.results)))]
	for _, i := range chosen {
		results = append(results, p.results[i])
	}
	// A plan from just after an upgrade to format version 3 has to be committed at once.
	var refusals []string
	if p.oneCommit && !opts.PartialProgress && len(chosen) < len(p.results) {
		refusals = []string{"no result can follow it"}
	}
	return &operation{
		text: fmt.Sprintf("%v of plan %d, %+v", chosen, p.number, opts), planned: &p.planned, stepwise: opts.PartialProgress, refusals: refusals,
		call: func(ctx context.Context) error {
			_, err := w.table.CommitTasks(ctx, results, opts)
			return err
		},
		done: func(*attempt, error) {
			if p.commits++; p.commits == 3 {
				w.plans = slices.DeleteFunc(w.plans, func(o *plan) bool { return o == p })
			}
		},
	}
}

func (w *writer) rewriteManifests(*rand.Rand) *operation {
	return &operation{call: func(ctx context.Context) error {
		_, err := w.table.RewriteManifests(ctx, nilas.RewriteManifestsOptions{})
		return err
	}}
}
