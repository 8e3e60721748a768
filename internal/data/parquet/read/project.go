package read

import (
	"context"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Projection reads a file a column at a time, as pages of the leaves of a layout. Whatever the file's types, levels and
// encodings are, the pages are as those of a file that Nilas wrote with that layout.
type Projection struct {
	// Deleted, if set, has the positions of the rows to leave out.
	Deleted *roaring64.Bitmap

	file   *File
	leaves []*leaf
	// part is nil if all rows are wanted, and every page decoded.
	part *part
	// indexes are the bytes ahead of the footer that KeepIndexes has kept. It sets dependable if they can be relied on.
	indexes    []byte
	dependable bool
}

// Project matches the file with a layout. Of the options it heeds ByName, Mapping, Retyped, Constants and Counters.
func (f *File) Project(layout *column.Layout, o Options) (*Projection, error) {
	o.Schema = layout.Schema
	p, err := f.projectLeaves(&o, layout)
	if err != nil {
		return nil, err
	}
	return &Projection{file: f, leaves: p.leaves}, nil
}

// projectLeaves returns a projection of o.Schema whose leaves are those of its layout, with their levels.
func (f *File) projectLeaves(o *Options, layout *column.Layout) (*projection, error) {
	p, err := f.project(o, nil)
	if err != nil {
		return nil, err
	}
	leaves := make([]*leaf, len(layout.Leaves))
	for i, target := range layout.Leaves {
		if leaves[i], err = p.leafFor(target); err != nil {
			return nil, err
		}
	}
	p.fields, p.leaves = nil, leaves
	return p, nil
}

// leafFor follows a leaf's path through the file, and notes which wanted level each of the file's stands for.
func (p *projection) leafFor(target *column.Leaf) (*leaf, error) {
	var (
		f, parent = p.fields[target.Field], p.file.root
		levels    []uint8
		required  map[uint8]string
		def, rep  uint8 // as wanted
	)
	for depth, step := range target.Path {
		if step.Repetition == format.Repeated {
			levels, def, rep = append(levels, def), def+1, rep+1
			continue
		}
		if depth > 0 {
			f, parent = f.children[step.Child], f.node
		}
		switch {
		case f.node == nil:
			l := &leaf{id: target.ID, path: target.Name, out: target, levels: levels, required: required, within: parent}
			return l, p.setConstant(l, f, depth, def, rep)
		case f.node.optional && step.Repetition == format.Required:
			if required == nil {
				required = map[uint8]string{}
			}
			required[uint8(len(levels))], levels = step.Column, append(levels, forbidden)
		case f.node.optional:
			levels = append(levels, def)
		}
		if step.Repetition == format.Optional {
			def++
		}
	}
	l := p.leaves[f.leaf]
	if l.out, l.required = target, required; required != nil || int(def) != len(levels) {
		l.levels = append(levels, def)
	}
	return l, nil
}

// setConstant gives a leaf the value of the field at a depth of its path, which the file lacks. def and rep are the
// wanted levels of the struct around that field.
func (p *projection) setConstant(l *leaf, f *field, depth int, def, rep uint8) error {
	t, err := schema.ArrowType(f.want)
	if err != nil {
		return err
	}
	alone := *l.out
	alone.Path, alone.MaxDef, alone.MaxRep = alone.Path[depth:], alone.MaxDef-def, alone.MaxRep-rep
	shredded, err := alone.Shred(f.fill.repeat(t, 1))
	if err != nil {
		return errs.Invalid("%s lacks the column %q, whose default is invalid: %w", p.file.in.Path, l.path, err)
	}
	l.constant = &column.Page{Rows: 1}
	for i, level := range alone.Defined(shredded.Def, 1) {
		if l.constant.Def = append(l.constant.Def, def+level); alone.MaxRep > 0 && i > 0 {
			l.constant.Rep = append(l.constant.Rep, rep+shredded.Rep[i])
		} else if l.out.MaxRep > 0 {
			l.constant.Rep = append(l.constant.Rep, 0)
		}
	}
	if values := alone.Values(shredded); values > 0 {
		l.constant.Dict = alone.NewDictionary(shredded.Data, values)
		for i := range int32(values) {
			l.constant.Index = append(l.constant.Index, i)
		}
	}
	// A struct that is never null and in no list has one slot in every row, and needs no column to tell so.
	if l.within.def > 0 {
		l.node = l.within.anyLeaf()
	}
	return nil
}

// Through returns the projection with its bytes coming from another input of the same file.
func (p *Projection) Through(in Input) *Projection {
	file, through := *p.file, *p
	file.in, file.tail, through.file = in, nil, &file
	return &through
}

// Pages is the projection's column.Source. It opens each chunk as it gets to it.
func (p *Projection) Pages(ctx context.Context, leaves []int, m *column.Meter) iter.Seq2[*column.Page, error] {
	return func(yield func(*column.Page, error) bool) {
		for _, position := range leaves {
			for i := range p.file.groups {
				if !p.yieldChunk(ctx, &p.file.groups[i], p.leaves[position], m, yield) {
					return
				}
			}
		}
	}
}

func (p *Projection) yieldChunk(ctx context.Context, g *rowGroup, l *leaf, m *column.Meter, yield func(*column.Page, error) bool) (more bool) {
	wanted := g.all()
	if p.part != nil {
		if wanted = g.within(p.part.rows); wanted.len() <= 0 {
			return true
		}
	}
	whole := wholeChunk(g, l)
	s := p.file.open(ctx, g, l, windowsOf(whole.bytes), whole.rows, m)
	defer s.close()
	if s.rebuilder != nil {
		s.rebuilder.room = shredMemory // as Size has told the caller
	}
	if wanted.to < g.rows.len() {
		s.end = wanted.to
	}
	if wanted.from > 0 && s.chunk != nil {
		s.chunk.Before = func(first, rows int64) (bool, error) { return rows == 0 || first+rows > wanted.from, nil }
	}
	if p.part != nil && len(p.part.together) > 0 {
		p.keepStored(s)
	}
	// Many files are open at once, so each has a selection for only one page at a time.
	if p.Deleted != nil || wanted != g.all() {
		s.choose = func(rows span) *selection {
			some := rows.clamp(wanted)
			if some == rows && !intersects(p.Deleted, rows.moved(g.rows.from)) {
				return nil
			}
			live := selectRuns(rows, []span{some})
			live.remove(p.Deleted, g.rows.from)
			return live
		}
	}
	for {
		page, err := s.next()
		if err != nil {
			yield(nil, p.file.explain(err))
		}
		if page == nil || !yield(page, nil) {
			return page == nil && err == nil
		}
	}
}

// Forward reports whether the file can be streamed: whether its chunks lie in the order of the row groups and, within
// each, in the order of the leaves. from and to are the range of the file that holds the leaves. The row groups before
// the last one end at the offset last. Pages reads a leaf through all row groups before the next leaf, so a stream has
// to keep the bytes up to there.
func (p *Projection) Forward() (from, last, to int64, ok bool) {
	if slices.ContainsFunc(p.leaves, func(l *leaf) bool { return l.shredding != nil }) {
		return 0, 0, 0, false
	}
	for i := range p.file.groups {
		last = to
		for _, l := range p.leaves {
			for _, s := range wholeChunk(&p.file.groups[i], l).bytes {
				if to == 0 {
					from = s.from
				}
				if s.from < to {
					return 0, 0, 0, false
				}
				to = s.to
			}
		}
	}
	return from, last, to, true
}

// End returns the offset at which the first n leaves end, in a file that can be read forwards.
func (p *Projection) End(n int) (offset int64) {
	for _, l := range p.leaves[:n] {
		if l.node != nil {
			offset = p.file.groups[len(p.file.groups)-1].bytes(l.node.position).to
		}
	}
	return offset
}

// Verbatim returns the file's footer and its column for each leaf, if all are stored as the layout would store them.
// Otherwise there are no columns.
func (p *Projection) Verbatim() (footer *format.File, columns []int) {
	if slices.ContainsFunc(p.leaves, func(l *leaf) bool { return !l.verbatim() }) {
		return nil, nil
	}
	for _, l := range p.leaves {
		columns = append(columns, l.node.position)
	}
	return p.file.footer, columns
}

// verbatim reports whether the leaf is stored as it is wanted.
func (l *leaf) verbatim() bool {
	return l.constant == nil && l.convert == nil && l.levels == nil && l.counter == nil && l.shredding == nil
}

// Size is what a footer tells of a leaf, over all row groups.
type Size struct {
	// Stored and Decoded are its bytes in the file, before and after they are decompressed.
	Stored, Decoded int64
	Levels          int64
	// Cost is the memory with which it is read a page ahead.
	Cost int64
}

// Add makes s the size of a leaf that is read from its files and then from those of other.
func (s *Size) Add(other Size) {
	*s = Size{s.Stored + other.Stored, s.Decoded + other.Decoded, s.Levels + other.Levels, max(s.Cost, other.Cost)}
}

// Size estimates the size of the leaf at a position.
func (p *Projection) Size(position int) (size Size) {
	l, extra := p.leaves[position], 0
	if l.convert != nil || l.constant != nil {
		extra = l.out.Width + column.LengthSize
	}
	for _, g := range p.file.groups {
		if l.node == nil {
			size.Levels += g.rows.len()
			continue
		}
		c := &g.chunks[l.node.position]
		size.Levels += c.Values
		cost := l.node.stored.ReadCost(c, extra)
		if l.shredding != nil {
			all, largest := l.shredding.cost(&g)
			cost += min(all, shredMemory+largest) + 3*rebuiltPage
		}
		if size.Cost = max(size.Cost, cost); l.constant != nil {
			continue
		}
		for _, n := range l.nodes() {
			c := &g.chunks[n.position]
			size.Stored, size.Decoded = size.Stored+c.CompressedSize, size.Decoded+c.UncompressedSize
			if l.shredding != nil {
				size.Decoded += c.Values * rebuiltOverhead
			}
		}
	}
	return size
}

// Footprint is about the memory that the projection and its file's footer hold.
func (p *Projection) Footprint() int64 {
	return Footprint(len(p.file.footer.Schema), len(p.file.groups)) + int64(len(p.indexes))
}

// Footprint estimates the memory of a projection of a file with the given numbers of schema elements and row groups.
func Footprint(elements, groups int) int64 {
	const perElement, perChunk = 800, 350
	return int64(elements) * int64(perElement+perChunk*groups)
}
