package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file generates python/nilas/_commands.py, so that the Python functions cannot fall behind the commands.

const pythonHeader = `"""A function for each command. ` + "`make docs`" + ` generates this file from the commands: do not edit it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

from nilas import _call
from nilas._arguments import Named, columns, fields
from nilas._types import Lines, OnReport, Path, Report, Source, Stored, Table, Value

if TYPE_CHECKING:
    from pyarrow import RecordBatchReader
`

// pythonFunctions renders every command but those that only serve a terminal.
func pythonFunctions(root *cobra.Command) string {
	var names []string
	var body strings.Builder
	for _, cmd := range listed(root) {
		if cmd.HasSubCommands() || cmd.Name() == "completion" {
			continue
		}
		f := newPythonFunction(cmd)
		names = append(names, fmt.Sprintf("    %q,\n", f.name))
		body.WriteString(f.String())
	}
	slices.Sort(names)
	return pythonHeader + "\n__all__ = [\n" + strings.Join(names, "") + "]\n" + body.String()
}

type pythonFunction struct {
	command, name, about string
	// positional and keywords declare the parameters. arguments and flags pass them on.
	positional, keywords, arguments, flags []string
	// meanings are the lines of the docstring about the keywords.
	meanings []string
	// extras are the further arguments of the runner.
	extras []string
	// elsewhere declares the keywords with which a command that gives rows returns a report instead.
	elsewhere       []string
	runner, returns string
}

func newPythonFunction(cmd *cobra.Command) *pythonFunction {
	f := &pythonFunction{command: commandName(cmd), about: cmp.Or(cmd.Long, cmd.Short+"."), runner: "report", returns: "Report"}
	f.name = pythonName(f.command)
	switch f.command {
	case "scan", "changes":
		f.runner, f.returns = "rows", `"RecordBatchReader"`
	case "maintain", "replicate", "task run":
		f.runner, f.returns = "reports", "list[Report]"
	}
	for _, word := range strings.Fields(cmd.Use)[1:] {
		f.addArgument(word)
	}
	if lines := map[string]string{"task run": "tasks", "task commit": "results"}[f.command]; lines != "" {
		f.positional, f.extras = append(f.positional, lines+": Lines"), append(f.extras, "lines="+lines)
	}
	cmd.LocalFlags().VisitAll(f.addFlag)
	if f.command != "version" {
		cmd.Root().PersistentFlags().VisitAll(f.addFlag)
	}
	if f.runner == "reports" || cmd.Flags().Lookup("offset-column") != nil {
		f.keywords, f.extras = append(f.keywords, "on_report: OnReport | None = None"), append(f.extras, "on_report=on_report")
		f.meanings = append(f.meanings, "on_report: is called with each report as it is printed, on another thread")
	}
	return f
}

func pythonName(word string) string {
	if word == "from" {
		return "from_"
	}
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(word))
}

// addArgument takes a word of a command's usage line, such as TABLE, SOURCE... or [NAMESPACE].
func (f *pythonFunction) addArgument(word string) {
	bare := strings.Trim(word, "[].")
	name, kind := pythonName(bare), "str"
	switch {
	case bare == "TABLE":
		kind = "Table"
	case bare == "SOURCE" && (f.command == "scan" || f.command == "splits"):
		kind = "Stored"
	case bare == "SOURCE":
		kind = "Source"
	case bare == "DIR" || bare == "METADATA":
		kind = "Path"
	case bare == "COLUMN=VALUE":
		name, kind = "value", "str | Mapping[str, Value]"
	case strings.Contains(bare, "|"):
		name, kind = "topic", `Literal["`+strings.ReplaceAll(bare, "|", `", "`)+`"]`
	}
	declared, passed := name+": "+kind, name
	switch repeats := strings.Contains(word, "..."); {
	case repeats && kind == "Table":
		declared, passed = "*tables: Table", "*map(Named, tables)"
	case repeats && kind == "Source":
		declared, passed = "*sources: Source | list[Any]", "*sources"
	case repeats:
		declared, passed = "*"+name+"s: "+kind, "*"+name+"s"
	case kind == "Table":
		passed = "Named(table)"
	case word[0] == '[' || f.command == "scan": // A scan of a split has no source.
		declared += " | None = None"
	}
	f.positional, f.arguments = append(f.positional, declared), append(f.arguments, passed)
}

// pythonTypes gives the type of a flag's keyword by its placeholder. Any other is text.
var pythonTypes = map[string]string{
	"N": "int", "ID": "int | str", "SIZE": "int | str", "DURATION": "str | timedelta", "TIME": "str | datetime",
	"FILE": "Path", "DIR": "Path", "SOURCE": "Source", "COLUMNS": "Sequence[str]", "FIELDS": "Sequence[str]",
}

func (f *pythonFunction) addFlag(flag *pflag.Flag) {
	if flag.Hidden || flag.Name == "json" || flag.Name == "help" {
		return
	}
	placeholder, usage := pflag.UnquoteUsage(flag)
	name, kind := pythonName(flag.Name), cmp.Or(pythonTypes[placeholder], "str")
	passed := name
	switch {
	case flag.Name == "split":
		kind = "Path | Mapping[str, Any]"
	case flag.Name == "start":
		kind = "str | datetime"
	case placeholder == "FIELDS" || flag.Name == "schema":
		passed = "fields(" + name + ")"
	case placeholder == "COLUMNS":
		passed = "columns(" + name + ")"
	case strings.Count(placeholder, "=") == 1:
		kind = "Mapping[str, str | int]"
	case strings.Contains(usage, "repeatable"):
		kind = "Sequence[str]"
	}
	declared, required := name+": "+kind+" | None = None", name+": "+kind
	if flag.Value.Type() == "bool" {
		declared, required = name+": bool = False", name+": Literal[True]"
	}
	if f.runner == "rows" && slices.Contains([]string{"count", "explain", "output"}, flag.Name) {
		f.elsewhere = append(f.elsewhere, required)
	}
	f.keywords, f.flags = append(f.keywords, declared), append(f.flags, fmt.Sprintf("%q: %s", flag.Name, passed))
	f.meanings = append(f.meanings, name+": "+usage)
}

// signature renders the head of the function with the given keywords.
func (f *pythonFunction) signature(keywords []string, returns string) string {
	parameters := slices.Clone(f.positional)
	if keywords != nil && !slices.ContainsFunc(parameters, func(p string) bool { return p[0] == '*' }) {
		parameters = append(parameters, "*")
	}
	return "def " + f.name + "(\n" + indented(1, append(parameters, keywords...)) + ") -> " + returns + ":"
}

func (f *pythonFunction) String() string {
	var b strings.Builder
	returns := f.returns
	if f.elsewhere != nil {
		others := slices.DeleteFunc(slices.Clone(f.keywords), func(declared string) bool {
			name, _, _ := strings.Cut(declared, ":")
			return slices.ContainsFunc(f.elsewhere, func(keyword string) bool { return strings.HasPrefix(keyword, name+":") })
		})
		b.WriteString("\n\n@overload\n" + f.signature(others, f.returns) + " ...\n")
		for _, keyword := range f.elsewhere {
			b.WriteString("\n\n@overload\n" + f.signature(append([]string{keyword}, others...), "Report") + " ...\n")
		}
		returns = "Any"
	}
	b.WriteString("\n\n" + f.signature(f.keywords, returns) + "\n")
	var doc []string
	for paragraph := range strings.SplitSeq(f.about, "\n\n") {
		doc = append(append(doc, wrapped(paragraph, "")...), "")
	}
	for _, meaning := range f.meanings {
		doc = append(doc, wrapped(meaning, "    ")...)
	}
	text := strings.ReplaceAll(strings.TrimSpace(strings.Join(doc, "\n    ")), "\n    \n", "\n\n")
	fmt.Fprintf(&b, "    r\"\"\"%s\n    \"\"\"\n    flags: dict[str, object] = {\n%s    }\n", text, indented(2, f.flags))
	call := append([]string{fmt.Sprintf("%q", f.command), "[" + strings.Join(f.arguments, ", ") + "]", "flags"}, f.extras...)
	fmt.Fprintf(&b, "    return _call.%s(%s)\n", f.runner, strings.Join(call, ", "))
	return b.String()
}

func indented(depth int, items []string) string {
	var b strings.Builder
	for _, item := range items {
		b.WriteString(strings.Repeat("    ", depth) + item + ",\n")
	}
	return b.String()
}

// wrapped breaks a text into lines that fit a docstring. Those after the first start with hang.
func wrapped(text, hang string) (lines []string) {
	const width = 110
	for _, word := range strings.Fields(text) {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = []string{word}
		case len(lines[last])+len(word) < width:
			lines[last] += " " + word
		default:
			lines = append(lines, hang+word)
		}
	}
	return lines
}
