package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// producer makes one snapshot, in as many attempts as it takes, and cleans up after them.
type producer struct {
	planned  *catalog.Table
	id       int64 // The snapshot's id is the same in every attempt.
	name     uuid.UUID
	attempts int
	// snapshot is the snapshot of the latest attempt, or nil. unused are the written files that it does not need.
	snapshot *metadata.Snapshot
	unused   []string

	mu      sync.Mutex
	written []string // The manifests and lists of all attempts.
}

// attempt is the table as one attempt finds it.
type attempt struct {
	current  *catalog.Table
	settings props.Commit
	// parent is the current snapshot, which is nil in an empty table. manifests are the manifests of parent.
	parent    *metadata.Snapshot
	manifests []manifest.File
	manifest.Output
}

// draft is the content of the snapshot that an attempt is about to commit.
type draft struct {
	manifests []manifest.File
	// operation is empty if there are only updates, and no snapshot.
	operation metadata.Operation
	summary   iceberg.Properties
	// updates are applied in the same commit, before the snapshot is added.
	updates []metadata.Update
}

func newProducer(planned *catalog.Table) *producer {
	return &producer{planned: planned, id: 1 + rand.Int64N(math.MaxInt64), name: uuid.New()}
}

// produce commits what build drafts for the table's current version. A nil draft commits nothing.
func produce(ctx context.Context, planned *catalog.Table, build func(*attempt) (*draft, error)) (*catalog.Table, *metadata.Snapshot, error) {
	p, restarts := newProducer(planned), Restarts{}
	committed, err := Metadata(ctx, planned, func(current *catalog.Table) ([]metadata.Update, error) {
		updates, err := p.propose(ctx, current, build)
		return updates, restarts.judgeManifests(ctx, current, err)
	})
	if p.cleanUp(ctx, committed, err); err != nil {
		return nil, nil, err
	}
	return committed, p.snapshot, nil
}

// propose makes one attempt's snapshot, and returns the updates that make it the current one.
func (p *producer) propose(ctx context.Context, current *catalog.Table, build func(*attempt) (*draft, error)) ([]metadata.Update, error) {
	p.snapshot = nil
	m := current.Metadata
	if err := props.CheckUnencrypted(m.Properties()); err != nil {
		return nil, err
	}
	a, err := p.begin(ctx, current)
	if err != nil {
		return nil, err
	}
	d, err := build(a)
	if err != nil || d == nil {
		return nil, err
	}
	if d.operation == "" {
		return d.updates, nil
	}
	s, err := p.finish(ctx, a, d)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{s.ManifestList: true}
	for i := range d.manifests {
		used[d.manifests[i].Path] = true
	}
	p.snapshot, p.unused = s, slices.DeleteFunc(slices.Clone(p.written), func(path string) bool { return used[path] })
	updates := append(slices.Clip(d.updates), metadata.AddSnapshot{Snapshot: s}, m.MoveBranch(m.Branch(), s.SnapshotID))
	return append(updates, m.InheritStatistics(s)...), nil
}

// cleanUp is given the outcome of the commit, and deletes the manifests and lists that are surely not in the table.
func (p *producer) cleanUp(ctx context.Context, committed *catalog.Table, err error) {
	switch {
	case errors.Is(err, errs.ErrCommitUnknown):
	case err != nil || p.snapshot == nil:
		p.planned.Discard(ctx, p.written...)
	case landed(committed, p.snapshot): // If the catalog holds another attempt's snapshot, any file may be in use.
		p.planned.Discard(ctx, p.unused...)
	}
}

// landed reports whether a table has the snapshot as this attempt wrote it. All attempts share the snapshot's id, so
// only the manifest list tells them apart.
func landed(t *catalog.Table, s *metadata.Snapshot) bool {
	held := t.Metadata.SnapshotByID(s.SnapshotID)
	return held != nil && held.ManifestList == s.ManifestList
}

func (p *producer) begin(ctx context.Context, current *catalog.Table) (*attempt, error) {
	m := current.Metadata
	if was := p.planned.Metadata.Version(); m.Version() != was {
		return nil, conflict(current, "its format version went from %d to %d", was, m.Version())
	}
	if p.planned.Metadata.HasBranch(m.Branch()) && !m.HasBranch(m.Branch()) {
		return nil, conflict(current, "its branch %q was deleted", m.Branch())
	}
	if m.SnapshotByID(p.id) != nil {
		return nil, errs.Mark(errs.ErrCommitUnknown, "the catalog refused snapshot %d of %s, and yet the table has it; nothing was deleted", p.id, current.Name)
	}
	settings, err := props.ForCommit(m.Properties())
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", current.Name, err)
	}
	a := &attempt{current: current, settings: settings, parent: m.CurrentSnapshot()}
	a.Output = manifest.Output{Tree: manifest.New(current.Store, m), SnapshotID: p.id, NewPath: func() string {
		return p.newPath(current, func(n int) string { return fmt.Sprintf("%s-m%d.avro", p.name, n) })
	}}
	a.manifests, err = a.List(ctx, a.parent)
	return a, err
}

func (p *producer) newPath(t *catalog.Table, name func(n int) string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := t.MetadataPath(name(len(p.written)))
	p.written = append(p.written, path)
	return path
}

// finish writes the manifest list.
func (p *producer) finish(ctx context.Context, a *attempt, d *draft) (*metadata.Snapshot, error) {
	m := a.current.Metadata
	if len(d.updates) > 0 {
		var err error
		if m, err = m.Apply(d.updates, ""); err != nil {
			return nil, errs.Invalid("cannot change table %s: %w", a.current.Name, err)
		}
	}
	p.attempts++
	s := &metadata.Snapshot{
		SnapshotID:   p.id,
		TimestampMs:  a.current.Metadata.Now(),
		ManifestList: p.newPath(a.current, func(int) string { return fmt.Sprintf("snap-%d-%d-%s.avro", p.id, p.attempts, p.name) }),
		SchemaID:     new(m.CurrentSchema().ID),
	}
	if m.Version() > 1 {
		s.SequenceNumber = m.LastSequenceNumber() + 1
	}
	if a.parent != nil {
		s.ParentSnapshotID = &a.parent.SnapshotID
	} else if m.SnapshotCount() > 0 || s.SequenceNumber > 1 {
		d.summary[metadata.RootKey] = "true"
	}
	d.manifests = slices.Concat(manifest.ByContent(d.manifests))
	countManifests(d.summary, p.id, a.manifests, d.manifests)
	s.Summary = metadata.NewSummary(d.operation, d.summary)
	return s, a.WriteList(ctx, s, d.manifests)
}

// group is the manifests that may be merged with one another.
type group struct {
	content iceberg.ManifestContent
	specID  int
}

// compare puts data before deletes, and newer specs first.
func (g group) compare(o group) int {
	return cmp.Or(cmp.Compare(g.content, o.content), cmp.Compare(o.specID, g.specID))
}
