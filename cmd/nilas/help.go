package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Flags that several commands share have a section of their own in the help, and are in the reference once.
const (
	definitionFlags = "Definition flags"
	streamFlags     = "Stream flags"
	inputFlags      = "Input flags"

	sectionKey = "section"
)

var sections = []string{definitionFlags, streamFlags, inputFlags}

// section calls add, and files the flags that it adds to cmd under a heading.
func section(cmd *cobra.Command, heading string, add func(*pflag.FlagSet)) {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	add(set)
	set.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{sectionKey: {heading}} })
	cmd.Flags().AddFlagSet(set)
}

// flagsUnder returns the flags of a section or, without a heading, the command's own.
func flagsUnder(cmd *cobra.Command, heading string) *pflag.FlagSet {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if strings.Join(f.Annotations[sectionKey], "") == heading {
			set.AddFlag(f)
		}
	})
	return set
}

func init() {
	cobra.AddTemplateFunc("flagSections", func(cmd *cobra.Command) string {
		text := flagsUnder(cmd, "").FlagUsages()
		for _, heading := range sections {
			if set := flagsUnder(cmd, heading); set.HasFlags() {
				text += "\n" + heading + ":\n" + set.FlagUsages()
			}
		}
		return text
	})
}

// otherNames are what other tools call the commands. They are suggested, never accepted.
var otherNames = map[string][]string{
	"ingest":  {"load", "import", "insert", "append"},
	"upsert":  {"merge", "update"},
	"scan":    {"query", "select", "read", "export", "count"},
	"inspect": {"describe", "schema", "show", "info", "snapshots", "history"},
	"tables":  {"list", "ls"},
	"compact": {"optimize"},
	"expire":  {"vacuum"},
}

func addHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.NewReplacer(".LocalFlags.FlagUsages", "flagSections .", "Global Flags", "Global flags").Replace(root.UsageTemplate()))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return withSuggestion(cmd, withoutSecrets(cmd, err)) })
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = otherNames[cmd.Name()]
	}
}

// withSuggestion adds to the error of an unknown flag those that have its name in theirs, or the other way round.
func withSuggestion(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || len(unknown.GetSpecifiedName()) < 3 {
		return err
	}
	typed := strings.ReplaceAll(unknown.GetSpecifiedName(), "_", "-")
	var near []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if strings.Contains(f.Name, typed) || strings.HasPrefix(typed, f.Name) {
			near = append(near, "--"+f.Name)
		}
	})
	if near == nil {
		return err
	}
	return fmt.Errorf("%w; did you mean %s?", err, either(near))
}

// either joins words as "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
