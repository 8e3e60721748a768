package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

// damageError ends a verify that found damage. It has printed its report, which with --json holds the error too.
type damageError struct{ error }

func newVerify(a *app) *cobra.Command {
	var opts nilas.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify TABLE",
		Short: "Check that a table's files are what its metadata says",
		Long: `Check that every file of every snapshot exists with its recorded size, rows and statistics. That
reads the manifests and each file's footer; --deep also reads every row. TABLE may be a
*.metadata.json file. Nothing is changed. The exit code is 6 if there is damage.`,
		Example: `  nilas verify logs.events
  nilas verify logs.events --deep`,
		Args: positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			rep, err := cat.Verify(ctx, args[0], opts)
			if err != nil {
				return err
			}
			if rep.Damaged == 0 && a.json {
				return a.printJSON(rep, peak())
			} else if rep.Damaged == 0 {
				return a.printf("%s\n", soundSummary(&rep))
			}
			damage := damageError{errors.New(damageSummary(&rep))}
			// If stdout is gone, the exit code still reports the damage.
			if a.json {
				_ = a.printJSON(rep, peak(), failureKeys{Error: damage.Error(), ExitCode: exitDamaged})
				return damage
			}
			for _, p := range rep.Problems {
				_ = a.printf("%s\n", p.Message)
			}
			return damage
		}),
	}
	cmd.Flags().BoolVar(&opts.Deep, "deep", false, "also check every row against checksums, bounds, its partition and the sort order")
	return cmd
}

func soundSummary(rep *nilas.VerifyReport) string {
	var b strings.Builder
	fmt.Fprintf(&b, "No damage in %s: checked %s, %s and %s (%s)", rep.Table,
		count(rep.Snapshots, "snapshot"), count(rep.Manifests, "manifest"), count(rep.Files, "file"), size(rep.Bytes))
	if rep.Deep {
		b.WriteString(", row by row.")
	} else {
		b.WriteString(". To read every row, add --deep.")
	}
	if rep.FilesUnread > 0 {
		fmt.Fprintf(&b, "\nNot read: %s.", count(rep.FilesUnread, "file"))
	}
	return b.String()
}

func damageSummary(rep *nilas.VerifyReport) string {
	summary := fmt.Sprintf("%s has %s", rep.Table, count(rep.Damaged, "problem"))
	if int64(len(rep.Problems)) < rep.Damaged {
		return summary + fmt.Sprintf(", of which %d are listed", len(rep.Problems))
	}
	if slices.ContainsFunc(rep.Problems, func(p nilas.Problem) bool { return p.Current }) {
		return summary + ": restore the files, or roll back to a snapshot that does not use them"
	}
	return summary + ", none in its current snapshot: restore the files, or expire the snapshots that use them"
}
