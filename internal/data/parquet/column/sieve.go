package column

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack/unsafecast"
)

const (
	// widestLookup is the most bits of packed indices that one lookup in a sieve's table takes.
	widestLookup = 16
	// noEntry is set in a sieve's table where an index lies beyond the dictionary. It stays out of the lowest byte.
	noEntry = 1 << 8
)

// sieve applies a filter to a page of dictionary indices. The filter's verdict on each entry is known, so the sieve
// only looks the indices up, in the form in which they are stored: a run takes one lookup, and narrow indices are
// looked up several at a time without being unpacked.
type sieve struct {
	// verdicts has a bit for each of count entries.
	verdicts []uint64
	count    uint32
	// table gives the verdicts on indices of a width that are packed side by side, with the first in the lowest bit.
	table *[1 << widestLookup]uint16
	width int
}

// Sift gives the reader a filter's verdict, one bit, on each entry of the dictionary that Dictionary has returned. From
// then on, a page that has a Dict has no Index. Its Data holds the verdict on each value instead, one bit each, in
// 64-bit words. The rows of such a page cannot be moved.
func (c *ChunkReader) Sift(verdicts []uint64) {
	c.page.dict.sieve = &sieve{verdicts: verdicts, count: uint32(c.page.dict.Count)}
}

// Recycle gives the dictionary's memory to the pool. No page that the reader has returned may be in use.
func (c *ChunkReader) Recycle() {
	d := c.page.dict
	if d == nil {
		return
	}
	if d.sieve != nil && d.sieve.table != nil {
		Give(unsafecast.Slice[byte](d.sieve.table[:]))
	}
	Give(d.Data)
	c.page.dict = nil
}

func (d *pageDecoder) sifted(h *hybrid) func(p *Page, n int) error {
	return func(p *Page, n int) error {
		out, err := d.allot(p, 8*(n/64+2))
		if err != nil {
			return err
		}
		clear(out)
		p.Dict = d.dict
		return d.dict.sieve.sift(out, h, n)
	}
}

func (s *sieve) verdict(index uint32) uint16 {
	if index >= s.count {
		return noEntry
	}
	return uint16(s.verdicts[index/64] >> (index % 64) & 1)
}

// sift sets, in out, the bits of the next n indices. out is cleared, and has a word to spare.
func (s *sieve) sift(out []byte, h *hybrid, n int) error {
	var (
		seen     uint16
		unpacked [256]int32
		done     int
	)
	for at := 0; at < n; at += done {
		if err := h.begin(); err != nil {
			return err
		}
		switch groups := min(h.groups, (n-at)/8); {
		case h.repeats > 0:
			verdict := s.verdict(uint32(h.value))
			if done = min(h.repeats, n-at); verdict == 1 {
				setBits(unsafecast.Slice[uint64](out), at, at+done)
			}
			h.repeats, seen = h.repeats-done, seen|verdict
		case groups > 0 && h.from == h.to && h.width <= widestLookup && groups*h.width <= len(h.src):
			seen |= s.packed(out[at/8:][:groups+1], uint(at%8), h.src, h.width)
			h.src, h.groups, done = h.src[groups*h.width:], h.groups-groups, 8*groups
		default:
			var err error
			if done, err = h.step(unpacked[:min(len(unpacked), n-at)]); err != nil {
				return err
			}
			for i, index := range unpacked[:done] {
				verdict := s.verdict(uint32(index))
				out[(at+i)/8] |= byte(verdict) << ((at + i) % 8)
				seen |= verdict
			}
		}
	}
	if seen >= noEntry {
		return errEntry
	}
	return nil
}

// perLookup is how many indices one lookup takes. Their table stays within 8 KiB.
func perLookup(width int) int {
	switch {
	case width <= 3:
		return 4
	case width <= 6:
		return 2
	default:
		return 1
	}
}

func (s *sieve) fillTable(width int) {
	if s.width = width; s.table == nil {
		s.table = (*[1 << widestLookup]uint16)(unsafecast.Slice[uint16](Take[byte](2 << widestLookup)[:2<<widestLookup]))
	}
	for i := range 1 << width {
		s.table[i] = s.verdict(uint32(i))
	}
	// The table for twice as many indices is made in place, so its first row, which the others read, comes last.
	for n := 1; n < perLookup(width); n *= 2 {
		size := 1 << (n * width)
		for high := size - 1; high >= 0; high-- {
			later := s.table[high] << n
			for low, first := range s.table[:size] {
				s.table[high*size+low] = first | later
			}
		}
	}
}

// packed looks up len(out)-1 groups of eight indices in src, and writes their verdicts to out from the given bit on. It
// returns the OR of all that it found in the table, in which the caller checks for noEntry.
func (s *sieve) packed(out []byte, bit uint, src []byte, width int) (seen uint16) {
	if s.width != width {
		s.fillTable(width)
	}
	t, n, last := s.table, perLookup(width), len(out)-1
	w := uint(n*width) & 63
	mask, carry := uint16(1<<w-1), uint16(out[0])
	src = src[:last*width+unpackPadding]
	for i := range out[:last] {
		var found uint16
		switch a := binary.LittleEndian.Uint64(src[i*width:]); n {
		case 4:
			found = t[uint16(a)&mask] | t[uint16(a>>w)&mask]<<4
		case 2:
			found = t[uint16(a)&mask] | t[uint16(a>>w)&mask]<<2 | t[uint16(a>>w>>w)&mask]<<4 | t[uint16(a>>w>>w>>w)&mask]<<6
		default:
			// The fifth index begins in the middle of a byte if the width is odd.
			b := binary.LittleEndian.Uint64(src[i*width+width/2:]) >> (width & 1 * 4)
			found = t[uint16(a)&mask] | t[uint16(a>>w)&mask]<<1 | t[uint16(a>>w>>w)&mask]<<2 | t[uint16(a>>w>>w>>w)&mask]<<3 |
				t[uint16(b)&mask]<<4 | t[uint16(b>>w)&mask]<<5 | t[uint16(b>>w>>w)&mask]<<6 | t[uint16(b>>w>>w>>w)&mask]<<7
		}
		carry |= found << (bit & 7)
		out[i], carry, seen = byte(carry), carry>>8, seen|found
	}
	out[last] = byte(carry)
	return seen
}
