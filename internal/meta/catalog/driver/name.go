package driver

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/errs"
)

// Default is the name of the embedded catalog, and the namespace of a table whose name has none.
const Default = "default"

// Name is a table's name. The levels of its namespace are joined by dots.
type Name struct{ Namespace, Table string }

func (id Name) String() string { return id.Namespace + "." + id.Table }

// ParseName checks a table's name, and puts a name without a namespace in the default one.
func ParseName(name string) (Name, error) {
	forbidden := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	for part := range strings.SplitSeq(name, ".") {
		if strings.TrimSpace(part) == "" || strings.ContainsFunc(part, forbidden) || !utf8.ValidString(part) {
			return Name{}, errs.Invalid("%q is not a table name: write namespace.name, without slashes or empty parts", name)
		}
	}
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return Name{Default, name}, nil
	}
	return Name{name[:dot], name[dot+1:]}, nil
}

// Missing returns the error for a table that a catalog does not have.
func (id Name) Missing(where string) error {
	return errs.Mark(errs.ErrNotFound, "table %s does not exist in %s", id, where)
}

// Taken returns the error for a new table whose name is in use.
func Taken(name string) error { return errs.Mark(errs.ErrExists, "table %s already exists", name) }

// Renaming is the error for a table whose rename has begun and not ended, in a catalog where that takes several steps.
// It matches errs.ErrConflict.
type Renaming struct{ From, To Name }

func (r *Renaming) Error() string {
	return fmt.Sprintf("table %s is being renamed to %s; if that has stopped, run 'nilas rename %[1]s %[2]s' to finish it", r.From, r.To)
}

func (r *Renaming) Unwrap() error { return errs.ErrConflict }

// DirectoryName returns the directory for a table or a namespace. It escapes the characters that would be cut off or
// decoded by engines that parse locations as URLs.
func DirectoryName(name string) string {
	return strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F").Replace(name)
}
