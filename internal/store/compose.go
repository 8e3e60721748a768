package store

import (
	"context"
	"io"
)

// Part is a piece of a file that is being composed: Length bytes at Offset of Data or, if that is nil, of the source.
type Part struct {
	Offset, Length int64
	Data           io.ReaderAt
}

const (
	// A range of the source below leastCopy is not worth a call of its own.
	leastCopy = 64 << 10
	// composeGap is the most unwanted bytes that are read to save a request.
	composeGap = 256 << 10
	// A range of largePart or more is one that a server may copy, so no read runs on into it.
	largePart = 5 << 20
)

// Compose writes and commits a file made of parts. Ranges of the source, which must still have the version given,
// are copied without being read wherever the store can. Those that have to be read share a request with their neighbours.
func Compose(ctx context.Context, s Store, path, source, version string, parts []Part) error {
	w, err := s.Create(ctx, path)
	if err != nil {
		return err
	}
	defer w.Abort()
	c := &composer{store: s, w: w, source: source, version: version, buffer: make([]byte, 256<<10)}
	defer c.release()
	for parts = joined(parts); len(parts) > 0; parts = parts[1:] {
		if p := parts[0]; p.Data != nil {
			err = c.write(io.NewSectionReader(p.Data, p.Offset, p.Length), p.Length)
		} else {
			err = c.copy(ctx, p, parts[1:])
		}
		if err != nil {
			return err
		}
	}
	return w.Commit()
}

// joined makes one part of ranges of the source that follow each other.
func joined(parts []Part) (out []Part) {
	for _, p := range parts {
		if last := len(out) - 1; last >= 0 && p.Data == nil && out[last].Data == nil && out[last].Offset+out[last].Length == p.Offset {
			out[last].Length += p.Length
		} else if p.Length > 0 {
			out = append(out, p)
		}
	}
	return out
}

type composer struct {
	store           Store
	w               Writer
	source, version string
	buffer          []byte
	// stream, unless nil, yields the source from at to end.
	stream  *Object
	at, end int64
}

// copy appends a range of the source. It has the writer copy what the writer can, and reads the rest.
func (c *composer) copy(ctx context.Context, p Part, later []Part) (err error) {
	for p.Length > 0 {
		lead := p.Length
		if p.Length >= leastCopy && !c.covers(p.Offset, p.Length) {
			if lead, err = c.w.Copy(c.source, Range{p.Offset, p.Length, c.version}); lead == 0 || err != nil {
				return err
			}
		}
		if !c.covers(p.Offset, lead) {
			if err := c.open(ctx, p.Offset, reach(p.Offset+lead, later, lead == p.Length)); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(io.Discard, c.stream, p.Offset-c.at); err != nil {
			return ShortRead(c.source, err)
		}
		if err := c.write(c.stream, lead); err != nil {
			return err
		}
		p.Offset, p.Length, c.at = p.Offset+lead, p.Length-lead, p.Offset+lead
	}
	return nil
}

func (c *composer) covers(offset, length int64) bool {
	return c.stream != nil && c.at <= offset && offset+length <= c.end
}

// reach returns where a read of the source should end that has to get as far as end. If the read finishes its part, it
// runs on over the ranges of the later parts for as long as those are small and lie close, which saves their requests.
func reach(end int64, later []Part, endsPart bool) int64 {
	for _, p := range later {
		if p.Data != nil {
			continue
		}
		if !endsPart || p.Offset < end || p.Offset-end > composeGap || p.Length >= largePart {
			break
		}
		end = p.Offset + p.Length
	}
	return end
}

func (c *composer) open(ctx context.Context, from, to int64) (err error) {
	c.release()
	c.stream, err = c.store.Get(ForData(ctx), c.source, Range{from, to - from, c.version})
	c.at, c.end = from, to
	return err
}

func (c *composer) write(r io.Reader, n int64) error {
	// Wrapping the writer hides any ReadFrom, which would bring a buffer of its own.
	written, err := io.CopyBuffer(struct{ io.Writer }{c.w}, io.LimitReader(r, n), c.buffer)
	if err == nil && written < n {
		err = io.ErrUnexpectedEOF
	}
	return ShortRead(c.source, err)
}

func (c *composer) release() {
	if c.stream != nil {
		c.stream.Close()
		c.stream = nil
	}
}
