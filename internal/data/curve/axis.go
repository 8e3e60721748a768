package curve

import (
	"bytes"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// axis gives the values of one column their coordinates. Some values of the sample are chosen as marks, which divide
// all values into slots. A value's slot is 2i+1 if it equals mark i, and 2i if it lies between marks i-1 and i. The
// coordinate of a slot is the middle of the ranks of the sampled values in it.
type axis struct {
	leaf     *column.Leaf
	position int
	order    sortkey.Key
	marks    [][]byte
	// words has the first word of each mark after the prefix that all share, which settles most searches.
	prefix []byte
	words  []uint64
	// coordinates has the bits that each slot sets in a point, and null those of a null, which comes first.
	coordinates []uint64
	null        uint64
}

// newAxis sorts a sample, in which nulls are nil, and keeps at most marks of its values as marks. coordinate returns
// the coordinate for a range of ranks in the sample.
func newAxis(leaf *column.Leaf, position int, sample [][]byte, marks int, coordinate func(from, to int) uint64) *axis {
	a := &axis{leaf: leaf, position: position, order: sortkey.Key{Kind: leaf.Kind}}
	values := slices.DeleteFunc(sample, func(v []byte) bool { return v == nil })
	slices.SortFunc(values, a.order.Compare)
	nulls, apart := len(sample)-len(values), (len(values)+marks-1)/marks
	a.null = coordinate(0, nulls)
	// covered counts the values up to the last mark. A value that is frequent is always a mark.
	covered := 0
	for from, to := 0, 0; from < len(values); from = to {
		for to++; to < len(values) && a.order.Compare(values[to], values[from]) == 0; {
			to++
		}
		if to-covered >= apart {
			a.coordinates = append(a.coordinates, coordinate(nulls+covered, nulls+from), coordinate(nulls+from, nulls+to))
			a.marks, covered = append(a.marks, values[from]), to
		}
	}
	a.coordinates = append(a.coordinates, coordinate(nulls+covered, len(sample)))

	if leaf.Kind == sortkey.Bytes && len(a.marks) > 0 {
		for a.prefix = a.marks[0]; !bytes.HasPrefix(a.marks[len(a.marks)-1], a.prefix); {
			a.prefix = a.prefix[:len(a.prefix)-1]
		}
	}
	for _, mark := range a.marks {
		word, _ := a.order.Word(mark[len(a.prefix):], 0)
		a.words = append(a.words, word)
	}
	return a
}

// slot returns the slot of a bare value.
func (a *axis) slot(v []byte) int {
	if len(a.prefix) > 0 && !bytes.HasPrefix(v, a.prefix) {
		return 2 * len(a.marks) * column.One(bytes.Compare(v, a.prefix) > 0)
	}
	word, more := a.order.Word(v[len(a.prefix):], 0)
	i := below(a.words, word)
	found := i < len(a.words) && a.words[i] == word
	if found && more {
		var further int
		further, found = slices.BinarySearchFunc(a.marks[i:], v, a.order.Compare)
		i += further
	}
	return 2*i + column.One(found)
}

// below counts the elements of words, which are sorted, that are less than word. The search does not branch on their
// values, since such branches could not be predicted.
func below(words []uint64, word uint64) (n int) {
	for left := len(words); left > 0; left /= 2 {
		n += (left - left/2) & -column.One(words[n+left/2] < word)
	}
	return n
}
