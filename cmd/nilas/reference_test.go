package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the generated files instead of checking them")

func TestTheReferenceIsCurrent(t *testing.T) {
	root := (&app{}).root()
	for path, want := range map[string]string{
		"docs/reference.md":         reference(root),
		"docs/properties.md":        propertiesPage(),
		"docs/json.md":              jsonPage(t, root),
		"docs/metrics.md":           metricsPage(t),
		"python/nilas/_commands.py": pythonFunctions((&app{}).root()),
	} {
		if *update {
			require.NoError(t, os.WriteFile("../../"+path, []byte(want), 0o600))
		}
		got, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		require.Equal(t, want, string(got), "%s is out of date: run make docs", path)
	}
}

// listed returns the commands in the order of the help.
func listed(root *cobra.Command) (all []*cobra.Command) {
	for _, group := range root.Groups() {
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				all = append(all, withSubcommands(cmd)...)
			}
		}
	}
	return all
}

// commandName returns "scan" or "task run".
func commandName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// reference renders the help of every command as Markdown.
func reference(root *cobra.Command) string {
	var b strings.Builder
	b.WriteString("# Command reference\n\n`make docs` generates this page from the help of the commands. " +
		"[Commands](commands.md) has the rules that they share.\n\n| Command | Does |\n|---|---|\n")
	all, name := listed(root), commandName
	for _, cmd := range all {
		fmt.Fprintf(&b, "| [`%s`](#%s) | %s |\n", name(cmd), strings.ReplaceAll(name(cmd), " ", "-"), markdown(cmd.Short))
	}
	b.WriteString("\n## Global flags\n\nEvery command takes these, and `--help`.\n")
	writeFlags(&b, root.PersistentFlags())
	ingest, _, _ := root.Find([]string{"ingest"})
	for _, heading := range sections {
		var takers []string
		for _, cmd := range all {
			if flagsUnder(cmd, heading).HasFlags() {
				takers = append(takers, "`"+name(cmd)+"`")
			}
		}
		fmt.Fprintf(&b, "\n## %s\n\nFor %s.\n", heading, either(takers))
		writeFlags(&b, flagsUnder(ingest, heading))
	}
	for _, cmd := range all {
		about := markdown(cmp.Or(cmd.Long, cmd.Short+"."))
		fmt.Fprintf(&b, "\n## %s\n\n```\n%s\n```\n\n%s\n", name(cmd), cmd.UseLine(), about)
		fmt.Fprintf(&b, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		writeFlags(&b, flagsUnder(cmd, ""))
		var shared []string
		for _, heading := range sections {
			if text := strings.ToLower(heading); flagsUnder(cmd, heading).HasFlags() {
				shared = append(shared, fmt.Sprintf("[%s](#%s)", text, strings.ReplaceAll(text, " ", "-")))
			}
		}
		if shared != nil {
			fmt.Fprintf(&b, "\nIt also takes the %s.\n", strings.Join(shared, ", "))
		}
	}
	return b.String()
}

func withSubcommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, below := range cmd.Commands() {
		all = append(all, withSubcommands(below)...)
	}
	return all
}

func writeFlags(b *strings.Builder, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	b.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	flags.VisitAll(func(f *pflag.Flag) {
		placeholder, usage := pflag.UnquoteUsage(f)
		spelling := strings.TrimSpace("--" + f.Name + " " + placeholder)
		if f.Shorthand != "" {
			spelling = "-" + f.Shorthand + ", " + spelling
		}
		if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		if !f.Hidden {
			fmt.Fprintf(b, "| `%s` | %s |\n", strings.ReplaceAll(spelling, "|", `\|`), markdown(usage))
		}
	})
}

// markdown keeps plain text from being read as markup.
var markdown = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "`", "\\`").Replace

func writeHeading(b *strings.Builder, title, intro string) {
	fmt.Fprintf(b, "\n## %s\n", title)
	if intro != "" {
		fmt.Fprintf(b, "\n%s\n", intro)
	}
}

var quotedCode = regexp.MustCompile(`\B'([^']+)'`)

// backticks turns 'code' into `code`, which a raw string cannot hold. It leaves apostrophes alone.
func backticks(text string) string { return quotedCode.ReplaceAllString(text, "`$1`") }
