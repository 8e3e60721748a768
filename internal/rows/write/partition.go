package write

import (
	"bytes"
	"hash/maphash"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/schema"
)

// partition is the rows of one partition that have been seen so far.
type partition struct {
	values schema.Partition
	// number is its place among all partitions.
	number int
	runs   []sort.Run
	// lane, if set, has all its rows but those in the buffer.
	lane *merge.Lane
	// pooled means that its rows from some spill on are in a pool.
	pooled bool
	// output is set once all rows have come.
	output merge.Output
	// rows are those in the buffer.
	rows []column.Row
	// origin says where the rows of the partition's files came from.
	origin *rowmap.Rows
}

// partitioner deals the rows of a buffer out to partitions.
type partitioner struct {
	// keys has one for each field of the spec; a void field's is nil, as its column may be gone.
	keys []*sort.Key
	// checks has one for each field whose transform can overflow, and nil for the others.
	checks []func(schema.Value) error
	byKey  map[string]*partition
	// all is in order of first appearance.
	all []*partition
	// most, unless 0, bounds the length of all. The rows of further partitions go to excess, by a hash of their key.
	most   int
	excess [pools]partition
	seed   maphash.Seed
}

// memoryPerPartition is how much budget a writer with Config.Outputs needs for each partition that it knows at a time.
// The partition itself takes about a tenth of that.
const memoryPerPartition = 4 << 10

func newPartitioner(layout *column.Layout, config Config) (*partitioner, error) {
	spec := config.Spec
	p := &partitioner{keys: make([]*sort.Key, spec.NumFields())}
	if p.reset(); config.Outputs != nil {
		p.most = int(config.Budget.Limit()/memoryPerPartition) + 1
	}
	p.checks = make([]func(schema.Value) error, len(p.keys))
	for i := range p.keys {
		field := spec.Field(i)
		if _, void := field.Transform.(iceberg.VoidTransform); void {
			continue
		}
		key, err := sort.NewKey(layout, field.SourceID(), field.Transform)
		if err != nil {
			return nil, err
		}
		p.keys[i] = &key
		if column, ok := schema.ColumnByID(layout.Schema, field.SourceID()); ok && !config.Placed {
			p.checks[i] = schema.OverflowCheck(field.Transform, column)
		}
	}
	return p, nil
}

// reset forgets every partition.
func (p *partitioner) reset() {
	p.byKey, p.all, p.seed = map[string]*partition{}, nil, maphash.MakeSeed()
}

// full reports whether the rows of a further partition go to excess.
func (p *partitioner) full() bool { return p.most > 0 && len(p.all) == p.most }

// takeExcess returns the rows that deal has given to no partition.
func (p *partitioner) takeExcess() (rows [pools][]column.Row) {
	for i := range rows {
		rows[i], p.excess[i].rows = p.excess[i].rows, nil
	}
	return rows
}

func (p *partitioner) deal(buffer *column.Buffer) error {
	rows := buffer.Rows()
	values := make(schema.Partition, len(p.keys))
	if len(p.keys) == 0 && len(rows) > 0 {
		p.find(nil, values).rows = rows
		return nil
	}
	var (
		key, lastKey []byte
		last         *partition
	)
	// Where the only key is held as indices into a dictionary, each entry's partition is looked up once.
	var (
		indexed *column.Blocks
		byEntry []*partition
	)
	if len(p.keys) == 1 && p.keys[0] != nil {
		if blocks := buffer.Columns()[p.keys[0].Position]; blocks.Dictionary() != nil {
			indexed, byEntry = blocks, make([]*partition, 1+blocks.Dictionary().Count)
		}
	}
	for _, row := range rows {
		var entry int32
		if indexed != nil {
			if entry = 1 + indexed.Entry(row); byEntry[entry] != nil {
				byEntry[entry].rows = append(byEntry[entry].rows, row)
				continue
			}
		}
		key = key[:0]
		for i, k := range p.keys {
			if k != nil {
				stored := buffer.Columns()[k.Position].Value(row)
				if check := p.checks[i]; check != nil {
					if err := check(stored); err != nil {
						return err
					}
				}
				values[i] = k.Value(stored)
			}
			key = schema.AppendKey(key, values[i])
		}
		if !bytes.Equal(key, lastKey) {
			last, key, lastKey = p.find(key, values), lastKey, key
		}
		if last.rows = append(last.rows, row); indexed != nil {
			byEntry[entry] = last
		}
	}
	return nil
}

func (p *partitioner) find(key []byte, values schema.Partition) *partition {
	found := p.byKey[string(key)]
	if found == nil && p.full() {
		return &p.excess[maphash.Bytes(p.seed, key)%pools]
	}
	if found == nil {
		found = &partition{number: len(p.all)}
		for _, v := range values {
			found.values = append(found.values, bytes.Clone(v))
		}
		p.byKey[string(key)], p.all = found, append(p.all, found)
	}
	return found
}
