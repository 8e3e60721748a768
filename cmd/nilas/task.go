package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/seq"
)

const taskExample = `  nilas compact logs.events --write-plan plan.jsonl
  nilas task run < plan.jsonl > results.jsonl
  nilas task commit logs.events < results.jsonl`

func newTask(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "task",
		Short:   "Run and commit the tasks of a compaction on several machines",
		Example: taskExample,
		// Without these, a misspelt subcommand would print the help and succeed.
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say which: nilas task run, or nilas task commit TABLE")
		},
	}
	cmd.AddCommand(newTaskRun(a), newTaskCommit(a))
	return cmd
}

func newTaskRun(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Write the files of the tasks on stdin, and print a result line for each",
		Long: `Run the tasks on stdin one after another, and stop at the first that fails. It changes no
table, and running a task twice is safe. It needs credentials for the table's storage, and its
s3.endpoint if it has one. With --catalog, a REST catalog can give both.`,
		Example: taskExample,
		Args:    positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, _ []string) error {
			for task, err := range jsonLines[nilas.Task](a.stdin) {
				if err != nil {
					return err
				}
				result, err := cat.RunTask(ctx, task)
				if err != nil {
					return err
				}
				// A result that nobody has read is lost work, so a closed pipe is a failure here.
				if err := a.printJSON(result, peak()); err != nil {
					return errors.New("cannot print the result: " + err.Error())
				}
			}
			return nil
		}),
	}
}

func newTaskCommit(a *app) *cobra.Command {
	var opts nilas.CommitTasksOptions
	cmd := &cobra.Command{
		Use:   "commit TABLE",
		Short: "Commit the results on stdin",
		Long: `Commit results of one plan as one snapshot. It may be run again with more. It takes one result for
each task, and leaves out those that have been committed, so a repeat changes nothing.`,
		Example: taskExample,
		Args:    positional,
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			results, err := seq.Collect(jsonLines[nilas.TaskResult](a.stdin))
			if err != nil {
				return err
			}
			rep, err := t.CommitTasks(ctx, results, opts)
			if errors.Is(err, nilas.ErrPartlyDone) {
				a.measure(&rep.Report)
				return reportedError{err, &rep}
			} else if err != nil {
				return err
			}
			return a.changed(&rep.Report, &rep, taskSummary(&rep))
		}),
	}
	cmd.Flags().BoolVar(&opts.PartialProgress, "partial-progress", false, "commit the other tasks if some conflict")
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}

func taskSummary(rep *nilas.CommitTasksReport) string {
	summary := fmt.Sprintf("%s %s to %s: %s added and %d removed.", did(&rep.Report, "Committed", "Would commit"),
		count(rep.TasksCommitted, "task"), rep.Table, count(rep.FilesAdded, "file"), rep.FilesRemoved)
	if rep.TasksAlreadyCommitted > 0 {
		summary += fmt.Sprintf(" %s had been committed before.", count(rep.TasksAlreadyCommitted, "task"))
	}
	if rep.TasksMissing > 0 {
		summary += fmt.Sprintf(" The plan still lacks %s.", count(rep.TasksMissing, "result"))
	}
	return summary
}

// asUTF8 decodes text that has a byte-order mark, as PowerShell's has.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

// jsonLines decodes each line of stdin that is not blank, and ends after an error.
func jsonLines[T any, P interface {
	*T
	json.Unmarshaler
}](stdin io.Reader) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		lines := bufio.NewReader(asUTF8(stdin))
		for number, more := 1, true; more; number++ {
			var value T
			line, err := lines.ReadBytes('\n')
			if more = err == nil; more || errors.Is(err, io.EOF) {
				if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
					continue
				}
				err = P(&value).UnmarshalJSON(line)
			}
			if err != nil {
				yield(value, fmt.Errorf("stdin, line %d: %w", number, err))
				return
			}
			more = yield(value, nil) && more
		}
	}
}
