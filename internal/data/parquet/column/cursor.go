package column

import "bytes"

// Cursor reads the rows of a leaf forwards, from one page after another. The writer's innermost loops move it by its
// fields.
type Cursor struct {
	Leaf *Leaf
	// Pull returns the next page. The cursor is done with the one before it.
	Pull func() (*Page, error)

	// Page is a view of the current page, of which Left rows are unread.
	Page Page
	Left int
	// Level is the position of the next row in the page's levels, if it has any. At is that of the next value: an
	// offset in Data, or a position in Index.
	Level, At int
}

// Cursor returns a cursor at the start of a page, which it does not leave.
func (l *Leaf) Cursor(p *Page) Cursor { return Cursor{Leaf: l, Page: *p, Left: p.Rows} }

// Load moves the cursor to the start of a page.
func (c *Cursor) Load(p *Page) { c.Page, c.Left, c.Level, c.At = *p, p.Rows, 0, 0 }

// Fill makes sure that there is a row to read.
func (c *Cursor) Fill() error {
	if c.Left > 0 {
		return nil
	}
	return c.turn()
}

func (c *Cursor) turn() error {
	for c.Left == 0 {
		p, err := c.Pull()
		if err == nil {
			err = p.Open()
		}
		if err != nil {
			return err
		}
		c.Load(p)
	}
	return nil
}

// Take reads n of the rows that are left in the page. The result is a view, which shares the page's memory.
func (c *Cursor) Take(n int) Page {
	p, l := &c.Page, c.Leaf
	view, values, rest := Page{Rows: n, Dict: p.Dict}, n, n == c.Left
	if len(p.Def) > 0 {
		end := c.Level + n
		if l.MaxRep > 0 {
			if end = len(p.Rep); !rest {
				end = c.Level
				for range n {
					end += 1 + bytes.IndexByte(p.Rep[end+1:], 0)
				}
			}
			view.Rep = p.Rep[c.Level:end]
		}
		view.Def, c.Level = p.Def[c.Level:end], end
		values = l.CountValues(view.Def)
	}
	from := c.At
	if c.Left -= n; rest && p.Dict == nil {
		c.At = len(p.Data)
	} else {
		c.Skip(values)
	}
	if p.Dict != nil {
		view.Index = p.Index[from:c.At]
	} else {
		view.Data = p.Data[from:c.At]
	}
	return view
}

// TakeWithin is Take for up to n rows. It takes fewer, but at least one, if size says that they exceed limit.
func (c *Cursor) TakeWithin(n, limit int, size func(*Page) int) Page {
	level, at, left := c.Level, c.At, c.Left
	for n = min(n, left); ; c.Level, c.At, c.Left = level, at, left {
		view := c.Take(n)
		found := size(&view)
		if found <= limit || n == 1 {
			return view
		}
		n = max(min(int(0.9*float64(n)*float64(limit)/float64(found)), n-1), 1)
	}
}

// Value reads a row of a leaf outside lists and maps, after Fill. It returns the bare value, nil for a null, valid
// until the next page is pulled.
func (c *Cursor) Value() []byte {
	c.Left--
	if def := c.Page.Def; len(def) > 0 {
		if c.Level++; def[c.Level-1] != c.Leaf.MaxDef {
			return nil
		}
	}
	return c.Leaf.Bare(c.Plain())
}

// SkipRepeats may be called after Value has returned a value. It passes over up to limit further rows that have the
// same dictionary index, and returns how many. In a PLAIN page or one with nulls it passes over none.
func (c *Cursor) SkipRepeats(limit int) (n int) {
	if c.Page.Dict == nil || len(c.Page.Def) > 0 {
		return 0
	}
	last, rest := c.Page.Index[c.At-1], c.Page.Index[c.At:][:min(limit, c.Left)]
	for n < len(rest) && rest[n] == last {
		n++
	}
	c.Left, c.At = c.Left-n, c.At+n
	return n
}

// Plain reads the next value that is not null, and leaves the levels where they are.
func (c *Cursor) Plain() []byte {
	if d := c.Page.Dict; d != nil {
		c.At++
		return d.At(c.Page.Index[c.At-1])
	}
	data := c.Page.Data[c.At:]
	size := c.Leaf.Size(data)
	c.At += size
	return data[:size]
}

// Skip passes over the next n values that are not null, and leaves the levels where they are.
func (c *Cursor) Skip(n int) {
	if c.Page.Dict == nil {
		n, _ = c.Leaf.Span(c.Page.Data[c.At:], n)
	}
	c.At += n
}
