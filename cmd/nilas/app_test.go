package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	c := newCLI(t)
	for _, cmd := range (&app{}).root().Commands() {
		assert.Regexp(t, `(?s)Examples:.*nilas .*`+cmd.Name(), c.ok(cmd.Name(), "--help"))
		assert.Contains(t, c.ok(), cmd.Name())
	}
}

func TestBadUsageExitsWithTwo(t *testing.T) {
	c := newCLI(t)
	for want, args := range map[string][]string{
		"Did you mean":                                        {"tabels"},
		"unknown flag: --wat":                                 {"tables", "--wat"},
		`unexpected argument "b"`:                             {"tables", "a", "b"},
		"TABLE is missing: nilas task commit TABLE":           {"task", "commit"},
		"at least 256 MiB":                                    {"--memory", "100MiB", "tables"},
		"want a size":                                         {"tables", "--memory", "lots"},
		"--threads must be":                                   {"tables", "--threads", "0"},
		"want key=value":                                      {"tables", "--config", "s3.region"},
		"is not a directory":                                  {"tables", "--spill-dir", c.file("plain", "")},
		"each choose a catalog":                               {"tables", "--warehouse", c.dir, "--catalog", "prod"},
		"Did you mean this?\n\tinspect":                       {"describe"},
		"--input-format or --output-format?":                  {"scan", "t", "--format", "csv"},
		"--snapshot and --ref cannot be used together":        {"splits", "t", "--snapshot", "1", "--ref", "a"},
		"delete needs --where, --from, --partition or --file": {"delete", "t"},
		"--from needs --on COLUMNS":                           {"delete", "t", "--from", "a.csv"},
		"--select needs --exec CMD":                           {"backfill", "t", "--from", "a.csv", "--on", "id", "--select", "a"},
		"want a snapshot's id":                                {"rollback", "t", "--snapshot", "0x10"},
		"shell variable unset":                                {"tables", "--warehouse", ""},
	} {
		stderr := c.fails(exitUsage, args...)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stderr, "--help")

		var failure struct {
			Error    string
			ExitCode int `json:"exit_code"`
		}
		require.NoError(t, json.Unmarshal([]byte(c.run(append(args, "--json")...).stdout), &failure), args)
		assert.Contains(t, failure.Error, want)
		assert.Equal(t, exitUsage, failure.ExitCode)
	}
}

func TestMistypedSettingsAreNamedWithoutTheirValues(t *testing.T) {
	c := newCLI(t)
	assert.NotContains(t, c.fails(exitUsage, "tables", "--config", "s3.secret-access-key:hunter2"), "hunter2")
	assert.Equal(t, "warning: the setting s3.secret-key is unknown and has no effect; is it misspelt?\n",
		c.fails(exitDone, "create", "t", "--schema", "id int", "--config", "s3.secret-key=hunter2", "--config", "s3.region=x"))
}

func TestFlagsWinOverTheEnvironment(t *testing.T) {
	c := newCLI(t)
	var memory int64
	var threads int
	c.adjust = func(p *process) {
		p.confine = func(m int64, n int) int64 { memory, threads = m, n; return m }
	}
	c.env["NILAS_MEMORY"], c.env["NILAS_THREADS"] = "512MB", "3"
	c.run("tables")
	assert.EqualValues(t, 512_000_000, memory)
	assert.Equal(t, 3, threads)
	c.run("--memory", "512MiB", "tables")
	assert.EqualValues(t, 512<<20, memory)

	c.env["NILAS_CATALOG"] = "prod"
	c.fails(exitUsage, "tables")
	assert.NotEqual(t, exitUsage, c.run("tables", "--warehouse", c.warehouse).code)

	c.env["NILAS_THREADS"] = "many"
	assert.Contains(t, c.fails(exitUsage, "tables"), "NILAS_THREADS")
}

func TestSettingsComeFromTheEnvironmentAndFlagsWinKeyByKey(t *testing.T) {
	c := newCLI(t)
	first, second := t.TempDir(), t.TempDir()
	c.env["NILAS_CONFIG"] = `{"warehouse": ` + strconv.Quote(first) + `}`
	c.fails(exitDone, "create", "db.a", "--schema", "id int", "--config", "s3.region=x")
	assert.DirExists(t, filepath.Join(first, "db", "a"))
	c.fails(exitDone, "create", "db.b", "--schema", "id int", "--config", "warehouse="+second)
	assert.DirExists(t, filepath.Join(second, "db", "b"))

	c.env["NILAS_CONFIG"] = `token=hunter2`
	refusal := c.fails(exitUsage, "tables")
	assert.Contains(t, refusal, "NILAS_CONFIG")
	assert.NotContains(t, refusal, "hunter2")
}

func TestOnlyCreatingATableCreatesTheWarehouse(t *testing.T) {
	c := newCLI(t)
	assert.Contains(t, c.fails(exitFailed, "tables"), c.warehouse)
	assert.NoDirExists(t, c.warehouse)
}

func TestDefaultMemoryFollowsTheContainer(t *testing.T) {
	for limit, want := range map[uint64]int64{0: 1 << 30, 8 << 30: 1 << 30, 1 << 30: 768 << 20, 128 << 20: 256 << 20, 1<<64 - 1: 1 << 30} {
		assert.Equal(t, want, defaultMemory(limit), limit)
	}
}

func TestExitCodesAreRanked(t *testing.T) {
	interrupted := func(s syscall.Signal) context.Context {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(interruption(s))
		return ctx
	}
	for i, c := range []struct {
		ctx  context.Context
		err  error
		want int
	}{
		{t.Context(), nil, 0},
		{t.Context(), fmt.Errorf("write rows: %w", errClosedPipe), 0},
		{t.Context(), fmt.Errorf("upload: %w", syscall.EPIPE), 1},
		{t.Context(), nilas.ErrInvalidInput, 1},
		{t.Context(), usagef("wrong"), 2},
		{t.Context(), nilas.ErrConflict, 3},
		{t.Context(), errors.Join(nilas.ErrConflict, nilas.ErrPartlyDone, nilas.ErrCommitUnknown), 4},
		{t.Context(), errors.Join(nilas.ErrConflict, nilas.ErrPartlyDone), 5},
		{interrupted(syscall.SIGINT), context.Canceled, 130},
		{interrupted(syscall.SIGTERM), context.Canceled, 143},
		{interrupted(syscall.SIGINT), nilas.ErrCommitUnknown, 4},
		{interrupted(syscall.SIGINT), nil, 0},
	} {
		code, _ := outcome(c.ctx, c.err)
		assert.Equal(t, c.want, code, "case %d", i)
	}
}

func TestBarAndColourNeedATerminal(t *testing.T) {
	shown := func(terminal bool, env map[string]string) string {
		var stderr bytes.Buffer
		c := newConsole(process{stderr: &stderr, stderrTerminal: terminal, getenv: func(name string) string { return env[name] }})
		c.delay = 0
		c.progress(nilas.Progress{Stage: "reading", Done: 1 << 20, Total: 4 << 20})
		c.warn("odd \x1b[2J value")
		return stderr.String()
	}
	const message = `odd \x1b[2J value` + "\n"
	assert.Equal(t, "warning: "+message, shown(false, nil))
	assert.Equal(t, "warning: "+message, shown(true, map[string]string{"TERM": "dumb"}))
	assert.Regexp(t, `reading.*25%.*MiB.*\x1b\[1;33mwarning`, shown(true, nil))
	assert.True(t, strings.HasSuffix(shown(true, map[string]string{"NO_COLOR": "1"}), "\r\x1b[2Kwarning: "+message))
}
