package main

import "github.com/nilas-io/nilas"

// These types are what --json prints beside the library's reports. "make docs" turns their comments into docs/json.md.

type processCost struct {
	// PeakMemoryBytes is the most memory that the process has used so far.
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

func peak() processCost { return processCost{peakMemory()} }

type failureKeys struct {
	// Error is the message that stderr has too.
	Error string `json:"error"`
	// ExitCode is the code that the process exits with.
	ExitCode int `json:"exit_code"`
	// Rerun is, after exit code 4, a command that is safe to run, if there is one.
	Rerun string `json:"rerun,omitempty"`
}

type createKeys struct {
	// Created is false if the table was there already.
	Created bool `json:"created"`
	// Definition describes the table.
	Definition nilas.Definition `json:"definition"`
}

type planKeys struct {
	// PlanID and Tasks are there only with --write-plan: the plan's id, and how many tasks it has.
	PlanID string `json:"plan_id"`
	Tasks  int    `json:"tasks"`
}

type orphansKeys struct {
	// Files lists the first 1,000 orphans.
	Files []nilas.Orphan `json:"files"`
}

type maintainKeys struct {
	// Error says why the table failed.
	Error string `json:"error,omitempty"`
}

type inspectKeys struct {
	// Definition describes the table.
	Definition nilas.Definition `json:"definition"`
	// Seconds and IO are the command's time and traffic.
	Seconds float64  `json:"seconds"`
	IO      nilas.IO `json:"io"`
}

type tablesKeys struct {
	// Tables lists the full names.
	Tables []string `json:"tables"`
}

type versionKeys struct {
	// Version is the release of Nilas, and Go the release of the compiler that built it.
	Version string `json:"version"`
	Go      string `json:"go"`
	// Platform is the operating system and the processor, such as "linux/amd64".
	Platform string `json:"platform"`
}
