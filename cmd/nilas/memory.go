package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"

	"github.com/nilas-io/nilas/internal/budget"
)

const (
	minMemory   = 256 << 20
	usualMemory = 1 << 30
	maxThreads  = 4096

	// laterReserve is for what the Go runtime does not count and start-up has not touched yet: the rest of
	// the binary's pages, SQLite's cache and thread stacks.
	laterReserve = 32 << 20
	// bufferPercent of the Go heap goes to granted buffers. The rest is for small objects, and for the
	// garbage that lets the collector run rarely.
	bufferPercent = 60
)

// containerLimit returns the cgroup's memory limit, or 0 if there is none.
func containerLimit() uint64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return 0
	}
	return limit
}

func defaultMemory(containerLimit uint64) int64 {
	if containerLimit == 0 {
		return usualMemory
	}
	return int64(max(min(containerLimit/4*3, usualMemory), minMemory))
}

// confine keeps the process's resident memory under the given bytes, and returns the part of them that the
// library may grant to buffers.
func confine(memory int64, threads int) int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	runtimeHolds := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())

	status, err := procStatus()
	binary := int64(status.RssFile)
	if err != nil || binary == 0 {
		binary = max(peakMemory()-runtimeHolds, 0)
	}
	// The limit is soft: the heap passes it by a little while a collection is under way.
	limit := (memory - binary - laterReserve) / 100 * 95
	debug.SetMemoryLimit(limit)
	paceCollector(struct{}{})
	buffers := max(limit-runtimeHolds, limit/2) / 100 * bufferPercent
	// GOMAXPROCS is set only where that is needed, since setting it stops the runtime from following a container's
	// changing quota.
	if n := budget.Affordable(threads, buffers); threads > 0 || n < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(n)
	}
	return buffers
}

// paceCollector sets, now and after every collection, how much garbage may gather before the next. Go's rule
// is as much as is live, which doubles a heap of page buffers although they cost the collector nothing.
func paceCollector(struct{}) {
	const (
		leastGarbage = 48 << 20
		// The runtime never starts below this heap, scaled by the percentage.
		leastHeap = 4 << 20
	)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), leastHeap), samples[1].Value.Uint64()
	debug.SetGCPercent(int(100 * max(leastGarbage, 2*min(scanned, live), live/5) / live))
	runtime.AddCleanup(new([32]byte), paceCollector, struct{}{})
}

// peakMemory returns the most memory that the process has had resident.
func peakMemory() int64 {
	// On Linux getrusage starts from the parent's size at the fork, so it is only the fallback.
	if status, err := procStatus(); err == nil && status.VmHWM > 0 {
		return int64(status.VmHWM)
	}
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	if runtime.GOOS == "darwin" {
		return usage.Maxrss
	}
	return usage.Maxrss << 10
}

// procStatus returns what Linux reports of this process. It fails on other systems.
func procStatus() (procfs.ProcStatus, error) {
	self, err := procfs.Self()
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return self.NewStatus()
}
