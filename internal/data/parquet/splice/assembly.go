package splice

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/store"
)

// assembly lays the output out as parts for store.Compose: the row groups, Bloom filters, column indexes, offset
// indexes and the footer.
type assembly struct {
	stored  *origin
	columns []topLevel

	parts        []store.Part
	size         int64
	groupOffsets []int64
	// chunks has the chunks of each row group, and last is the one that was added last.
	chunks [][]*chunk
	last   *chunk
}

// chunk is a column chunk on its way, with its entry in the footer.
type chunk struct {
	from *origin
	// column is its position in the origin's row group, and start and end are its bytes there.
	column     int
	start, end int64
	// shift is what has to be added to an offset within it.
	shift           int64
	entry, metadata format.Struct
}

func newAssembly(stored *origin, columns []topLevel) *assembly {
	return &assembly{stored: stored, columns: columns}
}

// take adds a range of an origin, and returns where it starts in the output.
func (a *assembly) take(from *origin, offset, length int64) int64 {
	a.parts = append(a.parts, store.Part{Offset: offset, Length: length, Data: from.data})
	a.size += length
	return a.size - length
}

func (a *assembly) write(data []byte) {
	a.parts = append(a.parts, store.Part{Length: int64(len(data)), Data: bytes.NewReader(data)})
	a.size += int64(len(data))
}

func (a *assembly) build(ctx context.Context) error {
	for group := range a.stored.groups {
		if err := a.addGroup(group); err != nil {
			return err
		}
	}
	if a.size == 0 {
		a.write([]byte(format.Magic))
	}
	all := slices.Concat(a.chunks...)
	// Some readers fail on a file in which only some columns have a page index.
	indexed := !slices.ContainsFunc(all, func(c *chunk) bool { return c.entry.Int(chunkOffsetIndex) <= 0 })
	for _, c := range all {
		if !indexed && c.from != a.stored {
			c.entry.Delete(chunkOffsetIndex, chunkOffsetIndexLength, chunkColumnIndex, chunkColumnIndexLength)
		}
		if err := a.addBloomFilter(ctx, c); err != nil {
			return err
		}
	}
	for _, c := range all {
		if err := a.addColumnIndex(c); err != nil {
			return err
		}
	}
	var tail []byte
	for _, c := range all {
		var err error
		if tail, err = c.appendOffsetIndex(ctx, tail, a.size); err != nil {
			return err
		}
	}
	indexes, file := len(tail), a.footer()
	tail = file.Append(tail)
	a.write(append(binary.LittleEndian.AppendUint32(tail, uint32(len(tail)-indexes)), format.Magic...))
	return nil
}

// addGroup adds chunks in the order of the schema, however they lay before: Spark loses rows otherwise.
func (a *assembly) addGroup(group int) error {
	var chunks []*chunk
	entries := map[*origin][]format.Struct{}
	for _, col := range a.columns {
		o := col.from
		if entries[o] == nil {
			entries[o] = o.groups[group].Structs(groupChunks)
		}
		if col.FirstColumn+col.Columns > len(entries[o]) {
			return o.damaged("its footer")
		}
		for i := col.FirstColumn; i < col.FirstColumn+col.Columns; i++ {
			start, length := o.file.Chunk(o.positions[group], i)
			c := &chunk{from: o, column: i, start: start, end: start + length, entry: entries[o][i]}
			a.lead(c)
			c.shift = a.take(o, start, length) - start
			c.relocate(col.name)
			chunks, a.last = append(chunks, c), c
		}
	}
	a.chunks, a.groupOffsets = append(a.chunks, chunks), append(a.groupOffsets, chunks[0].start+chunks[0].shift)
	return nil
}

// lead adds the bytes that go ahead of a chunk: the magic number, or the few bytes that some writers leave between
// neighbours. It takes them from the chunk's own file where that joins two ranges into one, which is cheaper to copy.
func (a *assembly) lead(c *chunk) {
	const magic, smallGap = int64(len(format.Magic)), 4 << 10
	switch last := a.last; {
	case last == nil && c.from == a.stored && c.start == magic:
		a.take(c.from, 0, magic)
	case last == nil:
		a.write([]byte(format.Magic))
	case last.from == c.from && last.column+1 == c.column && last.end < c.start && c.start-last.end <= smallGap:
		a.take(c.from, last.end, c.start-last.end)
	}
}

// relocate brings the entry of a chunk that has moved up to date, but for its indexes.
func (c *chunk) relocate(name string) {
	c.metadata = c.entry.Struct(chunkMetadata)
	if path := c.metadata.Texts(metadataPath); len(path) > 0 && path[0] != name {
		path[0] = name
		c.metadata.SetTexts(metadataPath, path)
	}
	within := func(offset int64) bool { return offset >= c.start && offset < c.end }
	for _, field := range []int{metadataDataPage, metadataIndexPage, metadataDictionaryPage} {
		switch offset := c.metadata.Int(field); {
		case offset == 0: // how some writers say that there is no such page
		case within(offset) || field == metadataDataPage:
			c.metadata.SetI64(field, offset+c.shift)
		default:
			c.metadata.Delete(field)
		}
	}
	// This field is deprecated. Writers point it at the first page, or at a copy of the entry, which is now out of date.
	if offset := c.entry.Int(chunkFileOffset); within(offset) {
		c.entry.SetI64(chunkFileOffset, offset+c.shift)
	} else {
		c.entry.SetI64(chunkFileOffset, 0)
	}
}

func (a *assembly) addBloomFilter(ctx context.Context, c *chunk) error {
	o, offset, length := c.from, c.metadata.Int(metadataBloomFilter), c.metadata.Int(metadataBloomLength)
	if offset <= 0 {
		return nil
	}
	if length <= 0 {
		data, err := o.read(ctx, offset, min(format.LongestBloomHeader, o.file.DataSize()-offset), 0)
		if err != nil {
			return err
		}
		header, err := format.ReadBloomHeader(data)
		if err != nil {
			return o.damaged("a Bloom filter")
		}
		length = header.Length + header.Size
	}
	c.metadata.SetI64(metadataBloomFilter, a.take(o, offset, length))
	return o.file.CheckRange(offset, length)
}

func (a *assembly) addColumnIndex(c *chunk) error {
	offset, length := c.entry.Int(chunkColumnIndex), c.entry.Int(chunkColumnIndexLength)
	if offset <= 0 || length <= 0 {
		c.entry.Delete(chunkColumnIndex, chunkColumnIndexLength)
		return nil
	}
	c.entry.SetI64(chunkColumnIndex, a.take(c.from, offset, length))
	return c.from.file.CheckRange(offset, length)
}

// appendOffsetIndex appends the chunk's offset index, with its pages' new places, to bytes that will start at base.
func (c *chunk) appendOffsetIndex(ctx context.Context, dst []byte, base int64) ([]byte, error) {
	const ahead = 256 << 10
	offset, length := c.entry.Int(chunkOffsetIndex), c.entry.Int(chunkOffsetIndexLength)
	if offset <= 0 || length <= 0 {
		c.entry.Delete(chunkOffsetIndex, chunkOffsetIndexLength)
		return dst, nil
	}
	data, err := c.from.read(ctx, offset, length, ahead)
	if err != nil {
		return nil, err
	}
	index, _, err := format.ParseStruct(data)
	pages := index.Structs(indexPages)
	if err != nil || len(pages) == 0 {
		return nil, c.from.damaged("an offset index")
	}
	for i := range pages {
		pages[i].SetI64(pageOffset, pages[i].Int(pageOffset)+c.shift)
	}
	index.SetStructs(indexPages, pages)
	from := len(dst)
	dst = index.Append(dst)
	c.entry.SetI64(chunkOffsetIndex, base+int64(from))
	c.entry.SetI32(chunkOffsetIndexLength, int32(len(dst)-from))
	return dst, nil
}

// footer returns the stored file's footer, changed to describe the output.
func (a *assembly) footer() format.Struct {
	file, root := a.stored.footer, a.stored.elements[0]
	root.SetI32(elementChildren, int32(len(a.columns)))
	elements := []format.Struct{root}
	var orders []format.Struct
	// moved has the new position of each column of the stored file that stays.
	moved, leaves := map[int64]int32{}, 0
	for _, c := range a.columns {
		for i, el := range c.from.elements[c.FirstElement:][:c.Elements] {
			// Mapped fields get their ids too, because a single id in a file turns the name mapping off in Java.
			if id, ok := c.IDs[c.FirstElement+i]; ok {
				el.SetI32(elementID, int32(id))
			}
			// The old name of a renamed column may be a new column's.
			if i == 0 {
				el.SetText(elementName, c.name)
			}
			elements = append(elements, el)
		}
		for i := c.FirstColumn; i < c.FirstColumn+c.Columns; i, leaves = i+1, leaves+1 {
			if i < len(c.from.orders) {
				orders = append(orders, c.from.orders[i])
			}
			if c.from == a.stored {
				moved[int64(i)] = int32(leaves)
			}
		}
	}
	file.SetStructs(fileSchema, elements)
	file.SetI64(fileRows, a.stored.file.Rows())
	// An order cannot be claimed for the bounds of a writer that claimed none.
	if file.Delete(fileColumnOrders); len(orders) == leaves {
		file.SetStructs(fileColumnOrders, orders)
	}
	groups := make([]format.Struct, len(a.chunks))
	for i := range groups {
		groups[i] = a.group(i, moved)
	}
	file.SetStructs(fileRowGroups, groups)
	pairs := slices.DeleteFunc(file.Structs(fileKeyValues), func(pair format.Struct) bool { return slices.Contains(schemaKeys, pair.Text(keyValueKey)) })
	if file.Delete(fileKeyValues); len(pairs) > 0 {
		file.SetStructs(fileKeyValues, pairs)
	}
	return file
}

func (a *assembly) group(position int, moved map[int64]int32) format.Struct {
	g := a.stored.groups[position]
	var (
		entries                  []format.Struct
		compressed, uncompressed int64
	)
	for _, c := range a.chunks[position] {
		c.entry.SetStruct(chunkMetadata, c.metadata)
		entries = append(entries, c.entry)
		compressed += c.metadata.Int(metadataCompressedSize)
		uncompressed += c.metadata.Int(metadataUncompressedSize)
	}
	g.SetStructs(groupChunks, entries)
	g.SetI64(groupUncompressedSize, uncompressed)
	g.SetI64(groupOffset, a.groupOffsets[position])
	g.SetI64(groupCompressedSize, compressed)
	if g.Has(groupOrdinal) && position <= math.MaxInt16 {
		g.SetI16(groupOrdinal, int16(position))
	}
	// The rows are still sorted by the keys ahead of the first that has new values or is gone.
	var keys []format.Struct
	for _, key := range g.Structs(groupSorting) {
		column, stays := moved[key.Int(sortingColumn)]
		if !stays {
			break
		}
		key.SetI32(sortingColumn, column)
		keys = append(keys, key)
	}
	if g.Delete(groupSorting); len(keys) > 0 {
		g.SetStructs(groupSorting, keys)
	}
	return g
}
