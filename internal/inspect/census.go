package inspect

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Partition is the live files of one partition.
type Partition struct {
	Partition                                                          string
	SpecID                                                             int
	Rows, DataFiles, DataBytes, SmallFiles, DeleteFiles, DeleteRecords int64
	OverlapDepth                                                       int
}

// census is what one reading of the current manifests finds. It keeps nothing for each data file or partition.
type census struct {
	table      *catalog.Table
	tree       *manifest.Tree
	manifests  []manifest.File
	sizes      sizes
	clustering clustering
	// applied counts the delete files that apply to a data file, and their records.
	applied struct{ files, positions, equalities int64 }
}

// sizes describes the sizes of the data files.
type sizes struct {
	target, least, median, most int64
	// files and small count them by the highest bit of their size.
	files, small [64]int
}

type partition struct {
	Partition
	key string
	// layout is that of the deepest batch, if the files did not fit in one.
	layout compact.Layout
}

// order is that of specs and paths.
func (p *partition) order(o *partition) int {
	return cmp.Or(p.SpecID-o.SpecID, cmp.Compare(p.Partition.Partition, o.Partition.Partition), cmp.Compare(p.key, o.key))
}

// takeCensus tells visit of each partition, in no set order.
func takeCensus(ctx context.Context, t *catalog.Table, b *budget.Budget, visit func(*partition)) (_ *census, err error) {
	settings := sizeSettings(t)
	c := &census{table: t, tree: manifest.New(t.Store, t.Metadata), sizes: sizes{target: settings.TargetFileSize}}
	if c.manifests, err = c.tree.List(ctx, t.Metadata.CurrentSnapshot()); err != nil {
		return nil, err
	}
	limits := merge.NewLimits(settings, settings.CompactRowCap)
	files := compact.NewInventory(b, c.clustering.begin(t))
	defer files.Close()
	if err := c.read(ctx, b, limits, files); err != nil {
		return nil, err
	}
	return c, c.partitions(ctx, limits, files, visit)
}

// read puts every live file in the inventory, and measures the data files.
func (c *census) read(ctx context.Context, b *budget.Budget, limits merge.Limits, files *compact.Inventory) error {
	const enough = 4 << 20
	data, deletes := manifest.ByContent(c.manifests)
	index, applied := c.tree.NewDeleteIndex(), map[manifest.FileID]bool{}
	for e, err := range c.tree.Live(ctx, deletes...) {
		if err == nil {
			err = files.Add(&e.File)
		}
		if err != nil {
			return err
		}
		index.Add(e)
	}
	bySize := sort.NewRecords(b, min(b.Limit()/8, enough), nil)
	defer bySize.Close()
	var count uint64
	for e, err := range c.tree.Live(ctx, data...) {
		if err != nil {
			return err
		}
		// The count keeps equal sizes apart.
		record := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(e.File.Size)), count)
		if err := cmp.Or(files.Add(&e.File), bySize.Add(record)); err != nil {
			return err
		}
		count++
		if c.sizes.files[power(e.File.Size)]++; limits.Small(e.File.Rows, e.File.Size) {
			c.sizes.small[power(e.File.Size)]++
		}
		for _, d := range index.For(e) {
			switch id := manifest.IDOf(&d.File); {
			case applied[id] || !compact.MayStrike(&d, &e):
			case d.File.Content == iceberg.EntryContentEqDeletes:
				applied[id], c.applied.equalities = true, c.applied.equalities+d.File.Rows
			default:
				applied[id], c.applied.positions = true, c.applied.positions+d.File.Rows
			}
		}
	}
	c.applied.files = int64(len(applied))
	var seen uint64
	return bySize.Drain(ctx, func(size uint64, _ []byte) error {
		if seen == 0 {
			c.sizes.least = int64(size)
		}
		if seen == count/2 {
			c.sizes.median = int64(size)
		}
		seen, c.sizes.most = seen+1, int64(size)
		return nil
	})
}

// power is the position of a size's highest bit.
func power(bytes int64) int { return bits.Len64(uint64(max(bytes, 1))) - 1 }

func (c *census) partitions(ctx context.Context, limits merge.Limits, files *compact.Inventory, visit func(*partition)) error {
	var p *partition
	for batch, err := range files.Batches(ctx) {
		if err != nil {
			return err
		}
		for f := range batch.Files() {
			if key := f.Partition.Key(); p == nil || f.SpecID != p.SpecID || key != p.key {
				if p != nil {
					visit(p)
				}
				p = &partition{Partition: Partition{Partition: c.tree.PartitionPath(f.SpecID, f.Partition), SpecID: f.SpecID}, key: key}
			}
			p.add(f, limits)
		}
		c.clustering.add(c.table, batch)
		if layout := batch.Layout(c.table.Schema(), c.table.Order()); layout.Depth > p.OverlapDepth {
			p.layout, p.OverlapDepth = layout, layout.Depth
		}
	}
	if p != nil {
		visit(p)
	}
	return nil
}

func (p *partition) add(f *schema.DataFile, limits merge.Limits) {
	if f.Content != iceberg.EntryContentData {
		p.DeleteFiles, p.DeleteRecords = p.DeleteFiles+1, p.DeleteRecords+f.Rows
		return
	}
	p.Rows, p.DataFiles, p.DataBytes = p.Rows+f.Rows, p.DataFiles+1, p.DataBytes+f.Size
	if limits.Small(f.Rows, f.Size) {
		p.SmallFiles++
	}
}

// sizeSettings returns the settings that say how large a file should be. A table that Nilas cannot write has
// them too, and one that is wrong has its default: the advice names it.
func sizeSettings(t *catalog.Table) props.Write {
	valid := map[string]string{}
	for _, key := range []string{"write.target-file-size-bytes", props.CompactRowCapKey} {
		if value, set := t.Metadata.Properties()[key]; set && props.Validate(map[string]string{key: value}) == nil {
			valid[key] = value
		}
	}
	settings, _ := props.ForWrite(valid) // all were checked
	return settings
}
