package catalog

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/errs"
)

// defaultName names the embedded catalog, and the namespace of a table whose name has none.
const defaultName = "default"

// identifier is a table's name. The levels of its namespace are joined by dots.
type identifier struct{ namespace, table string }

func (id identifier) String() string { return id.namespace + "." + id.table }

// FullName checks a table's name and puts a bare one in the default namespace.
func FullName(name string) (string, error) {
	id, err := parseName(name)
	if err != nil {
		return "", err
	}
	return id.String(), nil
}

func parseName(name string) (identifier, error) {
	forbidden := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	for part := range strings.SplitSeq(name, ".") {
		if strings.TrimSpace(part) == "" || strings.ContainsFunc(part, forbidden) || !utf8.ValidString(part) {
			return identifier{}, errs.Invalid("%q is not a table name: write namespace.name, without slashes or empty parts", name)
		}
	}
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return identifier{defaultName, name}, nil
	}
	return identifier{name[:dot], name[dot+1:]}, nil
}

func (id identifier) missing(where string) error {
	return errs.Mark(errs.ErrNotFound, "table %s does not exist in %s", id, where)
}

// Taken returns the error for a new table whose name is in use.
func Taken(name string) error { return errs.Mark(ErrExists, "table %s already exists", name) }

// directoryName escapes what engines that parse locations as URLs would cut off or decode.
var directoryName = strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F").Replace
