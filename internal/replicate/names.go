package replicate

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// naming gives each source table the name of its table.
type naming struct{ namespace, template string }

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// parts has what each placeholder stands for. MySQL has databases where others have schemas.
var parts = map[string]func(debezium.Source) string{
	"{connector}": func(s debezium.Source) string { return s.Connector },
	"{db}":        func(s debezium.Source) string { return cmp.Or(s.Database, s.Keyspace) },
	"{schema}":    func(s debezium.Source) string { return cmp.Or(s.Schema, s.Keyspace, s.Database) },
	"{table}":     func(s debezium.Source) string { return s.Table },
}

func newNaming(namespace, template string) (naming, error) {
	n := naming{namespace, cmp.Or(template, "{table}")}
	if _, err := catalog.FullName(namespace + ".table"); err != nil {
		return n, errs.Invalid("%q is not a namespace: write its levels between dots, without slashes or empty parts", namespace)
	}
	rest := placeholder.ReplaceAllStringFunc(n.template, func(p string) string {
		if parts[p] == nil {
			return p
		}
		return "x"
	})
	if _, err := catalog.FullName(rest); err != nil || strings.ContainsAny(rest, "{}") || !strings.Contains(n.template, "{table}") {
		return n, errs.Invalid("{ReplicateOptions.TableName} %q must spell a table's name with %s in it, and may also have %s",
			n.template, "{table}", "{schema}, {db} and {connector}")
	}
	return n, nil
}

func (n naming) of(s debezium.Source) string {
	return n.namespace + "." + placeholder.ReplaceAllStringFunc(n.template, func(p string) string { return escape(parts[p](s)) })
}

// gives reports whether a table has the name that one of its source tables gets.
func (n naming) gives(table, sourceTables string) bool {
	for s := range debezium.Readings(sourceTables) {
		if n.of(s) == table {
			return true
		}
	}
	return false
}

// escape spells the characters that would make a name a namespace or a path, as Iceberg spells those of a column
// that Avro does not allow.
func escape(part string) string {
	var name strings.Builder
	blank := strings.TrimSpace(part) == ""
	for _, r := range part {
		if blank || r == '.' || r == '/' || r == '\\' || unicode.IsControl(r) {
			fmt.Fprintf(&name, "_x%02X", r)
		} else {
			name.WriteRune(r)
		}
	}
	return name.String()
}
