package parquet

import (
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// Absent stands for a leaf whose top-level column a file does not have.
const Absent = -1

const knownEncodings = 1<<footer.Plain | 1<<footer.PlainDictionary | 1<<footer.RLE | 1<<footer.BitPacked | 1<<footer.RLEDictionary

// Match finds, by field id, the column of a file that holds each leaf. It reports false unless a
// ChunkReader can move the pages of every one as they are, in which case the file needs a full decoder.
func (l *Layout) Match(f *footer.File) (columns []int, ok bool) {
	paths := leafPaths(f.Schema)
	byID, topLevel := map[int]int{}, map[int32]bool{}
	for i, path := range paths {
		leaf := path[len(path)-1]
		if _, twice := byID[int(leaf.ID)]; twice || !leaf.HasID || !path[0].HasID {
			return nil, false
		}
		byID[int(leaf.ID)], topLevel[path[0].ID] = i, true
	}
	columns = make([]int, len(l.Leaves))
	for i, leaf := range l.Leaves {
		column, found := byID[leaf.ID]
		switch top := leaf.path[0]; {
		case !found && !topLevel[top.ID] && top.Repetition == footer.Optional:
			column = Absent
		case !found || !slices.EqualFunc(leaf.path, paths[column], sameShape) || !leaf.readable(f, column):
			return nil, false
		}
		columns[i] = column
	}
	return columns, !f.Encrypted
}

func leafPaths(elements []footer.Element) (paths [][]footer.Element) {
	var path []footer.Element
	var left []int32
	for _, el := range elements[1:] {
		path, left = append(path, el), append(left, el.Children)
		if el.Children == 0 {
			paths = append(paths, slices.Clone(path))
		}
		for len(left) > 0 && left[len(left)-1] == 0 {
			path, left = path[:len(path)-1], left[:len(left)-1]
			if len(left) > 0 {
				left[len(left)-1]--
			}
		}
	}
	return paths
}

// sameShape reports whether a file's element gives the same levels and value bytes as ours.
func sameShape(ours node, theirs footer.Element) bool {
	if ours.Repetition != theirs.Repetition || ours.HasID && ours.ID != theirs.ID {
		return false
	}
	a, b := ours.Logical, theirs.Logical
	return ours.Children > 0 || ours.Type == theirs.Type &&
		(ours.Type != footer.FixedLenByteArray || ours.Length == theirs.Length) &&
		a.Unit == b.Unit && a.Scale == b.Scale && !b.Unsigned &&
		(a.Kind == footer.Date) == (b.Kind == footer.Date) && (a.Kind == footer.Decimal) == (b.Kind == footer.Decimal)
}

func (l *Leaf) readable(f *footer.File, column int) bool {
	for _, g := range f.Groups {
		c := &g.Chunks[column]
		// Only an offset index promises that no row of a repeated column spans two pages.
		wholeRows := l.maxRep == 0 || c.OffsetIndex.Length > 0
		if c.External || !wholeRows || !codec.Known(c.Codec) || c.Encodings&^knownEncodings != 0 {
			return false
		}
		// Writers list BIT_PACKED for the levels that a column lacks. Without RLE it is meant.
		if l.maxDef > 0 && c.Encodings&(1<<footer.RLE) == 0 {
			return false
		}
	}
	return true
}
