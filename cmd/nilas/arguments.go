package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// givenOf returns those of the flags that the command line has, and all of them, with their dashes.
func givenOf(cmd *cobra.Command, names []string) (given, all []string) {
	for _, name := range names {
		if all = append(all, "--"+name); cmd.Flags().Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given, all
}

func atMostOne(cmd *cobra.Command, names ...string) error {
	if given, _ := givenOf(cmd, names); len(given) > 1 {
		return usagef("%s and %s cannot be used together", given[0], given[1])
	}
	return nil
}

func exactlyOne(cmd *cobra.Command, names ...string) error {
	if given, all := givenOf(cmd, names); len(given) == 0 {
		return usagef("%s needs %s", strings.TrimPrefix(cmd.CommandPath(), "nilas "), either(all))
	}
	return atMostOne(cmd, names...)
}

// together requires both flags or neither.
func together(cmd *cobra.Command, a, b string) error {
	given := cmd.Flags().Changed
	if given(b) {
		a, b = b, a
	}
	if given(a) && !given(b) {
		return usagef("--%s needs --%s %s", a, b, cmd.Flags().Lookup(b).Value.Type())
	}
	return nil
}

// positional requires the arguments that the command's Use line names: "tag TABLE NAME", "ingest TABLE
// SOURCE..." or "tables [NAMESPACE]".
func positional(cmd *cobra.Command, args []string) error {
	names, usage := strings.Fields(cmd.Use)[1:], cmd.CommandPath()+strings.TrimPrefix(cmd.Use, cmd.Name())
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing: %s", strings.TrimSuffix(names[len(args)], "..."), usage)
	case len(args) > len(names) && !strings.Contains(cmd.Use, "..."):
		return fmt.Errorf("unexpected argument %q: %s (quote a value that holds spaces)", args[len(names)], usage)
	}
	return nil
}
