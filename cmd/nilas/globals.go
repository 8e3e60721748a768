package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

// globals are the flags that every command takes.
type globals struct {
	warehouse, catalog string
	config             map[string]string
	memory             int64
	threads            int
	spillDir           string
	json               bool
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.warehouse, "warehouse", "", "`DIR` of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]")
	f.StringVar(&a.catalog, "catalog", "", "use the catalog `NAME` from .pyiceberg.yaml instead [$NILAS_CATALOG]")
	f.Var(pairsFlag(&a.config), "config", "a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON object]")
	f.Var(sizeFlag(&a.memory), "memory", "limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]")
	f.IntVar(&a.threads, "threads", 0, "use `N` cores (default all) [$NILAS_THREADS]")
	f.StringVar(&a.spillDir, "spill-dir", "", "`DIR` for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]")
	f.BoolVar(&a.json, "json", false, "print one JSON object instead of a summary")
}

// withoutSecrets keeps a mistyped setting or property out of the error, since it may hold a key.
func withoutSecrets(_ *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "K=V" {
		return fmt.Errorf("invalid argument for --%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	return err
}

// readEnvironment fills in the global flags that the command line left out.
func (a *app) readEnvironment(cmd *cobra.Command) error {
	f := cmd.Flags()
	// Either flag chooses the catalog, and so overrides both variables.
	chosen := f.Changed("warehouse") || f.Changed("catalog")
	for _, v := range []struct {
		flag, variable string
		given          bool
	}{
		{"warehouse", "NILAS_WAREHOUSE", chosen},
		{"catalog", "NILAS_CATALOG", chosen},
		{"memory", "NILAS_MEMORY", f.Changed("memory")},
		{"threads", "NILAS_THREADS", f.Changed("threads")},
		{"spill-dir", "NILAS_SPILL_DIR", f.Changed("spill-dir")},
	} {
		if value := a.getenv(v.variable); value != "" && !v.given {
			if err := f.Set(v.flag, value); err != nil {
				return fmt.Errorf("%s: %w", v.variable, err)
			}
		}
	}
	if text := a.getenv("NILAS_CONFIG"); text != "" {
		var settings map[string]string
		// The decoder's error may quote a secret.
		if json.Unmarshal([]byte(text), &settings) != nil || settings == nil {
			return usagef(`NILAS_CONFIG must be a JSON object of strings, such as {"s3.region": "eu-north-1"}`)
		}
		maps.Copy(settings, a.config)
		a.config = settings
	}
	return nil
}

// options checks the global flags and applies their limits to the process.
func (a *app) options(cmd *cobra.Command) (nilas.Options, error) {
	if err := cmp.Or(a.readEnvironment(cmd), a.check(cmd)); err != nil {
		return nilas.Options{}, err
	}
	if a.memory == 0 {
		a.memory = defaultMemory(containerLimit())
	}
	return nilas.Options{
		Warehouse: a.warehouse, Catalog: a.catalog, Config: a.config,
		Memory: a.confine(a.memory, a.threads), Threads: a.threads, SpillDir: a.spillDir,
		Progress: a.console.progress, Warn: a.console.warn,
	}, nil
}

func (g *globals) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("warehouse") && given("catalog"):
		return usagef("--warehouse (or NILAS_WAREHOUSE) and --catalog (or NILAS_CATALOG) each choose a catalog: give one")
	case given("warehouse") && g.warehouse == "" || given("catalog") && g.catalog == "":
		return usagef("--warehouse or --catalog is empty; is a shell variable unset?")
	case given("memory") && g.memory < minMemory:
		return usagef("--memory is %s, but must be at least %s", size(g.memory), size(minMemory))
	case given("threads") && (g.threads < 1 || g.threads > maxThreads):
		return usagef("--threads must be from 1 to %d", maxThreads)
	}
	// Otherwise a wrong directory would show only at the first spill, perhaps hours in.
	if g.spillDir != "" {
		if info, err := os.Stat(g.spillDir); err != nil || !info.IsDir() {
			return usagef("--spill-dir %s is not a directory", g.spillDir)
		}
	}
	return nil
}
