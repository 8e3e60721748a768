package csv

import "github.com/nilas-io/nilas/internal/rows/source/columns"

// Many implements format.Bulk.
func (c *cursor) Many(limit int) (done int) {
	// fields is the number of fields in a group, which is small enough to stay in the processor's nearest cache.
	const fields = 3000
	if !c.plain || c.Escape != 0 || c.Padded || len(c.names) < 2 || len(c.unnamed)+len(c.confirmed)+len(c.strays) > 0 {
		return 0
	}
	for done < limit {
		most := min(limit-done, fields/len(c.names)+1)
		n := c.group(most)
		if done += n; n < most {
			break
		}
	}
	return done
}

// group converts up to limit records, and returns how many. It finds all their fields first, and then converts a column
// at a time, which keeps the loops short and predictable. After a fault it leaves all of the records to Next.
func (c *cursor) group(limit int) int {
	s, width := &c.scanner, len(c.names)
	all := c.builder.Spans(width * limit)
	first, n := s.pos, 0
	for ; n < limit; n++ {
		start, spans := s.pos, all[n:]
		if end := s.ordinary(spans, width, limit); end < 0 || c.repeats(s.buf[start:end]) || mayBeBlank(s.buf, spans, width, limit) {
			s.seek(start)
			break
		}
	}
	for _, b := range c.bound {
		if !b.Column.AppendSpans(s.buf, all[b.index*limit:][:n]) {
			c.builder.Undo(c.builder.Rows())
			s.seek(first)
			return 0
		}
	}
	c.builder.EndRows(n)
	return n
}

// mayBeBlank reports whether every field of a record is empty or starts with a blank. The fields are step spans apart.
func mayBeBlank(buf []byte, spans []columns.Span, width, step int) bool {
	for i := range width {
		if span := spans[i*step]; span.End > span.Start && buf[span.Start] > ' ' {
			return false
		}
	}
	return true
}

// seek moves to the record at an offset.
func (s *Scanner) seek(pos int) { s.pos, s.stops.mask, s.stops.base = pos, 0, pos-64 }

// ordinary consumes a record of width fields on one whole line, whose only quotes enclose fields. It puts the fields in
// spans, step apart, and returns the offset of the line's end. For any other record it returns -1, and the caller seeks.
func (s *Scanner) ordinary(spans []columns.Span, width, step int) (end int) {
	buf, pos, stops, delimiter := s.buf, s.pos, &s.stops, s.dialect.Delimiter
	for at, last := 0, (width-1)*step; ; at += step {
		if stops.mask == 0 {
			stops.refill()
		}
		if end = stops.take(); end >= len(buf) {
			return -1
		}
		span, stop := columns.Span{Start: int32(pos), End: int32(end)}, buf[end]
		switch {
		case stop != delimiter && stop != '\n' && stop != '\r':
			closer := stops.next()
			for closer < len(buf) && buf[closer] == delimiter {
				closer = stops.next()
			}
			if end != pos || closer+1 >= len(buf) || buf[closer] != stop || stops.next() != closer+1 || buf[closer+1] == stop {
				return -1
			}
			span, end, stop = columns.Span{Start: int32(pos + 1), End: int32(closer)}, closer+1, buf[closer+1]
		case end == pos:
			span = columns.Span{}
		}
		if spans[at], pos = span, end+1; (stop == delimiter) == (at == last) {
			return -1
		}
		if at == last {
			break
		}
	}
	if s.pos = pos; pos < len(buf) && buf[pos] == '\n' && buf[end] == '\r' {
		s.pos = stops.next() + 1
	}
	return end
}
