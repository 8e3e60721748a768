package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// cli runs commands in process, on a warehouse and a spill directory of its own.
type cli struct {
	t         *testing.T
	dir       string
	warehouse string
	env       map[string]string
	// stdin is what the next commands read.
	stdin string
	// adjust, if set, changes the process of the next commands.
	adjust func(*process)
}

type result struct {
	code           int
	stdout, stderr string
}

func newCLI(t *testing.T) *cli {
	dir := t.TempDir()
	c := &cli{t: t, dir: dir, warehouse: filepath.Join(dir, "warehouse")}
	c.env = map[string]string{"NILAS_WAREHOUSE": c.warehouse, "NILAS_SPILL_DIR": t.TempDir()}
	return c
}

// file writes a file beside the warehouse and returns its path.
func (c *cli) file(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

func (c *cli) run(args ...string) result {
	var stdout, stderr bytes.Buffer
	p := process{
		stdin: strings.NewReader(c.stdin), stdout: &stdout, stderr: &stderr,
		getenv:  func(name string) string { return c.env[name] },
		confine: func(memory int64, _ int) int64 { return memory / 2 },
	}
	if c.adjust != nil {
		c.adjust(&p)
	}
	code := run(c.t.Context(), args, p)
	return result{code, stdout.String(), stderr.String()}
}

// ok runs a command that must succeed and returns its stdout.
func (c *cli) ok(args ...string) string {
	c.t.Helper()
	r := c.run(args...)
	require.Zero(c.t, r.code, "nilas %q: %s", args, r.stderr)
	return r.stdout
}

// fails runs a command that must exit with code and returns its stderr.
func (c *cli) fails(code int, args ...string) string {
	c.t.Helper()
	r := c.run(args...)
	require.Equal(c.t, code, r.code, "nilas %q: %s%s", args, r.stdout, r.stderr)
	return r.stderr
}

// json runs a command that must succeed with --json and returns its one object.
func (c *cli) json(args ...string) map[string]any {
	c.t.Helper()
	out := c.ok(append(args, "--json")...)
	require.Equal(c.t, 1, strings.Count(out, "\n"), out)
	var object map[string]any
	require.NoError(c.t, json.Unmarshal([]byte(out), &object))
	return object
}
