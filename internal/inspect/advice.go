package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/backfill"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
)

// The topics of findings that a command deals with.
const (
	TopicFiles     = "files"
	TopicDeletes   = "deletes"
	TopicManifests = "manifests"
	TopicSnapshots = "snapshots"
)

// TopicHistory is that of the finding that history slows commits, which only another setting can change.
const TopicHistory = "history"

// Due reports whether the command for a topic has work to do, or would fail.
func Due(h *Health, topic string) bool {
	return slices.ContainsFunc(h.Findings, func(f Finding) bool { return f.due && f.Topic == topic })
}

// advisor asks each command's own planner, so that no advice is given which the command would not follow.
type advisor struct {
	*Health
	Options
	table *catalog.Table
}

func (h *Health) advise(ctx context.Context, t *catalog.Table, manifests []manifest.File, o Options) error {
	a := advisor{h, o, t}
	a.backfills()
	a.AwaitedBranches = AwaitedBranches(t, time.Now())
	if err := a.files(ctx); err != nil {
		return err
	}
	if err := a.deletes(ctx); err != nil {
		return err
	}
	a.manifests(manifests)
	a.snapshots(ctx)
	a.history()
	for _, warning := range props.Warnings(t.Metadata.Properties()) {
		a.note("properties", "A setting has no effect: "+warning)
	}
	return a.streams(ctx)
}

func (a advisor) note(topic, text string) {
	a.Findings = append(a.Findings, Finding{Topic: topic, Text: text})
}

func (a advisor) suggest(topic, verb, text string) {
	var flags []string
	if a.Tiered {
		verb = "maintain"
	} else if topic == TopicDeletes {
		flags = []string{"--deletes-only"}
	}
	if branch := a.table.Metadata.SideBranch(); branch != "" && topic != TopicSnapshots {
		flags = append(flags, "--branch", display.Quote(branch))
	}
	a.Findings = append(a.Findings, Finding{Topic: topic, Text: text, Command: display.Command(verb, a.Table, flags...), due: true})
}

// suggestRewrite suggests a command that adds a snapshot, unless a branch waits to be published.
func (a advisor) suggestRewrite(topic, verb, text string) {
	if len(a.AwaitedBranches) > 0 {
		a.note(topic, text+" That should wait for "+DescribeAwaited(a.AwaitedBranches)+".")
	} else {
		a.suggest(topic, verb, text)
	}
}

func (a advisor) blocked(topic, text string, err error) {
	a.Findings = append(a.Findings, Finding{Topic: topic, Text: text + ": " + err.Error(), due: true})
}

// refused reports whether an error is about the table itself, and so a finding, rather than a failure to read the
// table.
func refused(err error) bool {
	return errors.Is(err, errs.ErrInvalidInput) || errors.Is(err, errors.ErrUnsupported)
}

// backfills suggests no command: the table does not store a run's program or source.
func (a advisor) backfills() {
	for _, run := range backfill.Unfinished(a.table) {
		a.UnfinishedBackfills++
		text := errs.Sprintf("A backfill of %s is unfinished, with %s to go. Unless it is still running, repeat its command (the one with %s) and add {BackfillOptions.Resume}.",
			run.Columns, display.Count(run.Pending, "file"), run.Options)
		if run.Err != nil {
			text = fmt.Sprintf("A backfill is unfinished, but %v.", run.Err)
		}
		a.note("backfill", text+" To abandon it: "+display.Command("alter", a.Table, "--unset", display.Quote(run.Property)))
	}
}

var reasons = []struct {
	compact.Reason
	text string
}{
	{compact.Small, "are small"},
	{compact.Unclustered, "are not clustered"},
	{compact.Overlap, "overlap heavily"},
	{compact.Deletes, "have many deleted rows or delete files"},
	{compact.Large, "are far too large"},
}

func (a advisor) files(ctx context.Context) error {
	if a.DataFiles == 0 {
		return nil
	}
	var plan *compact.Plan
	err := a.table.Writable()
	if err == nil {
		plan, err = compact.NewPlan(ctx, a.table, compact.Options{Budget: a.Budget, Tiered: a.Tiered})
	}
	if refused(err) {
		a.blocked(TopicFiles, "The table cannot be compacted", err)
		return nil
	} else if err != nil {
		return err
	}
	defer plan.Close()
	var (
		bytes, outputs int64
		why            []string
	)
	for _, g := range plan.Groups {
		a.FilesToCompact, bytes, outputs = a.FilesToCompact+g.Inputs, bytes+g.Bytes, outputs+g.Outputs
	}
	for _, r := range reasons {
		if slices.ContainsFunc(plan.Groups, func(g compact.Group) bool { return slices.Contains(g.Reasons, r.Reason) }) {
			why = append(why, r.text)
		}
	}
	text := fmt.Sprintf("Some files %s. Compaction would rewrite %s (%s) into about %s.",
		strings.Join(why, ", or "), display.Count(a.FilesToCompact, "file"), display.Size(bytes), display.Count(outputs, "file"))
	if a.FilesToCompact > 0 && a.UnfinishedBackfills > 0 {
		a.note(TopicFiles, text+" It should wait for the backfill, which cannot fill a file that was rewritten.")
	} else if a.FilesToCompact > 0 {
		a.suggestRewrite(TopicFiles, "compact", text)
	}
	if plan.Skipped > 0 {
		a.note(TopicFiles, fmt.Sprintf("Compaction leaves out %s in ORC or Avro, or encrypted.", display.Count(plan.Skipped, "file")))
	}
	return nil
}

func (a advisor) deletes(ctx context.Context) error {
	if a.DeleteFiles+a.DeadDeleteFiles == 0 || a.table.Writable() != nil {
		return nil
	}
	plan, err := compact.PlanDeletes(ctx, a.table, compact.Options{Budget: a.Budget, Tiered: a.Tiered})
	if refused(err) {
		a.note(TopicDeletes, "The delete files cannot be compacted by themselves: "+err.Error())
		return nil
	} else if err != nil || plan.DeleteFiles == 0 {
		return err
	}
	var why []string
	if plan.EqualityFiles > 0 {
		why = append(why, "hold equality deletes, which not every engine reads")
	}
	if plan.DeadFiles > 0 {
		why = append(why, "apply to nothing")
	}
	if plan.DeleteFiles > plan.EqualityFiles+plan.DeadFiles {
		why = append(why, "can be merged for each data file")
	}
	a.DeleteFilesToCompact = plan.DeleteFiles
	a.suggestRewrite(TopicDeletes, "compact", fmt.Sprintf("Some delete files %s. %s can go without a data file being rewritten.",
		strings.Join(why, ", or "), display.Count(plan.DeleteFiles, "delete file")))
	return nil
}

// ManifestsToMerge counts the live manifests if rewriting them is worth it, and is 0 otherwise. A rewrite copies
// every entry, so it waits until it would at least halve their number.
func ManifestsToMerge(t *catalog.Table, manifests []manifest.File) int {
	const leastSurplus = 20
	settings, _ := props.ForCommit(t.Metadata.Properties()) // a wrong setting has its default, and the commit names it
	live, needed, bytes := 0, 0, map[[2]int]int64{}
	for _, m := range manifests {
		if m.LiveFiles() > 0 {
			live++
			bytes[[2]int{m.SpecID, int(m.Content)}] += max(m.Length, 0)
		}
	}
	for _, n := range bytes {
		needed += int(n/settings.ManifestTargetSize) + 1
	}
	if live-needed < max(needed, leastSurplus) {
		return 0
	}
	return live
}

func (a advisor) manifests(manifests []manifest.File) {
	if a.ManifestsToMerge = ManifestsToMerge(a.table, manifests); a.ManifestsToMerge > 0 {
		a.suggestRewrite(TopicManifests, "rewrite-manifests",
			fmt.Sprintf("A query may have to open %s, where far fewer would do.", display.Count(a.ManifestsToMerge, "manifest")))
	}
}

// Collectable reports whether a table's files may be deleted. A wrong setting is left for the command to name.
func Collectable(ctx context.Context, t *catalog.Table) bool {
	settings, _ := props.ForCommit(t.Metadata.Properties())
	return settings.GC && t.Deletable(ctx) == nil
}

func (a advisor) snapshots(ctx context.Context) {
	if !Collectable(ctx, a.table) {
		return
	}
	choice, err := cleanup.Retention{}.Choose(a.table.Metadata.OnBranch(""), time.Now())
	switch a.SnapshotsToExpire = len(choice.Expired); {
	case err != nil:
		a.blocked(TopicSnapshots, "Snapshots cannot be expired", err)
	case len(choice.Expired) > 0:
		a.suggest(TopicSnapshots, "expire", fmt.Sprintf("The table holds %s beyond its retention, with the files that no other needs.", display.Count(len(choice.Expired), "snapshot")))
	case len(choice.Refs) > 0:
		a.suggest(TopicSnapshots, "expire", "A branch or tag has outlived its maximum age.")
	case a.table.Metadata.Properties()[props.UnsweptKey] != "":
		a.suggest(TopicSnapshots, "expire", "An expiry has not finished deleting its files.")
	}
	for _, reason := range slices.Sorted(maps.Keys(choice.Held)) {
		a.note(TopicSnapshots, fmt.Sprintf("Expiry keeps %d of the old snapshots, because %s.", choice.Held[reason], reason))
	}
}

// history tells of a history that would be long even after an expiry.
func (a advisor) history() {
	// slowBytes take about as long to write as all else that a small commit does.
	const slowBytes = 4e6
	m := a.table.Metadata
	kept := a.Snapshots - a.SnapshotsToExpire
	bytes := m.HistoryBytes() * int64(kept) / int64(max(a.Snapshots, 1))
	if bytes < slowBytes {
		return
	}
	a.note(TopicHistory, fmt.Sprintf("History slows commits: the table keeps %s, so each commit writes %s of metadata, and each earlier "+
		"metadata file takes as much. To keep fewer snapshots, lower %s and expire, or commit less often. To keep fewer files, lower %s.",
		display.Count(kept, "snapshot"), display.Size(bytes), props.SnapshotAgeKey, props.PreviousVersionsKey))
}

func (a advisor) streams(ctx context.Context) error {
	state, err := checkpoint.Read(ctx, a.table)
	if errors.Is(err, checkpoint.ErrUnsure) || refused(err) {
		a.note("streams", "A stream cannot resume: "+err.Error())
		return nil
	} else if err != nil {
		return err
	}
	for _, s := range state.Streams {
		a.Streams = append(a.Streams, Stream{OffsetColumn: s.Column, OffsetBy: append([]string{}, s.By...), Offsets: s.Highest})
	}
	return nil
}
