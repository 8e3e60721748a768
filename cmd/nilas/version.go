package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in the binaries of make dist.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}

func newVersion(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this binary",
		Example: `  nilas version --json`,
		Args:    positional,
		RunE: func(*cobra.Command, []string) error {
			a.started = true
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if a.json {
				return a.printJSON(versionKeys{version(), runtime.Version(), platform})
			}
			return a.printf("nilas %s (%s, %s)\n", version(), runtime.Version(), platform)
		},
	}
}
