package read

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
)

// stream yields the pages of one leaf in one row group, with only the selected rows and in the wanted type.
type stream struct {
	*leaf
	file  *File
	group *rowGroup
	meter *column.Meter
	// chunk reads from source. Both are nil if the leaf reads no column.
	chunk  *column.ChunkReader
	source *ranges
	// rows are the ranges of the row group that the remaining pages hold. passed counts the rows of the ranges before
	// them.
	rows   []span
	passed int64
	// row is the first that has not been read, and end the first that need not be.
	row, end int64
	// choose, if set, returns a selection that covers some rows, or nil if all of them are wanted.
	choose func(rows span) *selection
	// If keepsMany is set, a page keeps all its rows unless few are selected. The caller then applies the selection
	// itself.
	keepsMany bool
	// sifts is set once pages of indices come as verdicts, which keep all their rows: see column.ChunkReader.Sift.
	sifts bool
	// last is the rows of the row group that the latest page had before any was dropped.
	last span
	// converted is the chunk's dictionary in the wanted type.
	converted *column.Dictionary
	held      int64
	// rebuilder is set for the value of a shredded variant.
	rebuilder *rebuilder
}

// open returns a stream of the part of a chunk that lies in windows and has the given rows.
func (f *File) open(ctx context.Context, g *rowGroup, l *leaf, windows []*window, rows []span, m *column.Meter) *stream {
	s := &stream{leaf: l, file: f, group: g, meter: m, rows: rows, end: g.rows.len() + 1}
	if l.node != nil {
		stored := &g.chunks[l.node.position]
		s.source = &ranges{ctx: ctx, in: &f.in, windows: windows}
		s.chunk = &column.ChunkReader{
			Leaf: l.node.stored, Codec: stored.Codec, From: s.source.buffered(), Meter: m,
			Bytes: s.source.size(), Levels: stored.Values, WholeRows: f.Ours(),
		}
		for _, r := range rows {
			s.chunk.Rows += r.len()
		}
	}
	if l.shredding != nil {
		s.rebuilder = &rebuilder{ctx: ctx, stream: s, room: max(shredMemory, m.Limit/4)}
	}
	return s
}

// only limits the stream to the rows of a selection, which may be nil. Pages that have none are not decompressed.
func (s *stream) only(selected *selection) {
	if selected == nil {
		return
	}
	s.choose, s.end = func(span) *selection { return selected }, selected.end()
	if s.chunk != nil {
		s.chunk.Before = func(first, count int64) (bool, error) {
			if count == 0 {
				return true, nil
			}
			rows, err := s.locate(first, count)
			return err == nil && selected.count(rows) > 0, err
		}
	}
}

// locate returns the rows of the row group that count rows of the chunk reader are, from its row first on. The two
// numberings differ if only some pages were fetched. first must not fall from one call to the next.
func (s *stream) locate(first, count int64) (span, error) {
	for len(s.rows) > 1 && first >= s.passed+s.rows[0].len() {
		s.passed, s.rows = s.passed+s.rows[0].len(), s.rows[1:]
	}
	from := s.rows[0].from + first - s.passed
	if from+count > s.rows[0].to {
		return span{}, errors.New("its pages do not have the rows that the footer or its page index says")
	}
	return span{from, from + count}, nil
}

// next returns the next page, which has rows, or nil at the end. The caller releases it.
func (s *stream) next() (*column.Page, error) {
	for s.row < s.end {
		p, rows, err := s.decode()
		if p == nil {
			return nil, s.wrap(err)
		}
		s.row, s.last = rows.to, rows
		if err = s.project(p, rows); err == nil && p.Rows > 0 {
			return p, nil
		}
		p.Release()
		if bad, ok := errors.AsType[valueError](err); ok {
			first := s.group.rows.from + rows.from
			return nil, external{errs.Invalid("%s, rows %d to %d: %w", s.file.in.Path, first+1, first+rows.len(), s.wrap(bad.error))}
		} else if err != nil {
			return nil, s.wrap(err)
		}
	}
	return nil, nil
}

// decode returns the next page with the file's levels and types.
func (s *stream) decode() (p *column.Page, rows span, err error) {
	if s.rebuilder != nil {
		return s.rebuilder.next()
	}
	return s.decodeStored()
}

// decodeStored returns the next page as the file has it. Where no column is read, the page has only rows.
func (s *stream) decodeStored() (p *column.Page, rows span, err error) {
	if s.chunk == nil {
		const pageRows = 8 << 10
		if rows = (span{s.row, min(s.row+pageRows, s.group.rows.len())}); rows.len() > 0 {
			p = &column.Page{Rows: int(rows.len())}
		}
		return p, rows, nil
	}
	p, first, err := s.chunk.Next()
	if p == nil {
		return nil, rows, err
	}
	if rows, err = s.locate(first, int64(p.Rows)); err != nil {
		p.Release()
		return nil, rows, err
	}
	return p, rows, nil
}

// project turns a page of the file into a wanted one, in place. Rows are dropped first, unless a later step needs to
// know their positions.
func (s *stream) project(p *column.Page, rows span) (err error) {
	late := s.counter != nil || s.constant != nil
	if !late {
		if s.keep(s.chunk.Leaf, p, rows); p.Rows == 0 {
			return nil
		}
	}
	switch {
	case s.constant != nil:
		var filled *column.Page
		if filled, err = s.repeatConstant(p); err == nil {
			p.Release()
			*p = *filled
		}
	case s.convert != nil:
		err = s.convertValues(p)
	}
	if err == nil && s.levels != nil && s.constant == nil {
		if err = s.mapLevels(p.Def); s.out.MaxDef == 0 {
			p.Def = p.Def[:0]
		}
	}
	if err != nil || !late && s.convert == nil {
		return err
	}
	if c := s.counter; c != nil {
		s.out.FillNulls(p, c.First+c.Step*(s.group.rows.from+rows.from), c.Step)
	}
	if late {
		s.keep(s.out, p, rows)
	}
	return s.meter.Cover(p)
}

// keep drops the rows that are not selected from a page of l.
func (s *stream) keep(l *column.Leaf, p *column.Page, rows span) {
	if s.choose == nil || s.sifts && p.Dict != nil {
		return
	}
	if selected := s.choose(rows); selected != nil {
		const few = 8 // a row in so many
		if count := int(selected.count(rows)); count < p.Rows && (!s.keepsMany || few*count < p.Rows) {
			picks := selected.appendPicks(column.Take[int32](count), rows)
			l.Keep(p, picks)
			column.Give(picks)
		}
	}
}

func (s *stream) convertValues(p *column.Page) error {
	if p.Dict == nil {
		data, err := s.convert(p.Data, s.chunk.Leaf.Values(p))
		if err != nil {
			return valueError{err}
		}
		column.Give(p.Buffer)
		p.SetData(data)
		return nil
	}
	if s.converted == nil {
		data, err := s.convert(p.Dict.Data, p.Dict.Count)
		if err != nil {
			return valueError{err}
		}
		if err := s.meter.Take(int64(cap(data))); err != nil {
			return err
		}
		s.converted, s.held = s.out.NewDictionary(data, p.Dict.Count), int64(cap(data))
	}
	p.Dict = s.converted
	return nil
}

// dictionary returns the chunk's dictionary in the wanted type, or nil. It must be called before the first page is read.
func (s *stream) dictionary() (*column.Dictionary, error) {
	dict, err := s.chunk.Dictionary()
	if err != nil || dict == nil || s.convert == nil {
		return dict, err
	}
	p := column.Page{Dict: dict}
	if err := s.convertValues(&p); err != nil {
		if _, bad := errors.AsType[valueError](err); bad {
			return nil, nil // Reading the rows will say which of them is at fault.
		}
		return nil, err
	}
	return p.Dict, nil
}

// recycle is close for a caller that has kept nothing of the stream's pages.
func (s *stream) recycle() {
	if s.close(); s.chunk != nil {
		s.chunk.Recycle()
	}
}

func (s *stream) close() {
	if s.rebuilder != nil {
		s.rebuilder.close()
	}
	if s.chunk != nil {
		s.chunk.Close()
	}
	if s.source != nil {
		s.source.close()
	}
	s.meter.Give(s.held)
	s.held = 0
}
