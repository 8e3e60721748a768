package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/secret"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitConflict   = 3
	exitUnknown    = 4
	exitPartlyDone = 5
	exitDamaged    = 6
	exitSignal     = 128 // plus the signal's number
)

// reportedError is a failure after part of the work was committed, with the report of that part for --json.
type reportedError struct {
	error
	report any
}

func (e reportedError) Unwrap() error { return e.error }

// exit reports a command's error, if any, and returns the exit code.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, args []string, err error) int {
	code, message := outcome(ctx, err)
	if code == exitDone {
		return code
	}
	if refusal, ok := errors.AsType[*budget.Refusal](err); ok {
		// Times is the factor by which the buffers are too small. Their share grows with --memory, so the same factor
		// is enough for the flag.
		message += fmt.Sprintf("\nRun it again with --memory %dMiB. A larger row or file further on would need more.",
			((a.memory-1)>>20+1)*refusal.Times)
	}
	failure := failureKeys{Error: message, ExitCode: code}
	if code == exitUnknown {
		advice, command := rerun(cmd, args, err)
		message, failure.Rerun = message+"\n"+advice, command
	}
	a.console.say("error", message)
	if code == exitUsage {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	if a.json && code != exitDamaged {
		objects := []any{failure}
		if partly, ok := errors.AsType[reportedError](err); ok {
			objects = append(objects, partly.report, peak())
		}
		// If stdout is gone, the exit code and stderr still report the failure.
		_ = a.printJSON(objects...)
	}
	return code
}

// outcome returns the exit code and the message. Where several codes apply, it takes the first in its switch. A command
// that finished its commit despite a signal is done: any other code would invite a second run, and double the rows.
func outcome(ctx context.Context, err error) (code int, message string) {
	if err == nil || errors.Is(err, errClosedPipe) {
		return exitDone, ""
	}
	message = secret.Text(strings.TrimSpace(err.Error()))
	if _, bug := errors.AsType[*errs.Panic](err); bug {
		message = "internal error: " + message + "; this is a bug in Nilas, please report it with the command line"
	}
	_, usage := errors.AsType[usageError](err)
	_, damaged := errors.AsType[damageError](err)
	signal, interrupted := errors.AsType[interruption](context.Cause(ctx))
	switch {
	case errors.Is(err, nilas.ErrCommitUnknown):
		return exitUnknown, message
	case errors.Is(err, nilas.ErrPartlyDone):
		return exitPartlyDone, message
	case damaged:
		return exitDamaged, message
	case errors.Is(err, errStopped):
		return exitSignal + int(signal), message
	case interrupted:
		return exitSignal + int(signal), "interrupted; nothing was changed"
	case usage:
		return exitUsage, message
	case errors.Is(err, nilas.ErrConflict):
		return exitConflict, message
	}
	return exitFailed, message
}
