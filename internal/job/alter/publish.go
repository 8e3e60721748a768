package alter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// Published is the outcome of Publish.
type Published struct {
	// Rolled has the table, the snapshot that main had before, and the net change of its rows and data files.
	Rolled
	// Head is where the branch was, and Snapshots counts those of its snapshots that were published.
	Head      int64
	Snapshots int
	// Appended is the commit that added the branch's files to a main that had moved. It is nil for a fast-forward.
	Appended *commit.Result
}

// publication is one run of Publish.
type publication struct {
	branch string
	// head is the snapshot of the branch that was audited, and that is to be published.
	head   int64
	budget *budget.Budget
	dryRun bool
	out    Published

	// source has the ids of the snapshots to publish, and picks those snapshots that appended files or moved offsets,
	// oldest first. files[i] are the files of picks[i]. keys has the keys of all the files, read with the schema in
	// columns.
	source  []int64
	picks   []*metadata.Snapshot
	files   [][]schema.DataFile
	keys    *lookup.Distinct
	columns *iceberg.Schema
}

// errOtherWay ends an attempt to fast-forward a main that has moved, or to append to one that has not.
var errOtherWay = errors.New("the branch has to be published in the other way")

// Publish gives main the changes of a branch, in one commit. It fast-forwards main if it can. If main has moved and the
// branch has only appended, it appends the same files to main, and moves the branch along with main. Either way
// both end at one snapshot, so a second run has nothing to do and later commits to the branch can be published again.
//
// It conflicts with any commit to the branch since planned, which nobody has audited.
func Publish(ctx context.Context, planned *catalog.Table, branch string, b *budget.Budget, dryRun bool) (Published, error) {
	planned = planned.OnBranch(metadata.MainBranch)
	if branch == metadata.MainBranch {
		return Published{}, errs.Invalid("main is what a branch is published to: name another branch")
	}
	if err := planned.CheckBranch(branch); err != nil {
		return Published{}, err
	}
	p := &publication{branch: branch, head: planned.Metadata.Refs()[branch].SnapshotID, budget: b, dryRun: dryRun}
	defer func() { p.keys.Close() }()
	err := p.fastForward(ctx, planned)
	if errors.Is(err, errOtherWay) {
		err = p.appendFiles(ctx, p.out.Table)
	}
	if errors.Is(err, errOtherWay) {
		err = p.refuse(planned, "main was rolled back meanwhile", "run it again")
	}
	return p.out, err
}

func (p *publication) refuse(t *catalog.Table, reason, advice string) error {
	return errs.Mark(errs.ErrConflict, "cannot publish the branch %q of %s: %s; nothing was changed: %s", p.branch, t.Name, reason, advice)
}

const startOver = "delete the branch, and make its changes again on a new one"

// compare starts an attempt. It returns how the branch stands to main in a version, or why it cannot be published.
func (p *publication) compare(t *catalog.Table) (metadata.Fork, error) {
	m, f := t.Metadata, t.Metadata.Fork(p.branch)
	p.out = Published{Rolled: Rolled{Table: t}, Head: p.head, Snapshots: len(f.Ahead)}
	if main := m.CurrentSnapshot(); main != nil {
		p.out.From = &main.SnapshotID
	}
	switch obstacle := f.Obstacle(); {
	case !m.HasBranch(p.branch):
		return f, p.refuse(t, "another writer has deleted it", "look at main, which that writer may have published it to")
	case !f.Known:
		return f, p.refuse(t, "the snapshots that link it to main have expired", startOver)
	case len(f.Ahead) == 0:
		return f, nil
	case m.Refs()[p.branch].SnapshotID != p.head:
		return f, p.refuse(t, "another writer has committed to it meanwhile", "run it again to publish that commit too")
	case obstacle != nil:
		reason := fmt.Sprintf("main has moved since the branch left it, and the branch did more than append (snapshot %d: %s)",
			obstacle.SnapshotID, obstacle.Summary.Operation)
		return f, p.refuse(t, reason, startOver)
	}
	for key := range m.Properties() {
		if _, branch := props.CutBranch(key); branch == p.branch && strings.HasPrefix(key, props.BackfillPrefix) {
			return f, errs.Invalid("the branch %q of %s has an unfinished backfill: finish it with {BackfillOptions.Resume}, "+
				"or abandon it with {alter AlterOptions.Unset} %s", p.branch, t.Name, key)
		}
	}
	return f, nil
}

func (p *publication) fastForward(ctx context.Context, planned *catalog.Table) error {
	next, err := apply(ctx, planned, p.dryRun, func(t *catalog.Table) ([]metadata.Update, error) {
		f, err := p.compare(t)
		switch {
		case err != nil || len(f.Ahead) == 0:
			return nil, err
		case f.Moved:
			return nil, errOtherWay
		}
		if err := p.checkNewKey(ctx, t, f); err != nil {
			return nil, err
		}
		updates, err := checkpoint.Reconcile(ctx, t, f.Ahead[0])
		return append(updates, t.Metadata.MoveMain(p.head)), err
	})
	if err != nil || p.out.Snapshots == 0 {
		return err
	}
	before := p.out.Table
	p.out.Table = next
	files, err := dataFiles(ctx, next, p.head)
	if p.out.Uncounted = err; err == nil {
		p.out.Uncounted = p.out.count(ctx, before, p.head, files, p.budget)
	}
	return nil
}

// checkNewKey reads the keys of a branch that was written before the table got its key. Only those of main were checked
// then.
func (p *publication) checkNewKey(ctx context.Context, t *catalog.Table, f metadata.Fork) error {
	for _, written := range t.Metadata.Schemas() {
		uses := func(s *metadata.Snapshot) bool { return s.SchemaID != nil && *s.SchemaID == written.ID }
		if !sameKey(written, t.Schema()) && slices.ContainsFunc(f.Ahead, uses) {
			return p.repeated(t, checkKey(ctx, t, f.Ahead[0], written, t.Schema(), p.budget, "the branch is older than the key"))
		}
	}
	return nil
}

// repeated turns an error about a repeated key into a conflict. Any other error is returned as it is.
func (p *publication) repeated(t *catalog.Table, err error) error {
	if errors.Is(err, lookup.ErrRepeated) {
		return p.refuse(t, err.Error(), "delete the branch, and upsert its rows on a new one")
	}
	return err
}

// appendFiles commits the branch's files on top of main. They get a new sequence number, so no delete of main applies to
// them, and new row ids.
//
// Each snapshot of the branch gets one on main that names it as its source, as in a cherry-pick. Java's incremental
// expiry deletes the files that a snapshot off main has added, unless it is such a source.
func (p *publication) appendFiles(ctx context.Context, planned *catalog.Table) error {
	res, err := commit.Series(ctx, planned, p.branch, func(ctx context.Context, t *catalog.Table) ([]commit.Change, error) {
		f, err := p.compare(t)
		switch {
		case err != nil || len(f.Ahead) == 0:
			return nil, err
		case !f.Moved:
			return nil, errOtherWay
		}
		if err := p.collect(ctx, t, f.Ahead); err != nil {
			return nil, err
		}
		if err := p.checkAbsent(ctx, t); err != nil {
			return nil, err
		}
		changes := make([]commit.Change, len(p.picks))
		for i, s := range p.picks {
			changes[i] = commit.Change{Added: p.files[i], Summary: p.summary(s), Always: true, DryRun: p.dryRun}
		}
		if err := checkpoint.Publish(ctx, t, p.branch, p.picks, changes); err != nil {
			return nil, err
		}
		return changes, p.repeated(t, p.checkKeys(ctx, t))
	})
	if err != nil {
		return err
	}
	if p.out.Table = res.Table; res.Empty() {
		p.out.Snapshots = 0
		return nil
	}
	p.out.Appended, p.out.Rows, p.out.FilesAdded = res, res.Added.Rows, res.Added.DataFiles
	return nil
}

// collect reads the files that some snapshots appended, oldest first, unless an earlier attempt has read them.
func (p *publication) collect(ctx context.Context, t *catalog.Table, snapshots []*metadata.Snapshot) error {
	var source []int64
	for _, s := range snapshots {
		source = append(source, s.SnapshotID)
	}
	if slices.Equal(source, p.source) && t.Schema().Equals(p.columns) {
		return nil
	}
	p.keys.Close()
	p.source, p.picks, p.files, p.keys, p.columns = nil, nil, nil, nil, t.Schema()
	tree := manifest.New(t.Store, t.Metadata)
	for _, s := range slices.Backward(snapshots) {
		manifests, err := tree.List(ctx, s)
		if err != nil {
			return err
		}
		manifests = slices.DeleteFunc(manifests, func(m manifest.File) bool { return m.SnapshotID != s.SnapshotID || m.Files[manifest.Added] == 0 })
		var files []schema.DataFile
		for e, err := range tree.Live(ctx, manifests...) {
			if err != nil {
				return err
			}
			if e.Status == manifest.Added && e.SnapshotID == s.SnapshotID {
				files = append(files, e.File)
			}
		}
		if len(files) > 0 || checkpoint.MovesOffsets(s) {
			p.picks, p.files = append(p.picks, s), append(p.files, files)
		}
	}
	p.source = source
	return nil
}

// checkAbsent fails if main has one of the files already, as it does if both sides adopted the same file.
func (p *publication) checkAbsent(ctx context.Context, t *catalog.Table) error {
	paths := map[string]bool{}
	for _, files := range p.files {
		for i := range files {
			paths[files[i].Path] = true
		}
	}
	tree := manifest.New(t.Store, t.Metadata)
	manifests, err := tree.List(ctx, t.Metadata.CurrentSnapshot())
	if err != nil {
		return err
	}
	data, _ := manifest.ByContent(manifests)
	return seq.Each(tree.Live(ctx, data...), func(e manifest.Entry) error {
		if paths[e.File.Path] {
			return p.refuse(t, "main has "+e.File.Path+" too, whose rows would be doubled", startOver)
		}
		return nil
	})
}

// checkKeys fails if the files of a keyed table repeat a key, among themselves or beside the rows of main.
func (p *publication) checkKeys(ctx context.Context, t *catalog.Table) error {
	at, err := scan.At(t, scan.Version{})
	if err == nil && p.keys == nil && len(p.files) > 0 {
		p.keys, err = lookup.NewDistinctFiles(ctx, at, slices.Concat(p.files...), p.budget)
	}
	if err != nil || p.keys == nil {
		return err
	}
	return p.keys.CheckIn(ctx, at, lookup.Leaving{})
}

// positionPrefixes start the keys under which other engines' streams record their positions. Those engines resume from
// the latest snapshot on their branch that has such keys.
var positionPrefixes = []string{"flink.", "kafka.connect.", "spark.sql.streaming."}

// summary returns what a new snapshot says about the one that it stands for.
func (p *publication) summary(source *metadata.Snapshot) iceberg.Properties {
	summary := source.Summary.Properties()
	maps.DeleteFunc(summary, func(key, _ string) bool {
		return !slices.ContainsFunc(positionPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	summary[metadata.SourceSnapshotKey], summary[metadata.PublishedKey] = strconv.FormatInt(source.Origin(), 10), p.branch
	return summary
}
