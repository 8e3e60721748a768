package erase

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// partitions judges partition values, wherever they are written: in manifests, paths and summaries. It takes each as a
// level of a path, such as "email=zoe%40example.org". Only the transforms that keep a value or its beginning count.
type partitions struct {
	*subject
	at   *scan.Table
	tree *manifest.Tree
	// fields are by name.
	fields map[string][]iceberg.PartitionField
	// live has the levels of the current snapshot's data files, and visited those of the files that have the subject's rows.
	live, visited map[string]bool
}

func (s *search) partitions(ctx context.Context, at *scan.Table) (*partitions, error) {
	p := &partitions{
		subject: s.subject, at: at, tree: manifest.New(at.Store, at.Metadata),
		fields: map[string][]iceberg.PartitionField{}, live: map[string]bool{}, visited: map[string]bool{},
	}
	for _, spec := range at.Metadata.PartitionSpecs() {
		for _, f := range spec.Fields() {
			if manifest.ShowsValues(f) {
				p.fields[f.Name] = append(p.fields[f.Name], f)
			}
		}
	}
	if len(p.fields) == 0 {
		return p, nil
	}
	for i := range s.holders {
		p.eachLevel(p.pathOf(&s.holders[i].File), func(level, _, _ string) { p.visited[level] = true })
	}
	all, err := p.tree.List(ctx, at.Snapshot)
	if err != nil {
		return nil, err
	}
	data, _ := manifest.ByContent(all)
	for e, err := range p.tree.Live(ctx, data...) {
		if err != nil {
			return nil, err
		}
		p.eachLevel(p.pathOf(&e.File), func(level, _, _ string) { p.live[strings.Clone(level)] = true })
	}
	return p, nil
}

// showChosenColumn reports whether partition values can show the values of a column that chooses the rows.
func (p *partitions) showChosenColumn() bool {
	for _, fields := range p.fields {
		if slices.ContainsFunc(fields, func(f iceberg.PartitionField) bool { return slices.Contains(p.chosen.IDs, f.SourceID()) }) {
			return true
		}
	}
	return false
}

// pathOf returns a file's partition as Nilas spells it, and then its path, which may spell it otherwise or not at all.
func (p *partitions) pathOf(f *schema.DataFile) string {
	if len(p.fields) == 0 {
		return ""
	}
	return p.tree.PartitionPath(f.SpecID, f.Partition) + "/" + f.Path
}

func (p *partitions) eachLevel(path string, visit func(level, name, value string)) {
	for level := range strings.SplitSeq(path, "/") {
		name, value, ok := strings.Cut(level, "=")
		if name = unescape(name); ok && p.fields[name] != nil {
			visit(level, name, unescape(value))
		}
	}
}

func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// in judges the levels of a path. A value that live rows have is no hint.
func (p *partitions) in(path string) (found trace) {
	p.eachLevel(path, func(level, name, value string) {
		t := p.judge(name, value)
		if p.visited[level] {
			t = max(t, hinted)
		}
		if t == held || !p.live[level] {
			found = max(found, t)
		}
	})
	return found
}

func (p *partitions) judge(name, value string) (found trace) {
	for _, f := range p.fields[name] {
		t, known := p.columns.FindTypeByID(f.SourceID())
		if !known {
			continue
		}
		v, err := schema.ParseValue(t, value, nil)
		if err != nil || value == "null" {
			continue
		}
		switch p.chosen.Filter().On(f.SourceID()).Partition(iceberg.NewPartitionSpec(f), schema.Partition{schema.Widen(t, v)}) {
		case filter.All:
			found = max(found, p.part())
		case filter.Some:
			found = max(found, hinted)
		default:
		}
	}
	return found
}

// inPuffin judges the paths that a Puffin file's footer names, also for the deletion vectors that are no longer live.
// It reports whether the file has only vectors.
func (p *partitions) inPuffin(ctx context.Context, path string, size int64) (found trace, onlyVectors bool, _ error) {
	blobs, err := deletes.ReadBlobs(ctx, p.at.Store, path, size)
	onlyVectors = true
	for _, blob := range blobs {
		referenced := blob.Properties[deletes.ReferencedFileKey]
		found, onlyVectors = max(found, p.in(referenced)), onlyVectors && referenced != ""
	}
	return found, onlyVectors, err
}
