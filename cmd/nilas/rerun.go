package main

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/secret"
)

// rerun says what to do after a commit whose outcome is unknown. command is safe to run whether or not that commit
// landed, and is empty if no command is.
func rerun(cmd *cobra.Command, args []string, err error) (advice, command string) {
	given := cmd.Flags().Changed
	var extra []string
	switch name := cmd.Name(); {
	case name == "backfill" && !given("resume"):
		extra = []string{"--resume"}
	case name == "replicate" && !slices.ContainsFunc(args, nilas.IsKafka):
		return "If the events have Kafka's offsets, the same command is safe to run again. Otherwise look for the rows of the last commit first.", ""
	case name == "rename":
		return "See with 'nilas tables' which name the table has.", ""
	case name == "erase": // The command line holds the values.
		return "The same command is safe to run again, whether or not the commit landed.", ""
	case name == "alter" && reusesNames(cmd):
		return "A second run could drop or rename the wrong column: see with 'nilas inspect' whether the columns have changed.", ""
	case name != "ingest" && name != "upsert" || given("offset-column") || given("idempotency-key") || slices.ContainsFunc(args, nilas.IsKafka):
	case given("commit-every") || given("commit-rows"):
		return "A stream without --offset-column is not safe to run again: look for the rows of its last commit, and go on after those that the table has.", ""
	case nilas.RetryKey(err) != "":
		extra = []string{"--idempotency-key", nilas.RetryKey(err)}
	}
	words := []string{"nilas"}
	for _, arg := range args {
		words = append(words, withoutSecret(arg))
	}
	advice = "This command is safe to run, whether or not the commit landed"
	if name := cmd.CommandPath(); strings.HasSuffix(name, "task commit") || slices.ContainsFunc(args, isPipe) {
		advice += ", with the same input piped in"
	}
	if !slices.Equal(words[1:], args) {
		advice += ", once you have put back what is " + secret.Hidden
	}
	end := slices.Index(words, "--")
	if end < 0 {
		end = len(words)
	}
	command = shellescape.QuoteCommand(slices.Insert(words, end, extra...))
	return advice + ":\n  " + command, command
}

// reusesNames reports whether an alteration may give a name that it takes from one column to another.
func reusesNames(cmd *cobra.Command) bool {
	count := func(flag string) int {
		values, _ := cmd.Flags().GetStringArray(flag)
		return len(values)
	}
	renamed, added := count("rename-column"), count("add-column")
	return renamed > 1 || renamed+added > 0 && count("drop-column") > 0 || renamed > 0 && added > 0
}

func isPipe(arg string) bool {
	return arg == "-" || strings.HasSuffix(arg, "=-") || strings.Contains(arg, "/dev/stdin") || strings.Contains(arg, "/dev/fd/")
}

// withoutSecret hides the password of a URL in an argument, and the value of a secret KEY=VALUE or --flag=KEY=VALUE.
func withoutSecret(arg string) string {
	name, value, isPair := strings.Cut(arg, "=")
	switch {
	case !isPair || strings.ContainsAny(name, " :"): // a filter or a URL
		return secret.Text(arg)
	case strings.HasPrefix(name, "--"):
		return name + "=" + withoutSecret(value)
	}
	return name + "=" + secret.Value(name, value)
}
