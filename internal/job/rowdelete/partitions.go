package rowdelete

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Partitions prepares the removal of whole partitions, each given as "k=v[,k=v]". Fields that are left out match
// any value. It refuses if a file from before a change of the partition spec may hold some of their rows.
func (j *Job) Partitions(ctx context.Context, texts []string) (Removal, error) {
	var selectors []*selector
	var ids []int
	for _, text := range texts {
		s, err := parseSelector(text, j.Table)
		if err != nil {
			return Removal{}, err
		}
		selectors = append(selectors, s)
		for _, t := range s.terms {
			ids = append(ids, t.field.SourceID())
		}
	}
	return j.follow(ctx, ids, func(ctx context.Context, at *scan.Table) (Removal, error) { return j.selected(ctx, at, selectors) })
}

// selected works out the removal of the selected partitions from one version of the table.
func (j *Job) selected(ctx context.Context, at *scan.Table, selectors []*selector) (Removal, error) {
	tree := manifest.New(at.Store, at.Metadata)
	manifests, err := tree.List(ctx, at.Snapshot)
	if err != nil {
		return Removal{}, err
	}
	data, deletes := manifest.ByContent(manifests)
	data = slices.DeleteFunc(data, func(m manifest.File) bool { return m.LiveFiles() == 0 })

	r := Removal{Change: commit.Change{Operation: commit.Overwrite}}
	chosen := map[manifest.PartitionID]bool{}
	choose := func(specID int, values schema.Partition) {
		if id := (manifest.PartitionID{SpecID: specID, Key: values.Key()}); !chosen[id] {
			chosen[id] = true
			r.RemovePartitions = append(r.RemovePartitions, manifest.Partition{SpecID: specID, Values: values})
		}
	}
	current := at.Spec()
	var bounds []*filter.Filter
	for _, s := range selectors {
		bounds = append(bounds, s.bound)
		// A partition that is named in full is removed even if it is still empty. Otherwise another writer may create a
		// matching partition, which the guard turns into a conflict.
		if values, whole := s.tuple(current); whole {
			choose(current.ID(), values)
		} else {
			r.Guard = append(r.Guard, s.bound)
		}
		for _, m := range data {
			if err := s.search(ctx, tree, m, choose); err != nil {
				return Removal{}, err
			}
		}
	}

	if len(deletes) == 0 {
		return r, nil
	}
	goes := func(task *scan.Task) bool { return chosen[manifest.PartitionOf(&task.File)] }
	r.Hidden, err = j.countHiddenIn(ctx, at, filter.Or(bounds...), goes)
	return r, err
}

// search calls choose with the selected partitions that a manifest may hold. It opens the manifest only if the
// selector does not name one partition of its spec in full.
func (s *selector) search(ctx context.Context, tree *manifest.Tree, m manifest.File, choose func(int, schema.Partition)) error {
	spec, err := tree.Spec(m.SpecID)
	if err != nil {
		return err
	}
	if values, whole := s.tuple(spec); whole {
		choose(m.SpecID, values)
		return nil
	}
	if s.bound.Manifest(spec, m.Partitions) == filter.None {
		return nil
	}
	for entry, err := range tree.Live(ctx, m) {
		if err != nil {
			return err
		}
		switch file := &entry.File; s.match(spec, file.Partition) {
		case filter.All:
			choose(m.SpecID, file.Partition)
		case filter.Some:
			if s.bound.File(spec, file) != filter.None {
				return errs.Invalid("%s was written under another partition spec and may hold rows of %s: delete them with {DeleteOptions.Where}, or first run {compact CompactOptions.RewriteAll}",
					file.Path, s.text)
			}
		case filter.None:
		}
	}
	return nil
}

// match tests a partition. The answer is Some if its spec lacks a field and the others agree.
func (s *selector) match(spec iceberg.PartitionSpec, partition schema.Partition) filter.Match {
	match := filter.All
	for _, t := range s.terms {
		if i := t.position(spec); i < 0 {
			match = filter.Some
		} else if (schema.Partition{partition[i]}).Key() != (schema.Partition{t.value}).Key() {
			return filter.None
		}
	}
	return match
}

// tuple returns the one partition of a spec that is selected, if the selector has exactly the spec's fields.
func (s *selector) tuple(spec iceberg.PartitionSpec) (values schema.Partition, whole bool) {
	values = make(schema.Partition, spec.NumFields())
	for _, t := range s.terms {
		i := t.position(spec)
		if i < 0 {
			return nil, false
		}
		values[i] = t.value
	}
	return values, len(s.terms) == len(values)
}
