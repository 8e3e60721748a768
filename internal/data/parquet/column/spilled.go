package column

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// DuckDB ends a page only at 100 MB, and pyarrow only after 1,024 values, however large. A page that is too large for
// memory is therefore decompressed as a stream into a spill file, and decoded from there into small PLAIN pages. If it is
// a dictionary, the pages that refer to it become small PLAIN pages too. So the reader's callers never meet either.
const (
	// leastSpilled is the size up to which a page is always held in memory.
	leastSpilled = 4 << 20
	// partBytes is the size of the pages that are made of a spilled one, unless a single value is larger.
	partBytes = 256 << 10
)

// spills reports whether a page that would take cost bytes of memory goes to a spill file instead.
func (c *ChunkReader) spills(h *format.PageHeader, cost int64) bool {
	m, t := c.Meter, c.Leaf.Element.Type
	if m.Spill == nil || h.UncompressedSize <= leastSpilled || cost <= m.Spill.Limit()/16 || !codec.Streams(c.Codec) {
		return false
	}
	// The last quarter of the meter is left for the pages that cannot spill.
	crowds := m.Held()+cost > m.Limit/4*3
	if h.Type == format.DictionaryPage {
		return crowds || cost > m.Spill.Limit()/8 // filters and sorters copy dictionaries
	}
	switch h.Encoding {
	case format.Plain:
		return crowds && t != format.Boolean
	case format.ByteStreamSplit:
		return crowds && t != format.Boolean && c.Leaf.Width > 0
	case format.DeltaLengthByteArray:
		return crowds && t == format.ByteArray
	case format.DeltaByteArray:
		return crowds && t >= format.ByteArray
	default:
		return false
	}
}

// spilled is a decompressed page in a spill file. Its bytes from at on have not been decoded.
type spilled struct {
	file *budget.SpillFile
	at   int64
}

func (s *spilled) left() int64 { return s.file.Size() - s.at }

// peek fills dst with the bytes that start offset bytes after at.
func (s *spilled) peek(dst []byte, offset int64) error {
	if offset+int64(len(dst)) > s.left() {
		return errShortPage
	}
	_, err := s.file.ReadAt(dst, s.at+offset)
	return err
}

// prefixed reads the length prefix that lies offset bytes after at, and returns the size of the prefix and its bytes
// together.
func (s *spilled) prefixed(offset int64) (int64, error) {
	var prefix [LengthSize]byte
	err := s.peek(prefix[:], offset)
	size := LengthSize + int64(binary.LittleEndian.Uint32(prefix[:]))
	if err == nil && offset+size > s.left() {
		err = errShortPage
	}
	return size, err
}

func (s *spilled) close() {
	s.file.Close()
	*s = spilled{}
}

// storedBytes reads the stored bytes of one page. It keeps their checksum, and the error of reading them, which a
// decompressor would take for damage.
type storedBytes struct {
	io.LimitedReader
	crc uint32
	err error
}

func (s *storedBytes) Read(p []byte) (int, error) {
	n, err := s.LimitedReader.Read(p)
	if s.crc = crc32.Update(s.crc, crc32.IEEETable, p[:n]); s.N > 0 {
		s.err = cmp.Or(s.err, readError(err))
	}
	return n, err
}

// spill verifies the page that From stands at and decompresses it into a spill file, which the caller closes. The levels
// of a page of version 2 are not compressed, and go to levels.
func (c *ChunkReader) spill(h *format.PageHeader, to *spilled, levels []byte) (err error) {
	stored := &storedBytes{LimitedReader: io.LimitedReader{R: c.From, N: int64(h.CompressedSize)}}
	src, id := bufio.NewReaderSize(stored, 64<<10), c.Codec
	if h.Uncompressed {
		id = format.Uncompressed
	}
	if _, err := io.ReadFull(src, levels); err != nil {
		return readError(err)
	}
	memory := codec.StreamMemory(id, src)
	if err := c.Meter.Take(memory); err != nil {
		return err
	}
	defer c.Meter.Give(memory)
	if to.file, err = c.Meter.Spill.Spill(); err != nil {
		return err
	}
	if err = codec.Stream(id, to.file, src, int64(h.UncompressedSize)-int64(len(levels))); errors.Is(err, budget.ErrSpill) {
		return err
	}
	if _, _ = src.WriteTo(io.Discard); h.HasCRC && stored.crc != h.CRC {
		err = ErrChecksum
	}
	return cmp.Or(stored.err, err)
}

// openSpilled is open for a page that spills. Only the levels of a data page stay in memory.
func (c *ChunkReader) openSpilled(h *format.PageHeader) error {
	d := &c.page
	if d.leaf, d.meter = c.Leaf, c.Meter; h.Type == format.DictionaryPage {
		d.spilledDict = &spilledDictionary{width: c.Leaf.Width, count: int(h.Values)}
		if err := c.spill(h, &d.spilledDict.spilled, nil); err != nil {
			return err
		}
		if err := c.Meter.Hold(&c.dictionary, 4*int64(h.Values)*int64(One(c.Leaf.Width == 0))); err != nil {
			return err
		}
		return d.spilledDict.index()
	}
	levels, err := d.allotBody(int64(h.RepSize + h.DefSize))
	if err == nil {
		err = c.spill(h, &d.spilled, levels)
	}
	if err == nil && h.Type == format.DataPage {
		err = d.loadLevels()
	}
	if err != nil {
		return err
	}
	return d.start(h)
}

// allotBody replaces the page's body in memory by one of a size.
func (d *pageDecoder) allotBody(size int64) ([]byte, error) {
	d.body.Release()
	if err := d.meter.Hold(&d.body, pooled(int(size))); err != nil {
		return nil, err
	}
	d.body.Buffer = Take[byte](int(size) + codec.Slack)[:size]
	return d.body.Buffer, nil
}

// loadLevels makes the levels that begin a spilled page of version 1 its body in memory.
func (d *pageDecoder) loadLevels() error {
	var size int64
	for range One(d.leaf.MaxRep > 0) + One(d.leaf.MaxDef > 0) {
		more, err := d.spilled.prefixed(size)
		if size += more; err != nil {
			return err
		}
	}
	levels, err := d.allotBody(size)
	if err == nil {
		err = d.spilled.peek(levels, 0)
	}
	d.spilled.at = size
	return err
}

// someValues gives p the next values in PLAIN, and returns how many. It gives at least one, and stops when it has most
// values or about partBytes.
type someValues func(p *Page, most int) (int, error)

// spilledPart is part for a page whose values, or whose dictionary, lie in a spill file. It gives p up to n levels, and
// returns how many: the part ends before the first value that does not fit.
func (d *pageDecoder) spilledPart(p *Page, n int) (_ int, err error) {
	l, values, def := d.leaf, n, []uint8(nil)
	if ahead := d.def; l.MaxDef > 0 && !ahead.skipRun(n, l.MaxDef) {
		if def, err = ahead.readLevels(n, l.MaxDef); err != nil {
			return 0, err
		}
		defer Give(def)
		values = l.CountValues(def)
	}
	if values > 0 && d.some == nil {
		d.some, err = d.chooseSpilled()
	}
	taken := 0
	if values > 0 && err == nil {
		taken, err = d.some(p, values)
	}
	switch {
	case err != nil:
		return 0, err
	case def == nil:
		n = taken
	case taken < values:
		n = -1
		for range taken + 1 {
			n += 1 + bytes.IndexByte(def[n+1:], l.MaxDef)
		}
	}
	p.Rows = n
	return n, d.decodeLevels(p, n)
}

func (d *pageDecoder) chooseSpilled() (someValues, error) {
	switch {
	case d.spilled.file == nil:
		h, err := d.indexDecoder()
		return func(p *Page, most int) (int, error) { return d.lookUp(p, h, most) }, err
	case d.encoding == format.Plain:
		return d.somePlain, nil
	case d.encoding == format.ByteStreamSplit:
		return d.someSplit()
	default:
		return d.someDeltas()
	}
}

func (d *pageDecoder) somePlain(p *Page, most int) (n int, err error) {
	l, s, first := d.leaf, &d.spilled, int64(d.leaf.Width)
	if l.Width == 0 {
		first, err = s.prefixed(0)
	}
	if err != nil || first > s.left() {
		return 0, cmp.Or(err, errShortPage)
	}
	data, err := d.allot(p, int(max(first, min(partBytes, s.left()))))
	if err = cmp.Or(err, s.peek(data, 0)); err != nil {
		return 0, err
	}
	size := 0
	if l.Width > 0 {
		n = min(most, len(data)/l.Width)
		size = n * l.Width
	}
	for ; l.Width == 0 && n < most && size+LengthSize <= len(data) && size+l.Size(data[size:]) <= len(data); n++ {
		size += l.Size(data[size:])
	}
	p.Data, s.at = data[:size], s.at+int64(size)
	return n, nil
}

// someSplit decodes BYTE_STREAM_SPLIT, from a stretch of each of its streams.
func (d *pageDecoder) someSplit() (someValues, error) {
	width, s := d.leaf.Width, &d.spilled
	count := s.left() / int64(width)
	if s.left()%int64(width) != 0 {
		return nil, errShortPage
	}
	return func(p *Page, most int) (int, error) {
		n := min(most, max(partBytes/width, 1))
		d.src = Take[byte](n * width)[:n*width]
		defer Give(d.src)
		for stream := range width {
			if err := s.peek(d.src[stream*n:][:n], int64(stream)*count); err != nil {
				return 0, err
			}
		}
		s.at += int64(n)
		return n, d.splitStreams(n)(p, n)
	}, nil
}

// someDeltas decodes the two encodings of deltaBytes. It holds the lengths in memory, and reads the bytes as needed.
func (d *pageDecoder) someDeltas() (someValues, error) {
	s := &d.spilled
	var values *deltaBytes
	// Only decoding the lengths tells where they end.
	for size := int64(0); values == nil; {
		more := min(max(size, partBytes/4), s.left()-size)
		if err := d.meter.Hold(&d.body, more); err != nil {
			return nil, err
		}
		size += more
		start := make([]byte, size, size+unpackPadding)
		if err := s.peek(start, 0); err != nil {
			return nil, err
		}
		found, err := newDeltaBytes(start, d.encoding == format.DeltaByteArray)
		if whole := size == s.left(); err == nil && (whole || len(found.src) > 0) {
			values, s.at = found, s.at+size-int64(len(found.src))
		} else if whole {
			return nil, err
		}
	}
	return func(p *Page, most int) (int, error) {
		n, stored, err := values.within(most, partBytes)
		if err != nil || int64(stored) > s.left() {
			return 0, cmp.Or(err, errDeltas)
		}
		if err := d.meter.Take(int64(stored)); err != nil {
			return 0, err
		}
		defer d.meter.Give(int64(stored))
		values.src = Take[byte](stored)[:stored]
		defer Give(values.src)
		if err := s.peek(values.src, 0); err != nil {
			return 0, err
		}
		s.at += int64(stored)
		return n, values.read(d.leaf, n, func(size int) ([]byte, error) { return d.allot(p, size) })
	}, nil
}

// spilledDictionary is a dictionary whose values lie in a spill file.
type spilledDictionary struct {
	spilled
	// width is the leaf's. If it is 0, offsets has the start of each value and the end of the last.
	width, count int
	offsets      []uint32
}

// index finds the values, and checks that the page holds them all.
func (s *spilledDictionary) index() error {
	if s.width == 0 {
		s.offsets = make([]uint32, s.count+1)
		buffer := make([]byte, 16<<10)
		var ahead []byte
		for i := range s.count {
			at := s.offset(i)
			if len(ahead) < LengthSize {
				ahead = buffer[:max(min(int64(len(buffer)), s.left()-at), LengthSize)]
				if err := s.peek(ahead, at); err != nil {
					return err
				}
			}
			size := LengthSize + int64(binary.LittleEndian.Uint32(ahead))
			s.offsets[i+1], ahead = uint32(min(at+size, s.left()+1)), ahead[min(size, int64(len(ahead))):]
		}
	}
	if s.offset(s.count) > s.left() {
		return errShortPage
	}
	return nil
}

func (s *spilledDictionary) offset(entry int) int64 {
	if s.width > 0 {
		return int64(entry) * int64(s.width)
	}
	return int64(s.offsets[entry])
}

// Entries yields the chunk's dictionary, if it has one: whole, or in parts if it has spilled. A part lasts until the
// next. Entries takes the place of a call of Dictionary.
func (c *ChunkReader) Entries() iter.Seq2[*Dictionary, error] {
	return func(yield func(*Dictionary, error) bool) {
		if dict, err := c.Dictionary(); dict != nil || err != nil {
			yield(dict, err)
			return
		}
		var part Page
		defer part.Release()
		s := c.page.spilledDict
		for from, to := 0, 1; s != nil && from < s.count; from, to = to, to+1 {
			for to < s.count && s.offset(to+1)-s.offset(from) <= partBytes {
				to++
			}
			size := s.offset(to) - s.offset(from)
			part.Release()
			if err := c.Meter.Hold(&part, dictionaryCost(size, int64(to-from))); err != nil {
				yield(nil, err)
				return
			}
			data := make([]byte, size, size+codec.Slack)
			if err := s.peek(data, s.offset(from)); err != nil {
				yield(nil, err)
				return
			}
			if !yield(c.Leaf.NewDictionary(data, to-from), nil) {
				return
			}
		}
	}
}

// lookUp is someValues for a page of indices into a spilled dictionary.
func (d *pageDecoder) lookUp(p *Page, h *hybrid, most int) (n int, err error) {
	const atOnce = 4 << 10
	most = min(most, atOnce)
	dict, ahead, index := d.spilledDict, *h, Take[int32](most)[:most]
	defer Give(index)
	if _, err := ahead.read(index); err != nil || !below(index, uint32(dict.count)) {
		return 0, cmp.Or(err, errEntry)
	}
	var size int64
	for ; n < most; n++ {
		more := dict.offset(int(index[n])+1) - dict.offset(int(index[n]))
		if n > 0 && size+more > partBytes {
			break
		}
		size += more
	}
	out, err := d.allot(p, int(size))
	// Entries that follow one another, as those of distinct values do, are read together.
	for from, to := 0, 1; from < n && err == nil; from, to = to, to+1 {
		for to < n && index[to] == index[to-1]+1 {
			to++
		}
		start, end := dict.offset(int(index[from])), dict.offset(int(index[to-1])+1)
		err, out = dict.peek(out[:end-start], start), out[end-start:]
	}
	if err == nil {
		_, err = h.read(index[:n])
	}
	return n, err
}
