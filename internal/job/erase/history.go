package erase

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// findings say where one version of a table has traces.
type findings struct {
	partitions *partitions
	// head is about the current snapshot.
	head contents
	// doomed has the snapshots that have to expire, the current one too if it has a trace.
	doomed map[int64]bool
	// holding and hinting are the tags and the branches other than main that have a trace, as in `tag "audit"`.
	holding, hinting []string
	// staged is a write that has a trace and waits to be published, or nil. Its other rows would be lost with it.
	staged *metadata.Snapshot
}

// contents are the traces in a snapshot or a manifest.
type contents struct {
	trace trace
	// data has the paths of the live data files that have a trace, and deletes are the live delete files that have one.
	data    map[string]bool
	deletes []schema.DataFile
	// manifests has the paths of the manifests that have a trace in the entry of a removed file.
	manifests map[string]bool
}

func newContents() contents { return contents{data: map[string]bool{}, manifests: map[string]bool{}} }

func (f *findings) refusal(table string) error {
	if f.staged != nil {
		return errs.Invalid("the rows cannot be erased from %s while the staged snapshot %d has a trace of them, since its other rows would be lost: "+
			"publish it with the engine that wrote it, or discard it with 'nilas expire'", table, f.staged.SnapshotID)
	} else if len(f.holding) == 0 {
		return nil
	}
	return errs.Invalid("the rows cannot be erased from %s while they may be held by the %s: delete or move each with 'nilas tag' or 'nilas branch'",
		table, strings.Join(f.holding, " and the "))
}

// review is the work of one look. It is over the manifests, once the files have been searched.
type review struct {
	*search
	at         *scan.Table
	partitions *partitions
	// snapshots and manifests have what has been judged, by id and by path.
	snapshots map[int64]trace
	manifests map[string]contents
	puffins   sync.Map // path -> trace
}

// look finds the traces in a version of the table.
func (s *search) look(ctx context.Context, t *catalog.Table) (*findings, error) {
	at, err := scan.At(t, scan.Version{})
	if err == nil {
		err = s.searchFiles(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	v := &review{search: s, at: at, snapshots: map[int64]trace{}, manifests: map[string]contents{}}
	if v.partitions, err = s.partitions(ctx, at); err != nil {
		return nil, err
	}
	f := &findings{partitions: v.partitions, doomed: map[int64]bool{}}
	if at.Snapshot != nil {
		if f.head, err = v.contentsOf(ctx, at.Snapshot); err != nil {
			return nil, err
		}
	}
	if err := v.checkRefs(ctx, f); err != nil || len(f.holding) > 0 {
		return f, err
	}
	err = v.doom(ctx, f.doomed)
	f.staged = stagedAmong(at.Metadata, f.doomed)
	return f, err
}

// stagedAmong returns one of some snapshots that Java's write-audit-publish has staged and no branch has taken up, or nil.
func stagedAmong(m *metadata.Table, ids map[int64]bool) *metadata.Snapshot {
	published := map[string]bool{}
	for _, branch := range append(m.SideBranches(), metadata.MainBranch) {
		for s := range m.Ancestry(m.SnapshotByName(branch)) {
			published[fmt.Sprint(s.SnapshotID)], published[s.Summary.Get(metadata.SourceSnapshotKey)] = true, true
		}
	}
	for s := range m.AllSnapshots {
		if ids[s.SnapshotID] && s.Summary.Get("wap.id") != "" && !published[fmt.Sprint(s.SnapshotID)] {
			return s
		}
	}
	return nil
}

func (v *review) checkRefs(ctx context.Context, f *findings) error {
	refs := v.at.Metadata.Refs()
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		s := v.at.Metadata.SnapshotByName(name)
		if name == metadata.MainBranch || s == nil {
			continue
		}
		switch t, err := v.traceOf(ctx, s); {
		case err != nil:
			return err
		case t == held:
			f.holding = append(f.holding, fmt.Sprintf("%s %q", refs[name].Type, name))
		case t == hinted:
			f.hinting = append(f.hinting, fmt.Sprintf("%s %q", refs[name].Type, name))
		}
	}
	return nil
}

// doom chooses the snapshots that have a trace, and on a branch all before those. A gap in a branch would be dangerous:
// Java's expiry can take the snapshots before it for rolled back, and delete the files that they added.
func (v *review) doom(ctx context.Context, doomed map[int64]bool) error {
	m := v.at.Metadata
	for _, branch := range append(m.SideBranches(), metadata.MainBranch) {
		goes := false
		for s := range m.Ancestry(m.SnapshotByName(branch)) {
			if goes = goes || doomed[s.SnapshotID]; !goes {
				t, err := v.traceOf(ctx, s)
				if err != nil {
					return err
				}
				goes = t > clean
			}
			doomed[s.SnapshotID] = goes
		}
	}
	for s := range m.AllSnapshots {
		if _, onBranch := doomed[s.SnapshotID]; !onBranch {
			t, err := v.traceOf(ctx, s)
			if err != nil {
				return err
			}
			doomed[s.SnapshotID] = t > clean
		}
	}
	for name, ref := range m.Refs() {
		// The head of main goes once a later commit has taken its place, which happens only if it has a trace itself.
		if name != metadata.MainBranch || v.snapshots[ref.SnapshotID] == clean {
			delete(doomed, ref.SnapshotID)
		}
	}
	maps.DeleteFunc(doomed, func(_ int64, goes bool) bool { return !goes })
	return nil
}

func (v *review) traceOf(ctx context.Context, s *metadata.Snapshot) (trace, error) {
	if t, known := v.snapshots[s.SnapshotID]; known {
		return t, nil
	}
	c, err := v.contentsOf(ctx, s)
	return c.trace, err
}

func (v *review) contentsOf(ctx context.Context, s *metadata.Snapshot) (contents, error) {
	const manifestsAtOnce = 8
	all := newContents()
	list, err := v.partitions.tree.List(ctx, s)
	if err != nil {
		return all, err
	}
	unread := slices.DeleteFunc(slices.Clone(list), func(m manifest.File) bool {
		_, known := v.manifests[m.Path]
		return known
	})
	read, err := ordered.Map(ctx, manifestsAtOnce, unread, v.readManifest)
	if err != nil {
		return all, err
	}
	for i, c := range read {
		if c.trace == clean {
			c = contents{}
		}
		v.manifests[unread[i].Path] = c
	}
	for _, m := range list {
		c := v.manifests[m.Path]
		all.trace, all.deletes = max(all.trace, c.trace), append(all.deletes, c.deletes...)
		maps.Copy(all.data, c.data)
		maps.Copy(all.manifests, c.manifests)
	}
	for key := range s.Summary.Properties() {
		if levels, ok := strings.CutPrefix(key, "partitions."); ok {
			all.trace = max(all.trace, v.partitions.in(levels))
		}
	}
	for _, sc := range v.at.Metadata.Schemas() {
		if s.SchemaID != nil && sc.ID == *s.SchemaID && v.unsearchable(sc, props.RetypesOf(v.at.Metadata.Properties())) {
			all.trace = held
		}
	}
	v.snapshots[s.SnapshotID] = all.trace
	return all, nil
}

// unconverted reports whether a file has a column that the subject reads only in the type from before a retype, so that it
// cannot be searched. Another engine may have committed it after the retype.
func (v *review) unconverted(f *schema.DataFile) bool {
	has := func(id int) bool { return f.Column(id).Size > 0 || f.Column(id).Values > 0 }
	for earlier, now := range v.at.Retyped {
		if slices.Contains(v.ids, now) && has(earlier) && !has(now) {
			return true
		}
	}
	return false
}

func (v *review) readManifest(ctx context.Context, m manifest.File) (contents, error) {
	c := newContents()
	for e, err := range v.partitions.tree.Entries(ctx, m) {
		if err != nil {
			return c, err
		}
		f := &e.File
		t := v.traces[f.Path]
		switch {
		case e.Status == manifest.Deleted:
			if t = max(v.inBounds(f), v.inName(f), v.partitions.in(v.partitions.pathOf(f))); t > clean {
				c.manifests[m.Path] = true
			}
		case f.Content == iceberg.EntryContentData:
			if v.unconverted(f) {
				t = held
			}
			if t > clean {
				c.data[f.Path] = true
			}
		default:
			named, err := v.inFooter(ctx, f)
			if err != nil {
				return c, err
			}
			if t = max(t, named, v.partitions.in(v.partitions.pathOf(f))); t > clean {
				f.Columns = nil
				c.deletes = append(c.deletes, *f)
			}
		}
		c.trace = max(c.trace, t)
	}
	return c, nil
}

// inFooter judges the Puffin file that a deletion vector shares with others.
func (v *review) inFooter(ctx context.Context, f *schema.DataFile) (trace, error) {
	if !manifest.IsVector(f) || len(v.partitions.fields) == 0 {
		return clean, nil
	}
	if known, ok := v.puffins.Load(f.Path); ok {
		return known.(trace), nil
	}
	t, _, err := v.partitions.inPuffin(ctx, f.Path, f.Size)
	if err == nil {
		v.puffins.Store(f.Path, t)
	}
	return t, err
}

// inName judges the path of a removed file. If the file had the subject's rows and a user chose its name, that name may
// show their values.
func (v *review) inName(f *schema.DataFile) trace {
	if v.traces[f.Path] == held && !generatedName.MatchString(path.Base(f.Path)) {
		return hinted
	}
	return clean
}

// generatedName matches the UUID that engines put in the names of their files.
var generatedName = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// inBounds judges the bounds that other engines leave in the entry of a removed file. Any of them may be the subject's
// if the file had its rows. If the file has expired and cannot be searched, only the chosen columns can tell.
func (v *review) inBounds(f *schema.DataFile) trace {
	if !manifest.HasBounds(f) {
		return clean
	} else if v.has(f.Path) {
		return v.traces[f.Path]
	}
	for _, id := range v.chosen.IDs {
		t, _ := v.columns.FindTypeByID(id)
		stats, on := f.Column(id), v.chosen.Filter().On(id)
		for _, bound := range []schema.Value{stats.Lower, stats.Upper} {
			if bound != nil && on.Stats(func(int) schema.ColumnStats { return uncut(id, t, bound) }) != filter.None {
				return v.part()
			}
		}
	}
	return clean
}

// uncut returns the values that a bound may stand for. Writers cut long text short, and raise the end of an upper bound.
func uncut(id int, t iceberg.Type, bound schema.Value) schema.ColumnStats {
	const usualWidth = 16
	values := filter.Constant(id, bound)
	if kind := schema.KindOf(t); (kind == schema.String || kind == schema.Binary) && len(bound) >= usualWidth {
		_, last := utf8.DecodeLastRune(bound)
		values.Lower = bound[:len(bound)-last]
		values.Upper = schema.AfterPrefix(values.Lower)
	}
	return values
}
