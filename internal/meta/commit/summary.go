package commit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// figures are the counts of a summary, under Java's keys. total is "" for a count that has no running total.
var figures = []struct {
	added, removed, total string
	of                    func(manifest.Counts) int64
}{
	{"added-data-files", "deleted-data-files", "total-data-files", func(c manifest.Counts) int64 { return c.DataFiles }},
	{"added-records", "deleted-records", "total-records", func(c manifest.Counts) int64 { return c.Rows }},
	{"added-files-size", "removed-files-size", "total-files-size", func(c manifest.Counts) int64 { return c.Size }},
	{"added-delete-files", "removed-delete-files", "total-delete-files", manifest.Counts.DeleteFiles},
	{"added-position-deletes", "removed-position-deletes", "total-position-deletes", func(c manifest.Counts) int64 { return c.PositionDeletes }},
	{"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes", func(c manifest.Counts) int64 { return c.EqualityDeletes }},
	{"added-position-delete-files", "removed-position-delete-files", "", func(c manifest.Counts) int64 { return c.PositionFiles }},
	{"added-equality-delete-files", "removed-equality-delete-files", "", func(c manifest.Counts) int64 { return c.EqualityFiles }},
	{"added-dvs", "removed-dvs", "", func(c manifest.Counts) int64 { return c.Vectors }},
}

func summarize(a *attempt, c *Change, r *Result, duplicates int64) iceberg.Properties {
	s := iceberg.Properties{}
	maps.Copy(s, c.Summary)
	maps.Copy(s, baseSummary(a, r.Added, r.Removed))
	if duplicates > 0 {
		s["deleted-duplicate-files"] = number(duplicates)
	}
	if c.Operation == ReplacePartitions {
		s["replace-partitions"] = "true"
	}
	return s
}

// baseSummary returns what every snapshot's summary has.
func baseSummary(a *attempt, added, removed manifest.Tally) iceberg.Properties {
	s := changes(added.Counts, removed.Counts)
	s["engine-name"] = "nilas"
	for _, f := range figures {
		if before, known := total(a.parent, f.total); known {
			if after := before + f.of(added.Counts) - f.of(removed.Counts); after >= 0 {
				s[f.total] = number(after)
			}
		}
	}
	changed := map[manifest.PartitionID]*manifest.PartitionCounts{}
	maps.Copy(changed, added.Partitions)
	maps.Copy(changed, removed.Partitions)
	s["changed-partition-count"] = strconv.Itoa(len(changed))
	if len(changed) > a.settings.SummaryPartitionLimit {
		return s
	}
	for id, p := range changed {
		path := a.PartitionPath(id.SpecID, p.Values)
		if path == "" {
			continue
		}
		var pairs []string
		for key, value := range changes(orZero(added.Partitions[id]).Counts, orZero(removed.Partitions[id]).Counts) {
			pairs = append(pairs, key+"="+value)
		}
		slices.Sort(pairs)
		s["partition-summaries-included"], s["partitions."+path] = "true", strings.Join(pairs, ",")
	}
	return s
}

func changes(added, removed manifest.Counts) iceberg.Properties {
	s := iceberg.Properties{}
	for _, f := range figures {
		if n := f.of(added); n > 0 {
			s[f.added] = number(n)
		}
		if n := f.of(removed); n > 0 {
			s[f.removed] = number(n)
		}
	}
	return s
}

// total reads a total of a snapshot. Before the first snapshot every total is 0.
func total(s *metadata.Snapshot, key string) (n int64, known bool) {
	if key == "" || s == nil {
		return 0, key != "" && s == nil
	}
	n, err := strconv.ParseInt(s.Summary.Get(key), 10, 64)
	return n, err == nil
}

func countManifests(s iceberg.Properties, snapshotID int64, before, after []manifest.File) {
	kept := 0
	for _, m := range after {
		if m.SnapshotID != snapshotID {
			kept++
		}
	}
	s["manifests-created"], s["manifests-kept"], s["manifests-replaced"] = strconv.Itoa(len(after)-kept), strconv.Itoa(kept), strconv.Itoa(len(before)-kept)
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
