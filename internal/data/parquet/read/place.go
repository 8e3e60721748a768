package read

import (
	"context"
	"fmt"
)

// Place tells where a top-level field is stored, for a caller that moves its chunks without decoding them.
type Place struct {
	// FirstElement and Elements give its part of the footer's schema, FirstColumn and Columns its part of each row group.
	FirstElement, Elements int
	FirstColumn, Columns   int
	// IDs has the field id of each element that is read as a wanted field, by its position in the footer's schema.
	IDs map[int]int
}

// Places finds the top-level fields of o as Read would, and returns them by id. It leaves out those that the file
// lacks. It also leaves out a field whose chunks other readers would not read as Read does, whatever ids it were given:
// one with a part that has no id and matches no wanted field, or with a list that is not marked as one.
func (f *File) Places(o Options) (map[int]Place, error) {
	found := map[*node]int{}
	if _, err := f.project(&o, found); err != nil {
		return nil, err
	}
	places := map[int]Place{}
	for _, n := range f.root.children {
		id, wanted := found[n]
		if ids := map[int]int{}; wanted && n.identify(found, ids) {
			e := n.element
			places[id] = Place{int(e.place.from), int(e.place.len()), int(e.leaves.from), int(e.leaves.len()), ids}
		}
	}
	return places, nil
}

// identify adds the ids of n and of all below it, and reports whether each has one.
func (n *node) identify(found map[*node]int, ids map[int]int) bool {
	id, wanted := found[n]
	if n.element == nil || !wanted && n.id == noID {
		return false
	}
	if wanted {
		ids[int(n.element.place.from)] = id
	}
	// The columns of a variant have no ids, and are found by their names.
	if _, asStruct := found[n.child("metadata")]; n.markedVariant() && !asStruct {
		return true
	}
	for _, child := range n.children {
		if !child.identify(found, ids) {
			return false
		}
	}
	return true
}

// Groups returns, for each row group that has rows, its position in the footer and its number of rows.
func (f *File) Groups() (positions []int, rows []int64) {
	for _, g := range f.groups {
		positions, rows = append(positions, g.index), append(rows, g.rows.len())
	}
	return positions, rows
}

// Chunk returns the bytes of the file that hold a column of the row group at a position in the footer.
func (f *File) Chunk(group, position int) (offset, length int64) {
	c := &f.footer.Groups[group].Chunks[position]
	return c.Start(), c.End() - c.Start()
}

// DataSize is the number of bytes ahead of the footer.
func (f *File) DataSize() int64 { return f.encoded.from }

// CheckRange fails unless a range that the footer names lies ahead of it.
func (f *File) CheckRange(offset, length int64) error {
	if offset < 0 || length < 0 || length > f.encoded.from-offset {
		return f.explain(fmt.Errorf("the footer points to %d bytes at %d, but the data ends at %d", length, offset, f.encoded.from))
	}
	return nil
}

// ReadRange returns a range that CheckRange accepts. The bytes must not be changed.
func (f *File) ReadRange(ctx context.Context, offset, length int64) ([]byte, error) {
	if err := f.CheckRange(offset, length); err != nil {
		return nil, err
	}
	if length > f.budget.Limit() {
		return nil, f.budget.TooSmall("an index of "+f.in.Path, length)
	}
	data, err := f.load(ctx, span{offset, offset + length})
	return data, f.explain(err)
}

// Footer returns the footer as it is stored. The bytes must not be changed.
func (f *File) Footer(ctx context.Context) ([]byte, error) {
	data, err := f.load(ctx, f.encoded)
	return data, f.explain(err)
}
