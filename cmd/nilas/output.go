package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/display"
)

// errClosedPipe means that whoever read stdout has seen enough. It is apart from EPIPE, which a broken
// connection to storage gives too.
var errClosedPipe = errors.New("stdout was closed")

// output is stdout.
type output struct {
	w        io.Writer
	console  *console
	terminal bool
}

func (o output) Write(p []byte) (int, error) {
	if o.terminal {
		o.console.clear()
	}
	n, err := o.w.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = errClosedPipe
	}
	return n, err
}

func (a *app) printf(format string, args ...any) error {
	_, err := io.WriteString(a.stdout, printable(fmt.Sprintf(format, args...)))
	return err
}

// printJSON prints the keys of all objects as one object on one line.
func (a *app) printJSON(objects ...any) error {
	var members [][]byte
	for _, object := range objects {
		var b bytes.Buffer
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(object); err != nil {
			return err
		}
		if inner := b.Bytes()[len("{") : b.Len()-len("}\n")]; len(inner) > 0 {
			members = append(members, inner)
		}
	}
	_, err := fmt.Fprintf(a.stdout, "{%s}\n", bytes.Join(members, []byte(",")))
	return err
}

// changed prints the outcome of a command that changes a table: with --json the keys of whole, which is
// rep or a struct that embeds it, and otherwise the summary and what the command cost.
//
// It returns nil even if stdout fails, because the change stands and a failure would say that it does not.
func (a *app) changed(rep *nilas.Report, whole any, summary string) error {
	a.measure(rep)
	var err error
	if on := fmt.Sprintf("the branch %q", rep.Branch); rep.Branch != "" && !strings.Contains(summary, on) {
		summary += "\n  on " + on
	}
	switch {
	case a.json:
		err = a.printJSON(whole, peak())
	case rep.NothingToDo != "":
		err = a.printf("Nothing to do for %s: %s.\n", rep.Table, rep.NothingToDo)
	case rep.DryRun:
		err = a.printf("%s\nThis was a dry run: nothing was changed.\n", summary)
	case rep.SnapshotID == nil:
		err = a.printf("%s\n", summary)
	default:
		err = a.printf("%s\n  snapshot %d in %s, peak memory %s\n  %s\n", summary, *rep.SnapshotID, seconds(rep.Seconds), size(peakMemory()), traffic(rep.IO))
	}
	if err != nil && !errors.Is(err, errClosedPipe) {
		a.console.warn("the command succeeded, but its summary could not be printed: " + err.Error())
	}
	return nil
}

// measure widens a report from one library call to the whole command, which also loaded and planned.
func (a *app) measure(rep *nilas.Report) {
	n, total := a.meter.Counts(), &rep.IO
	total.DataGets, total.OtherGets, total.Puts, total.Resumes, total.Retries = n.DataGets, n.OtherGets, n.Puts, n.Resumes, n.Retries
	total.BytesRead, total.BytesWritten, total.BytesCopied, total.BytesKept = n.BytesRead, n.BytesWritten, n.BytesCopied, n.BytesKept
	rep.Seconds = float64(time.Since(a.start).Microseconds()) / 1e6
}

func traffic(n nilas.IO) string {
	parts := []string{
		fmt.Sprintf("read %s (%s, %s other)", size(n.BytesRead), count(n.DataGets, "data GET"), humanize.Comma(n.OtherGets)),
		fmt.Sprintf("wrote %s (%s)", size(n.BytesWritten), count(n.Puts, "PUT")),
	}
	if n.BytesKept > 0 && n.BytesWritten > 0 {
		parts = append(parts, fmt.Sprintf("%d%% of it copied from the inputs", 100*n.BytesKept/n.BytesWritten))
	}
	if n.BytesCopied > 0 {
		parts = append(parts, "copied "+size(n.BytesCopied))
	}
	if n.BytesSpilled > 0 {
		parts = append(parts, "spilled "+size(n.BytesSpilled))
	}
	if n.Resumes > 0 {
		parts = append(parts, "resumed "+count(n.Resumes, "stream"))
	}
	if n.Retries > 0 {
		parts = append(parts, "retried "+count(n.Retries, "request"))
	}
	if n.Restarts > 0 {
		parts = append(parts, "restarted "+count(n.Restarts, "merge"))
	}
	return strings.Join(parts, ", ")
}

func count[N int | int64](n N, noun string) string { return display.Count(n, noun) }

func size(bytes int64) string { return display.Size(bytes) }

func seconds(s float64) string { return fmt.Sprintf("%.2f s", s) }

// did picks the wording of a summary: did(rep, "Added", "Would add").
func did(rep *nilas.Report, done, dryRun string) string {
	if rep.DryRun {
		return dryRun
	}
	return done
}
