package write

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// errNotAdoptable means that a chunk lacks something that Nilas's own chunks have, and must be written anew.
var errNotAdoptable = errors.New("the chunk lacks statistics, an offset index, checksums or a Bloom filter")

// Adopt returns the row groups of a file as they are, for Add, after checking every page's checksum. It returns none if
// the file is not as good as one written anew.
//
// The file must lie in the draft's stash, and f is its footer. columns gives, for each leaf, the file's column that
// holds it as Nilas would store it. The caller must know that there is no NaN outside lists and maps.
func (d *Draft) Adopt(file budget.Piece, f *format.File, columns []int) ([]*Group, error) {
	var (
		groups  []*Group
		scratch []byte
	)
	for _, stored := range f.Groups {
		g := &Group{Rows: stored.Rows, chunks: make([]chunk, len(columns))}
		for i, leaf := range d.layout.Leaves {
			err := errNotAdoptable
			if g.Rows > 0 && stored.Chunks[columns[i]].Codec == d.options.Codec.ID && !d.options.Metrics[leaf.ID].Withheld {
				err = g.chunks[i].adopt(leaf, file, &stored.Chunks[columns[i]], g.Rows, d.options.BloomRates[leaf.ID] > 0, &scratch)
			}
			if errors.Is(err, errNotAdoptable) {
				return nil, nil
			} else if err != nil {
				return nil, fmt.Errorf("column %q: %w", leaf.Name, err)
			}
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// Add appends adopted row groups.
func (d *Draft) Add(groups []*Group) { d.groups = append(d.groups, groups...) }

func (c *chunk) adopt(l *column.Leaf, file budget.Piece, original *format.Chunk, rows int64, bloom bool, scratch *[]byte) error {
	inside := func(s format.Span) bool {
		return s.Offset >= 0 && s.Length >= 0 && s.Offset <= int64(file.Len())-int64(s.Length)
	}
	s := original.Stats
	unbounded := s != nil && s.Min == nil && s.Nulls < original.Values
	wide := l.Vector || l.Opaque || !l.Key && s != nil && original.UncompressedSize/largeValue >= original.Values-s.Nulls
	if s == nil || s.Nulls < 0 || original.Encodings&^format.CommonEncodings != 0 || len(original.Pages) == 0 ||
		!inside(original.OffsetIndex) || !inside(original.ColumnIndex) || bloom && (original.Bloom.Length == 0 || !inside(original.Bloom)) ||
		unbounded && !wide || s.Min != nil && (l.Opaque || l.Width > 0 && (len(s.Min) != l.Width || len(s.Max) != l.Width)) {
		return errNotAdoptable
	}
	c.original = original
	c.uncompressed.Store(original.UncompressedSize)
	c.copied.Store(original.CompressedSize)
	c.stats = stats{levels: original.Values, nulls: s.Nulls, min: s.Min, max: s.Max, loose: !s.MinExact || !s.MaxExact, unbounded: unbounded}
	c.columnIndex = file.Slice(original.ColumnIndex.Offset, int64(original.ColumnIndex.Length))
	if bloom {
		c.bloom = file.Slice(original.Bloom.Offset, int64(original.Bloom.Length))
	}

	index, err := file.Slice(original.OffsetIndex.Offset, int64(original.OffsetIndex.Length)).Bytes(scratch)
	if err != nil {
		return err
	}
	pages, err := format.ReadOffsetIndex(index)
	if err != nil || len(pages) == 0 || pages[0].FirstRow != 0 || !inside(pages[0].Span) || pages[0].Offset < original.Start() {
		return errNotAdoptable
	}
	if c.dictionary = file.Slice(original.Start(), pages[0].Offset-original.Start()); c.dictionary.Len() > 0 {
		if _, err := verify(c.dictionary, scratch); err != nil {
			return err
		}
	}
	offset, levels := pages[0].Offset, int64(0)
	for i, p := range pages {
		end := rows
		if i+1 < len(pages) {
			end = pages[i+1].FirstRow
		}
		if p.Offset != offset || !inside(p.Span) || end <= p.FirstRow {
			return errNotAdoptable
		}
		page := &storedPage{Piece: file.Slice(p.Offset, int64(p.Length)), rows: int(end - p.FirstRow)}
		values, err := verify(page.Piece, scratch)
		if err != nil {
			return err
		}
		if l.MaxRep == 0 && values != int64(page.rows) {
			return errNotAdoptable
		}
		c.pages, offset, levels = append(c.pages, page), offset+int64(p.Length), levels+values
	}
	if offset != original.Start()+original.CompressedSize || levels != original.Values {
		return errNotAdoptable
	}
	return nil
}

// verify checks that a piece is exactly one intact page, and returns its number of values.
func verify(piece budget.Piece, scratch *[]byte) (int64, error) {
	const largest = 16 << 20 // a larger page is read under the budget's watch
	if piece.Len() > largest {
		return 0, errNotAdoptable
	}
	page, err := piece.Bytes(scratch)
	if err != nil {
		return 0, err
	}
	h, length, err := format.ReadPageHeader(bytes.NewReader(page), int64(len(page)))
	if err != nil || !h.HasCRC || int(length)+int(h.CompressedSize) != len(page) {
		return 0, errNotAdoptable
	}
	if crc32.ChecksumIEEE(page[length:]) != h.CRC {
		return 0, column.ErrChecksum
	}
	return int64(h.Values), nil
}
