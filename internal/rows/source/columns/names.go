package columns

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/text/unicode/norm"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Fold returns the form of a name in which letter case and surrounding spaces make no difference.
func Fold(name string) string {
	return strings.ToLower(norm.NFC.String(strings.TrimSpace(name)))
}

// Names finds fields by name: as written if there is one, else without surrounding spaces, else by Fold.
type Names struct {
	fields []iceberg.NestedField
	exact  map[string]int
	folded map[string][]int
}

// NewNames indexes fields.
func NewNames(fields []iceberg.NestedField) *Names {
	n := &Names{fields: fields, exact: map[string]int{}, folded: map[string][]int{}}
	for i, f := range fields {
		n.exact[f.Name] = i
		n.folded[Fold(f.Name)] = append(n.folded[Fold(f.Name)], i)
	}
	return n
}

// Find returns the index of the field that name means. The error is ErrUnknown if there is none.
func (n *Names) Find(name string) (int, error) {
	for _, spelling := range [...]string{name, strings.TrimSpace(name)} {
		if i, ok := n.exact[spelling]; ok {
			return i, nil
		}
	}
	switch found := n.folded[Fold(name)]; len(found) {
	case 0:
		return -1, ErrUnknown
	case 1:
		return found[0], nil
	default:
		return -1, fmt.Errorf("it could mean %q or %q; spell it as one of them", n.fields[found[0]].Name, n.fields[found[1]].Name)
	}
}

// members matches the names of an input's struct to the fields of a column.
type members struct {
	*Names
	// open lets unknown names pass, as the index -1.
	open bool
	// keys renames the keys of JSON objects. A key that it leaves out gets the index -1.
	keys Renaming
	// successors has, for each field, for the start of an object and for a key that is left out, the key that came next
	// last time.
	successors []successor
	// bound has, for each field of the Arrow struct boundType, the index of the column's field.
	bound     []int
	boundType arrow.DataType
}

type successor struct {
	key   jsonscan.KnownKey
	field int
	// misses counts how often the key was not the expected one. Learning a key allocates, so it becomes rare where
	// records keep no order.
	misses int
}

func (s *successor) learn(text []byte, field int) {
	if s.misses++; s.misses < 16 || s.misses%1024 == 0 {
		s.key = jsonscan.Know(text)
	} else if s.field != field {
		s.key = jsonscan.KnownKey{}
	}
	s.field = field
}

func newMembers(fields []iceberg.NestedField) *members {
	return &members{Names: NewNames(fields), successors: make([]successor, len(fields)+2)}
}

// findKey is find for a key of a JSON object.
func (m *members) findKey(key []byte) (name []byte, field int, err error) {
	name, keep := m.keys.Key(key)
	if !keep {
		return nil, -1, nil
	}
	field, err = m.find(name)
	return name, field, err
}

func (m *members) find(name []byte) (int, error) {
	if i, ok := m.exact[string(name)]; ok {
		return i, nil
	}
	i, err := m.Find(string(name))
	if m.open && err == ErrUnknown { //nolint:errorlint // Find returns it bare
		return -1, nil
	}
	return i, err
}
