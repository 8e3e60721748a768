package column

import "github.com/nilas-io/nilas/internal/budget"

// Loader joins consecutive rows of a leaf into one page, so that they can be sorted. It never takes much more memory
// than the pages that the rows came in: where values of varying size come from several dictionaries, or from one and
// from PLAIN, the dictionaries are joined instead of being resolved. The zero value is ready, and each Load reuses its
// memory.
type Loader struct {
	page Page
	// joined is the loader's own dictionary, if it needs one. last is the dictionary that was most recently copied into
	// it, starting at entry lastAt.
	joined, last *Dictionary
	lastAt       int32
}

// Footprint is the memory that the loader holds.
func (s *Loader) Footprint() int64 {
	if s.joined != nil {
		return s.page.Footprint() + s.joined.Footprint()
	}
	return s.page.Footprint()
}

// Release recycles the loader's memory.
func (s *Loader) Release() {
	s.page.Release()
	*s = Loader{}
}

// Load returns the next rows of c, which are valid until the next Load and should take size bytes in PLAIN. It fails
// with an error that matches errs.ErrBudget if they take more than memory, which must be below 4 GiB.
func (s *Loader) Load(c *Cursor, rows, size int, memory int64) (*Blocks, error) {
	l, p := c.Leaf, &s.page
	p.Clear()
	s.joined, s.last = nil, nil
	for p.Rows < rows {
		if err := c.Fill(); err != nil {
			return nil, err
		}
		view := c.Take(min(c.Left, rows-p.Rows))
		empty := len(p.Data)+len(p.Index) == 0
		switch {
		case empty && view.Dict != nil:
			p.Index = Grow(p.Index, rows)
		case empty:
			p.SetData(Grow(p.Buffer, int(min(int64(size+size/8), memory/2))))
		}
		if empty || l.Width > 0 || view.Dict == p.Dict || len(view.Data)+len(view.Index) == 0 {
			l.Append(p, &view)
		} else {
			s.join(l, view)
		}
		// The index over the rows takes up to two numbers for each.
		if need := s.Footprint() + int64(8*p.Rows); need > memory {
			return nil, budget.Outgrown("sorting a column", memory)
		}
	}
	return l.Blocks(p), nil
}

// join appends rows as indices into the loader's own dictionary.
func (s *Loader) join(l *Leaf, view Page) {
	p := &s.page
	if s.joined == nil {
		s.joined = l.NewDictionary(nil, 0)
		s.reindex(l, p, p.Index[:0])
		Give(p.Buffer)
		p.SetData(nil)
	}
	s.reindex(l, &view, nil)
	view.Data = nil
	l.Append(p, &view)
	Give(view.Index)
}

// reindex adds the values of p to the loader's dictionary, and makes p refer to them by indices that it puts in room.
func (s *Loader) reindex(l *Leaf, p *Page, room []int32) {
	if p.Dict != nil && p.Dict != s.last {
		s.last, s.lastAt = p.Dict, int32(s.joined.Count)
		for i := range int32(p.Dict.Count) {
			s.joined.Push(p.Dict.At(i))
		}
	}
	room = Grow(room, l.Values(p))
	for _, i := range p.Index {
		room = append(room, s.lastAt+i)
	}
	for data := p.Data; len(data) > 0; data = data[l.Size(data):] {
		room = append(room, int32(s.joined.Count))
		s.joined.Push(data[:l.Size(data)])
	}
	p.Dict, p.Index = s.joined, room
}
