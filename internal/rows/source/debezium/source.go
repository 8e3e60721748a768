package debezium

import (
	"bytes"
	"iter"
	"path"
	"slices"
	"strings"
)

// Source is the table that an event comes from. A database has only some of the parts.
type Source struct {
	// Name is the table's entry in a list of source tables. See sourceName.
	Name      string `json:"name"`
	Connector string `json:"connector,omitempty"`
	Database  string `json:"database,omitempty"`
	Keyspace  string `json:"keyspace,omitempty"`
	Schema    string `json:"schema,omitempty"`
	Table     string `json:"table,omitempty"`
}

// A source table's name is also a pattern, so its own wildcards are escaped.
var (
	escapePart   = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	unescapePart = strings.NewReplacer(`\\`, `\`, `\*`, `*`, `\?`, `?`, `\[`, `[`)
)

// sourceName joins the connector's name, database, schema and table by dots. A part that is among a table's key columns
// is a star, as its values cannot clash.
func sourceName(source object, key []string) []byte {
	var parts [][]byte
	for _, field := range [...]string{"name", "db", "keyspace", "schema", "table"} {
		part, named := unquote(source.find(field))
		if slices.Contains(key, prefix+"source_"+field) {
			part = []byte("*")
		} else if bytes.ContainsAny(part, `\*?[`) {
			part = []byte(escapePart.Replace(string(part)))
		}
		if named {
			parts = append(parts, part)
		}
	}
	return bytes.Join(parts, []byte("."))
}

// Listed reports whether a list of source tables, which is names or patterns between commas, has a name. The name may
// have commas of its own, and a star for each part that the table's key tells apart.
func Listed(list, name string) bool {
	matches := func(pattern, name string) bool {
		// A slash is nothing special in a name.
		match, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		return match
	}
	return strings.Contains(","+list+",", ","+name+",") || slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
		entry = strings.TrimSpace(entry)
		return entry == name || matches(entry, name) || matches(name, entry)
	})
}

// Readings yields every source table that the names in a list could stand for. There are several for each entry, as any
// part of a name may have dots or commas of its own.
func Readings(list string) iter.Seq[Source] {
	const mostDots = 32
	return func(yield func(Source) bool) {
		for _, entry := range append(strings.Split(list, ","), list) {
			parts := strings.SplitN(unescapePart.Replace(entry), ".", mostDots)
			join := func(from, to int) string { return strings.Join(parts[from:to], ".") }
			for table := range parts {
				for schema := range table + 1 {
					for db := range schema + 1 {
						s := Source{Connector: join(0, db), Database: join(db, schema), Schema: join(schema, table), Table: join(table, len(parts))}
						if !yield(s) {
							return
						}
					}
				}
			}
		}
	}
}
