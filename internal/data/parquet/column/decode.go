package column

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
)

// partLevels is how many levels of a stored page are decoded at a time. The limit is needed because run-length encoding
// lets a page of a few bytes hold any number of levels. A page with at least four bytes for each level is decoded
// whole, since its levels cannot take much more memory than it does.
const partLevels = 64 << 10

var errEntry = errors.New("a page refers to a value that its dictionary lacks")

// pageDecoder decodes the body of one data page, a part at a time. Most pages are one part, which takes the body over
// if its values are PLAIN.
type pageDecoder struct {
	leaf *Leaf
	dict *Dictionary
	// body has the decompressed page as its Buffer, and the grant for it.
	body     Page
	meter    *Meter
	encoding format.Encoding
	// left counts the levels that are yet to be decoded. whole is set if they are one part.
	left  int
	whole bool

	rep, def hybrid
	// src is the encoded values. values decodes the next n of them into p, and is set when the first is needed.
	src    []byte
	values func(p *Page, n int) error

	// If the page has spilled, body has only its levels and spilled has its values. If the dictionary has spilled,
	// spilledDict takes the place of dict. Values that come from either spill file are decoded by some, not by values.
	spilled     spilled
	spilledDict *spilledDictionary
	some        someValues
}

// start finds the levels and the values in the body.
func (d *pageDecoder) start(h *format.PageHeader) (err error) {
	l, body := d.leaf, d.body.Buffer
	var rep, def []byte
	if rep, body, err = cutLevels(body, h, l.MaxRep, h.RepSize, h.RepEncoding); err != nil {
		return err
	}
	if def, d.src, err = cutLevels(body, h, l.MaxDef, h.DefSize, h.DefEncoding); err != nil {
		return err
	}
	d.rep, d.def, d.encoding, d.values = levelsOf(rep, l.MaxRep), levelsOf(def, l.MaxDef), h.Encoding, nil
	d.left, d.some = int(h.Values), nil
	d.whole = d.left <= max(partLevels, len(d.body.Buffer)/4)
	return nil
}

func cutLevels(body []byte, h *format.PageHeader, limit uint8, size int32, e format.Encoding) (levels, rest []byte, err error) {
	switch {
	case h.Type == format.DataPageV2 || limit == 0:
		return body[:size], body[size:], nil
	case e == format.BitPacked:
		// The format packs these levels from the other end of a byte than some old writers do.
		return nil, nil, unsupported("the deprecated BIT_PACKED encoding")
	case e != format.RLE:
		return nil, nil, fmt.Errorf("a page's levels have the unknown encoding %d", e)
	}
	return cutPrefixed(body)
}

func cutPrefixed(b []byte) (part, rest []byte, err error) {
	size, ok := new(Leaf).Span(b, 1)
	if !ok {
		return nil, nil, errShortPage
	}
	return b[LengthSize:size], b[size:], nil
}

func unsupported(what string) error {
	return errs.Unsupported("Nilas does not support %s: rewrite the file with another engine", what)
}

// part decodes the next levels. In a list or map, they may begin and end in the middle of a row.
func (d *pageDecoder) part() (_ *Page, err error) {
	n := d.left
	if !d.whole {
		n = min(n, partLevels)
	}
	p := &Page{Rows: n}
	if d.spilled.file != nil || d.spilledDict != nil && d.encoding.Indexed() {
		n, err = d.spilledPart(p, min(n, partLevels))
	} else if err = d.decodeLevels(p, n); err == nil {
		err = d.decodeValues(p, d.leaf.Values(p))
	}
	if err != nil {
		p.Release()
		return nil, err
	}
	if d.left -= n; d.left == 0 {
		d.body.Release()
		d.spilled.close()
	}
	return p, nil
}

func (d *pageDecoder) indexDecoder() (*hybrid, error) {
	if d.dict == nil && d.spilledDict == nil || len(d.src) == 0 || d.src[0] > 32 {
		return nil, errors.New("a page's dictionary is missing, or its indices are damaged")
	}
	return &hybrid{src: d.src[1:], width: int(d.src[0])}, nil
}

func (d *pageDecoder) decodeLevels(p *Page, n int) (err error) {
	l := d.leaf
	if l.MaxRep == 0 && (l.MaxDef == 0 || d.def.skipRun(n, l.MaxDef)) {
		return nil
	}
	if err := d.meter.Hold(p, pooled(n*int(1+min(l.MaxRep, 1)))); err != nil {
		return err
	}
	if p.Def, err = d.def.readLevels(n, l.MaxDef); err != nil {
		return err
	}
	if l.MaxRep > 0 {
		p.Rep, err = d.rep.readLevels(n, l.MaxRep)
		p.Rows = bytes.Count(p.Rep, []byte{0})
	} else if l.CountValues(p.Def) == n {
		p.Def = p.Def[:0]
	}
	return err
}

func (d *pageDecoder) decodeValues(p *Page, n int) (err error) {
	if n == 0 {
		return nil
	}
	if d.values == nil {
		if d.values, err = d.chooseDecoder(); err != nil {
			return err
		}
	}
	return d.values(p, n)
}

// chooseDecoder returns what decodes the page's encoding, if the column's type can have that.
func (d *pageDecoder) chooseDecoder() (func(p *Page, n int) error, error) {
	l, src := d.leaf, d.src
	switch t, e := l.Element.Type, d.encoding; {
	case t == format.Boolean && e == format.Plain:
		return d.booleans(&hybrid{src: src, width: 1, groups: len(src)}), nil
	case t == format.Boolean && e == format.RLE:
		src, _, err := cutPrefixed(src)
		return d.booleans(&hybrid{src: src, width: 1}), err
	case e == format.Plain:
		return d.plain, nil
	case e.Indexed():
		h, err := d.indexDecoder()
		return d.indices(h), err
	case e == format.DeltaBinaryPacked && (t == format.Int32 || t == format.Int64):
		numbers, err := newDeltas(src)
		return d.integers(numbers), err
	case e == format.DeltaLengthByteArray && t == format.ByteArray, e == format.DeltaByteArray && t >= format.ByteArray:
		values, err := newDeltaBytes(src, e == format.DeltaByteArray)
		return func(p *Page, n int) error {
			return values.read(l, n, func(size int) ([]byte, error) { return d.allot(p, size) })
		}, err
	case e == format.ByteStreamSplit && t != format.Boolean && l.Width > 0 && len(src)%l.Width == 0:
		return d.splitStreams(len(src) / l.Width), nil
	case e == format.ALP:
		return nil, unsupported("the ALP encoding")
	default:
		return nil, fmt.Errorf("a page cannot be decoded by its encoding %d", e)
	}
}

// allot gives p room for size bytes of PLAIN values, and returns that.
func (d *pageDecoder) allot(p *Page, size int) ([]byte, error) {
	if err := d.meter.Hold(p, pooled(size)); err != nil {
		return nil, err
	}
	p.SetData(Take[byte](size)[:size])
	return p.Data, nil
}

func (d *pageDecoder) plain(p *Page, n int) error {
	size, ok := d.leaf.Span(d.src, n)
	if !ok {
		return errShortPage
	}
	values := d.src[:size]
	if d.src = d.src[size:]; d.whole {
		p.Data, p.Buffer, p.meter, p.held = values, d.body.Buffer, d.meter, p.held+d.body.held
		d.body = Page{}
		return nil
	}
	out, err := d.allot(p, size)
	copy(out, values)
	return err
}

func (d *pageDecoder) booleans(h *hybrid) func(p *Page, n int) error {
	return func(p *Page, n int) error {
		if err := d.meter.Hold(p, pooled(n)); err != nil {
			return err
		}
		values, err := h.readLevels(n, 1)
		p.SetData(values)
		return err
	}
}

func (d *pageDecoder) indices(h *hybrid) func(p *Page, n int) error {
	if d.dict != nil && d.dict.sieve != nil {
		return d.sifted(h)
	}
	return func(p *Page, n int) error {
		if err := d.meter.Hold(p, pooled(4*n)); err != nil {
			return err
		}
		p.Dict, p.Index = d.dict, Take[int32](n)[:n]
		most, err := h.read(p.Index)
		if size := uint32(d.dict.Count); err == nil && most >= size && !below(p.Index, size) {
			return errEntry
		}
		return err
	}
}

// below reports whether all numbers, taken as unsigned, are below a limit of at most 1<<31.
func below(numbers []int32, limit uint32) bool {
	// A number that is too large sets the highest bit of its half of a word, by itself or in the sum.
	const both = 1<<32 + 1
	excess, seen := (1<<31-uint64(limit))*both, uint64(0)
	for _, pair := range unsafecast.Slice[uint64](numbers) {
		seen |= pair | (pair + excess)
	}
	return seen&(1<<31*both) == 0 && uint32(numbers[len(numbers)-1]) < limit
}

func (d *pageDecoder) integers(numbers *deltas) func(p *Page, n int) error {
	return func(p *Page, n int) error {
		out, err := d.allot(p, n*d.leaf.Width)
		switch {
		case err != nil:
			return err
		case d.leaf.Width == 4:
			return readDeltas(numbers, unsafecast.Slice[int32](out))
		default:
			return readDeltas(numbers, unsafecast.Slice[int64](out))
		}
	}
}

// splitStreams decodes BYTE_STREAM_SPLIT: the first bytes of all count values, then their second bytes, and so on.
func (d *pageDecoder) splitStreams(count int) func(p *Page, n int) error {
	width, done := d.leaf.Width, 0
	return func(p *Page, n int) error {
		if n > count-done {
			return errShortPage
		}
		out, err := d.allot(p, n*width)
		for stream := 0; stream < width && err == nil; stream++ {
			for i, b := range d.src[stream*count+done:][:n] {
				out[i*width+stream] = b
			}
		}
		done += n
		return err
	}
}
