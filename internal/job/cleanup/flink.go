package cleanup

import (
	"maps"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// flinkCheckpoints returns the snapshots without which a restarted Flink job would commit a checkpoint twice: the
// latest of each job, and those between a branch's head and the latest of each sink, as Flink finds it by its
// ancestry. A sink keeps its operator id when its job is restarted under a new one.
func flinkCheckpoints(m *metadata.Table, branches []*metadata.Snapshot) []int64 {
	// An earlier expiry may have cut a job's latest snapshot off from its branch.
	latest := map[[2]string]*metadata.Snapshot{}
	for s := range m.AllSnapshots {
		if job, ok := flinkJob(s); ok && (latest[job] == nil || s.TimestampMs >= latest[job].TimestampMs) {
			latest[job] = s
		}
	}
	if len(latest) == 0 {
		return nil
	}
	var ids []int64
	for _, s := range latest {
		ids = append(ids, s.SnapshotID)
	}
	for _, head := range branches {
		var line []int64
		jobs, sinks, needed := map[[2]string]bool{}, map[string]bool{}, 0
		for s := range m.Ancestry(head) {
			line = append(line, s.SnapshotID)
			job, ok := flinkJob(s)
			if !ok || jobs[job] {
				continue
			}
			if !sinks[job[1]] {
				needed = len(line)
			}
			jobs[job], sinks[job[1]], ids = true, true, append(ids, s.SnapshotID)
		}
		ids = append(ids, line[:needed]...)
	}
	return ids
}

// FlinkCheckpointAmong finds the oldest of some snapshots that a Flink job on main would resume from, and returns what
// its summary has of Flink's, or nil. A new snapshot with that in its summary takes its place.
func FlinkCheckpointAmong(m *metadata.Table, ids map[int64]bool) (summary iceberg.Properties) {
	if settings, err := props.ForExpiry(m.Properties()); err == nil && !settings.KeepFlink {
		return nil
	}
	jobs := map[[2]string]bool{}
	for s := range m.Ancestry(m.SnapshotByName(metadata.MainBranch)) {
		if job, ok := flinkJob(s); ok && !jobs[job] {
			if jobs[job] = true; ids[s.SnapshotID] {
				summary = s.Summary.Properties()
			}
		}
	}
	maps.DeleteFunc(summary, func(key, _ string) bool { return !strings.HasPrefix(key, "flink.") })
	return summary
}

// flinkJob returns the job and the operator whose checkpoint a snapshot commits.
func flinkJob(s *metadata.Snapshot) (job [2]string, ok bool) {
	if s.Summary.Get("flink.max-committed-checkpoint-id") == "" {
		return job, false
	}
	return [2]string{s.Summary.Get("flink.job-id"), s.Summary.Get("flink.operator-id")}, true
}
