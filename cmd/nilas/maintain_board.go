package main

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/display"
)

// board is the latest that a service knows of each table, for the metrics and the pages. It forgets a table that a
// pass no longer finds. It is safe for concurrent use.
type board struct {
	dryRun   bool
	registry *prometheus.Registry

	mu     sync.Mutex
	tables map[string]boardEntry
	latest passResult
	// passes counts those that reached a table, and outages the others.
	passes, outages int
	// replication is the latest status of a replication.
	replication nilas.ReplicateStatus
}

type boardEntry struct {
	Table, Status, Summary string
	Seen                   time.Time
	// Health is the latest there is, and may be from an earlier pass.
	Health *nilas.Health
	// totals has a sum for each of tableCounters.
	totals []float64
}

type passResult struct {
	Finished time.Time
	Took     time.Duration
	// Outage is why the pass reached no table.
	Outage string
}

func newBoard(dryRun bool) *board {
	b := &board{dryRun: dryRun, registry: prometheus.NewRegistry(), tables: map[string]boardEntry{}}
	b.registry.MustRegister(b, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return b
}

func (b *board) record(rep *nilas.MaintainReport) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.tables[rep.Table]
	e := boardEntry{rep.Table, rep.Status, maintainSummary(rep), time.Now(), cmp.Or(rep.Health, old.Health), make([]float64, len(tableCounters))}
	if rep.Status == "skipped" {
		e.Health = rep.Health // no later pass would bring it up to date
	}
	copy(e.totals, old.totals)
	for i, c := range tableCounters {
		if !b.dryRun || !c.change {
			e.totals[i] += c.of(rep)
		}
	}
	b.tables[rep.Table] = e
}

func (b *board) watch(status nilas.ReplicateStatus) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replication = status
}

// trouble says why the process is not healthy, if it is not.
func (b *board) trouble() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.latest.Outage != "":
		return "the latest pass reached no table"
	case b.replication.Outage:
		return "a Kafka broker is failing"
	}
	return ""
}

// finishPass notes a pass that began at start, and forgets the tables that were last seen before forget.
func (b *board) finishPass(start, forget time.Time, outage error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if outage != nil {
		b.latest.Outage = outage.Error()
		b.outages++
		return
	}
	b.latest = passResult{Finished: time.Now(), Took: time.Since(start).Round(time.Millisecond)}
	b.passes++
	maps.DeleteFunc(b.tables, func(_ string, e boardEntry) bool { return e.Seen.Before(forget) })
}

// view returns the tables, the gravest first, and the latest pass.
func (b *board) view() ([]boardEntry, passResult) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.tables), func(x, y boardEntry) int {
		return cmp.Or(slices.Index(statuses, x.Status)-slices.Index(statuses, y.Status), cmp.Compare(x.Table, y.Table))
	}), b.latest
}

func tableMetric(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"table"}, nil)
}

var (
	passesMetric   = prometheus.NewDesc("nilas_maintain_passes_total", "Passes, with the result finished, or failed if the pass could read no table.", []string{"result"}, nil)
	finishedMetric = prometheus.NewDesc("nilas_maintain_last_pass_timestamp_seconds", "When the latest pass finished, or 0.", nil, nil)
	tookMetric     = prometheus.NewDesc("nilas_maintain_last_pass_duration_seconds", "How long the latest pass took.", nil, nil)
	statusMetric   = prometheus.NewDesc("nilas_maintain_tables", "Tables, by the status of their latest pass: healthy, maintained, skipped, deferred or failed.", []string{"status"}, nil)

	lagRecordsMetric = tableMetric("nilas_replicate_lag_records", "Messages that wait for a commit, and those of the table's topics that are still to be read.")
	lagSecondsMetric = tableMetric("nilas_replicate_lag_seconds", "Time since the database made the oldest change that the table lacks, or 0.")
)

var tableCounters = []struct {
	*prometheus.Desc
	// change is set for what a dry run does not do.
	change bool
	of     func(*nilas.MaintainReport) float64
}{
	{tableMetric("nilas_maintain_failures_total", "Passes in which the table failed."), false, func(r *nilas.MaintainReport) float64 {
		if r.Err != nil {
			return 1
		}
		return 0
	}},
	{tableMetric("nilas_maintain_seconds_total", "Time spent on the table."), false, func(r *nilas.MaintainReport) float64 { return r.Seconds }},
	{tableMetric("nilas_maintain_compacted_files_total", "Files that compaction replaced."), true, func(r *nilas.MaintainReport) float64 { return float64(r.FilesRemoved) }},
	{tableMetric("nilas_maintain_rewritten_bytes_total", "Size of the files that compaction replaced."), true, func(r *nilas.MaintainReport) float64 { return float64(r.BytesRewritten) }},
	{tableMetric("nilas_maintain_expired_snapshots_total", "Snapshots expired."), true, func(r *nilas.MaintainReport) float64 { return float64(r.SnapshotsExpired) }},
	{tableMetric("nilas_maintain_deleted_files_total", "Files deleted from storage."), true, func(r *nilas.MaintainReport) float64 { return float64(r.FilesDeleted) }},
}

var tableGauges = []struct {
	*prometheus.Desc
	of func(*nilas.Health) float64
}{
	{tableMetric("nilas_table_data_files", "Live data files."), func(h *nilas.Health) float64 { return float64(h.DataFiles) }},
	{tableMetric("nilas_table_data_bytes", "Size of the live data files."), func(h *nilas.Health) float64 { return float64(h.DataBytes) }},
	{tableMetric("nilas_table_small_files", "Data files well below the target size."), func(h *nilas.Health) float64 { return float64(h.SmallFiles) }},
	{tableMetric("nilas_table_files_to_compact", "Data files that wait for maintain."), func(h *nilas.Health) float64 { return float64(h.FilesToCompact) }},
	{tableMetric("nilas_table_delete_files", "Live delete files."), func(h *nilas.Health) float64 { return float64(h.DeleteFiles) }},
	{tableMetric("nilas_table_deleted_ratio", "Share of the stored rows that are deleted."), func(h *nilas.Health) float64 { return h.DeletedShare }},
	{tableMetric("nilas_table_overlap_depth", "Most runs that a lookup by the sort key reads."), func(h *nilas.Health) float64 { return float64(h.OverlapDepth) }},
	{tableMetric("nilas_table_manifests", "Manifests of the current snapshot."), func(h *nilas.Health) float64 { return float64(h.Manifests) }},
	{tableMetric("nilas_table_snapshots", "Snapshots that have not expired."), func(h *nilas.Health) float64 { return float64(h.Snapshots) }},
}

// Describe describes nothing, since the metrics of tables come and go.
func (*board) Describe(chan<- *prometheus.Desc) {}

func (b *board) Collect(out chan<- prometheus.Metric) {
	b.mu.Lock()
	defer b.mu.Unlock()
	send := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, kind, value, labels...)
	}
	send(passesMetric, prometheus.CounterValue, float64(b.passes), "finished")
	send(passesMetric, prometheus.CounterValue, float64(b.outages), "failed")
	send(finishedMetric, prometheus.GaugeValue, float64(max(b.latest.Finished.Unix(), 0)))
	send(tookMetric, prometheus.GaugeValue, b.latest.Took.Seconds())
	tally := map[string]float64{}
	for name, e := range b.tables {
		label := display.Harmless(name) // which is valid UTF-8, as a label must be
		tally[e.Status]++
		for i, c := range tableCounters {
			send(c.Desc, prometheus.CounterValue, e.totals[i], label)
		}
		for _, g := range tableGauges {
			if e.Health != nil {
				send(g.Desc, prometheus.GaugeValue, g.of(e.Health), label)
			}
		}
	}
	for _, lag := range b.replication.Tables {
		send(lagRecordsMetric, prometheus.GaugeValue, float64(lag.Records), display.Harmless(lag.Table))
		send(lagSecondsMetric, prometheus.GaugeValue, lag.Age.Seconds(), display.Harmless(lag.Table))
	}
	for _, status := range statuses {
		send(statusMetric, prometheus.GaugeValue, tally[status], status)
	}
}
