package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newCompletion(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that completes commands, flags and table names in a shell",
		Example: `  source <(nilas completion bash)
  nilas completion zsh > "${fpath[1]}/_nilas"
  nilas completion fish > ~/.config/fish/completions/nilas.fish`,
		Args: positional,
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			write := map[string]func(io.Writer) error{
				"bash": func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
				"zsh":  root.GenZshCompletion,
				"fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
			}[args[0]]
			if write == nil {
				return fmt.Errorf("unknown shell %q: want bash, zsh or fish", args[0])
			}
			a.started = true
			return write(a.stdout)
		},
	}
}

// addCompletion completes the arguments of a command, and of those below it, by their names in its Use line.
func (a *app) addCompletion(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		a.addCompletion(below)
	}
	if cmd.HasSubCommands() {
		return
	}
	names := strings.Fields(cmd.Use)[1:]
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(names) && !strings.Contains(cmd.Use, "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var words []string
		files := cobra.ShellCompDirectiveNoFileComp
		switch name := strings.Trim(names[min(len(args), len(names)-1)], "[]."); {
		case name == "TABLE":
			words = a.completeTables(cmd)
		case name == "SOURCE":
			words, files = a.completeTables(cmd), cobra.ShellCompDirectiveDefault
		case name == "METADATA", name == "DIR":
			files = cobra.ShellCompDirectiveDefault
		case strings.Contains(name, "|"):
			words = strings.Split(name, "|")
		}
		return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) }), files
	}
}

// plainName matches the names that no shell would expand. Others are not offered.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// completeTables lists tables, or nothing if the catalog does not answer soon.
func (a *app) completeTables(cmd *cobra.Command) []string {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	opts, err := a.options(cmd)
	if err != nil {
		return nil
	}
	cat, err := nilas.Open(ctx, opts)
	if err != nil {
		return nil
	}
	defer cat.Close()
	names, _ := cat.Tables(ctx, "")
	return slices.DeleteFunc(names, func(name string) bool { return !plainName.MatchString(name) })
}
