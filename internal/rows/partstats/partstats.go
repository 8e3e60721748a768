// Package partstats keeps a table's partition statistics in force through rewrites.
//
// Another engine computes those statistics for one snapshot. They count each partition's files and bytes, so a
// compaction cannot inherit them as it does the statistics of columns. They are counted again from the new snapshot's
// manifests, and registered in a commit of their own, whose failure never fails the compaction.
package partstats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// Renew gives the table's current snapshot partition statistics, if rewrites of files are all that lies between it and
// a snapshot that has some. It returns the latest version of the table that it saw. No reader needs statistics, so a
// failure only goes to warn.
func Renew(ctx context.Context, t *catalog.Table, b *budget.Budget, warn func(string)) *catalog.Table {
	s := t.Metadata.CurrentSnapshot()
	old, outdated := t.Metadata.OutdatedPartitionStatistics(s)
	if !outdated {
		return t
	}
	next, err := renew(ctx, t, s, old, b)
	if err == nil {
		return next
	}
	if ctx.Err() == nil {
		warn(fmt.Sprintf("the partition statistics of %s were not renewed after a compaction; compute them again with the engine that made them: %v", t.Name, err))
	}
	return t
}

func renew(ctx context.Context, t *catalog.Table, s *metadata.Snapshot, old metadata.StatisticsFile, b *budget.Budget) (*catalog.Table, error) {
	own := b.Rest()
	defer own.Close()
	c, err := newCensus(t.Metadata, own.Split(own.Limit()/2).Keep())
	if err != nil || len(c.fields) == 0 {
		return t, err
	}
	if err := c.count(ctx, manifest.New(t.Store, t.Metadata), s); err != nil {
		return nil, err
	}
	if len(c.partitions) == 0 {
		return t, nil // Java registers no file for a table without rows either.
	}
	io := own.Rest()
	c.recallUpdates(ctx, t.Store, old, io)
	file := metadata.StatisticsFile{SnapshotID: s.SnapshotID, Path: t.MetadataPath(fmt.Sprintf("partition-stats-%d-%s.parquet", s.SnapshotID, uuid.New()))}
	if file.Size, err = c.write(ctx, t.Store, file.Path, io); err != nil {
		return nil, err
	}
	next, err := commit.Metadata(ctx, t, func(current *catalog.Table) ([]metadata.Update, error) {
		if current.Metadata.SnapshotByID(s.SnapshotID) == nil || current.Metadata.HasPartitionStatistics(s.SnapshotID) {
			return nil, nil
		}
		entry, err := json.Marshal(file)
		return []metadata.Update{metadata.SetPartitionStatistics{File: entry}}, err
	})
	if err != nil && !errors.Is(err, errs.ErrCommitUnknown) || err == nil && !slices.Contains(slices.Collect(next.Metadata.Statistics()), file) {
		t.Discard(ctx, file.Path)
	}
	return next, err
}

// census counts the files of each partition.
type census struct {
	metadata *metadata.Table
	// fields are those of the unified partition type: all that any spec has, by id. places has, for each spec, where its
	// fields are among them, or -1.
	fields []iceberg.NestedField
	places map[int][]int

	partitions map[manifest.PartitionID]*partition
	budget     *budget.Budget
	held       int64
}

// partition is a row of the file.
type partition struct {
	specID int
	// values are those of the unified type.
	values schema.Partition
	manifest.Counts
	// dataSize is the size of the data files, without the delete files.
	dataSize int64
	// updatedAt is 0 if no snapshot is known to have changed the partition.
	updatedAt, updatedBy int64
}

func newCensus(m *metadata.Table, b *budget.Budget) (*census, error) {
	c := &census{metadata: m, places: map[int][]int{}, partitions: map[manifest.PartitionID]*partition{}, budget: b}
	find := func(id int) int {
		return slices.IndexFunc(c.fields, func(f iceberg.NestedField) bool { return f.ID == id })
	}
	// As in Java, the newest spec names a field, and a field whose column was dropped is left out.
	specs := slices.SortedFunc(slices.Values(m.PartitionSpecs()), func(a, b iceberg.PartitionSpec) int { return b.ID() - a.ID() })
	for _, spec := range specs {
		types := schema.PartitionTypes(spec, m.CurrentSchema())
		for i, f := range spec.Fields() {
			_, live := m.CurrentSchema().FindTypeByID(f.SourceID())
			_, void := f.Transform.(iceberg.VoidTransform)
			switch at := find(f.FieldID); {
			case !live:
			case types[i] == nil:
				return nil, errs.Unsupported("the partition field %s has a transform that Nilas does not know", f.Name)
			case at < 0:
				c.fields = append(c.fields, iceberg.NestedField{ID: f.FieldID, Name: f.Name, Type: types[i]})
			case !void: // Format version 1 drops a field by making it void, which has another type.
				c.fields[at].Type = types[i]
			}
		}
	}
	slices.SortFunc(c.fields, func(a, b iceberg.NestedField) int { return a.ID - b.ID })
	for _, spec := range specs {
		for _, f := range spec.Fields() {
			c.places[spec.ID()] = append(c.places[spec.ID()], find(f.FieldID))
		}
	}
	return c, nil
}

// count takes in the files of a snapshot.
func (c *census) count(ctx context.Context, tree *manifest.Tree, s *metadata.Snapshot) error {
	manifests, err := tree.List(ctx, s)
	if err != nil {
		return err
	}
	for e, err := range tree.Live(ctx, manifests...) {
		if err != nil {
			return err
		}
		p, err := c.partitionOf(&e.File)
		if err != nil {
			return err
		}
		if p.AddFile(&e.File); e.File.Content == iceberg.EntryContentData {
			p.dataSize += e.File.Size
		}
		if by := c.metadata.SnapshotByID(e.SnapshotID); by != nil {
			p.noteUpdate(by.TimestampMs, by.SnapshotID)
		}
	}
	return nil
}

func (c *census) partitionOf(f *schema.DataFile) (*partition, error) {
	values := make(schema.Partition, len(c.fields))
	for i, at := range c.places[f.SpecID] {
		if at >= 0 && i < len(f.Partition) {
			values[at] = f.Partition[i]
		}
	}
	id := manifest.PartitionID{SpecID: f.SpecID, Key: values.Key()}
	if p := c.partitions[id]; p != nil {
		return p, nil
	}
	const perPartition, perValue = 192, 24
	if c.held += int64(perPartition + perValue*len(values) + len(id.Key)*2); c.held > c.budget.Limit() {
		return nil, budget.Outgrown("counting the files of each partition", c.budget.Limit())
	}
	// The values are cut from a copy, so that they do not keep the entry's memory alive.
	for i, rest := 0, []byte(id.Key); i < len(values); i++ {
		values[i], rest = schema.CutKey(rest)
	}
	c.partitions[id] = &partition{specID: f.SpecID, values: values}
	return c.partitions[id], nil
}

func (p *partition) noteUpdate(at, by int64) {
	if at > p.updatedAt {
		p.updatedAt, p.updatedBy = at, by
	}
}
