package avro

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Avro reads old messages by a reader's schema, with its defaults and aliases. Here the reader is a table, which takes
// both from the top-level fields of the schemas that it meets.

// In these properties relax keeps a field's aliases, and its default as text if that is no object, array or null.
const aliasesProperty, defaultProperty = "nilas.aliases", "nilas.default"

// defaultOf returns the default of a field as its column spells it, or nil if it has none that is of its type.
func defaultOf(m member) any {
	n := m.value()
	text, given := m.field.Props[defaultProperty].(string)
	data, valid := n.encode(text)
	// For a time or a UUID that the database computes, as with now(), Debezium states the type's zero.
	computed := n.connect != nil && (text == "0" || strings.HasPrefix(text, "1970-01-01T00:00:00") || text == uuid.Nil.String())
	if !given || !valid || computed || schema.KindOf(n.iceberg()) == schema.Other {
		return nil
	}
	spelt, err := new(transcoder).append(nil, n, data, spareBytes)
	var s jsonscan.Scanner
	switch s.Reset(spelt, 0); {
	case err != nil:
		return nil
	case s.Peek() == '"':
		return string(s.String())
	}
	return string(spelt)
}

// encode puts a default into the binary encoding, from which the transcoder spells it as it does any value.
func (n *node) encode(text string) (data []byte, valid bool) {
	counted := func(data []byte) []byte { return append(binary.AppendVarint(nil, int64(len(data))), data...) }
	whole, notWhole := strconv.ParseInt(text, 10, 64)
	number, notNumber := strconv.ParseFloat(text, 64)
	switch n.Type {
	case "boolean":
		return []byte{byte(slices.Index([]string{"false", "true"}, text))}, true
	case "int", "long":
		return binary.AppendVarint(nil, whole), notWhole == nil
	case "float":
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(number))), notNumber == nil
	case "double":
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(number)), notNumber == nil
	case "enum":
		return binary.AppendVarint(nil, int64(slices.Index(n.Symbols, text))), true
	case "string":
		return counted([]byte(text)), true
	case "bytes":
		return counted(latin1(text)), true
	}
	return latin1(text), n.Type == "fixed"
}

// WithAliases extends a renaming so that all the names that a field has had, in the schemas met so far, lead to one
// column. That column is the one which the table has or the user has named, and otherwise the field's latest name.
// Names that some schema has side by side are different fields, whatever an alias says.
func (r *Registry) WithAliases(given columns.Renaming, table []iceberg.NestedField) columns.Renaming {
	var records []*node
	for _, w := range r.schemas.Range {
		if w := w.(*writer); w.root != nil && !w.wrapped && w.root.value().kind == recordKind {
			records = append(records, w.root.value())
		}
	}
	own, renaming := columns.NewNames(table), given
	placed := func(name string) bool {
		to, _ := given.Key([]byte(name))
		_, err := own.Find(name)
		return string(to) != name || err == nil
	}
	for _, names := range histories(records) {
		if slices.ContainsFunc(records, func(n *node) bool {
			return len(slices.DeleteFunc(slices.Clone(n.members), func(m member) bool { return !slices.Contains(names, m.name) })) > 1
		}) {
			continue
		}
		to, _ := given.Key([]byte(names[max(0, slices.IndexFunc(names, placed))]))
		for _, name := range names {
			if !placed(name) && name != string(to) {
				renaming = renaming.With(name, string(to))
			}
		}
	}
	return renaming
}

// histories returns the names of each field that has an alias, with the latest first.
func histories(records []*node) map[string][]string {
	newer := map[string]string{}
	for _, n := range records {
		for _, m := range n.members {
			aliases, _ := m.field.Props[aliasesProperty].([]any)
			for _, alias := range aliases {
				if alias, ok := alias.(string); ok && alias != m.name {
					newer[alias] = max(newer[alias], m.name) // The order of the records must not matter.
				}
			}
		}
	}
	found := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(newer)) {
		// A field that was renamed back has a cycle of names and no latest one. It takes the name that sorts last.
		path := []string{name}
		for next := newer[name]; next != "" && !slices.Contains(path, next); next = newer[next] {
			path = append(path, next)
		}
		latest := path[len(path)-1]
		if again := slices.Index(path, newer[latest]); again >= 0 {
			latest = slices.Max(path[again:])
		}
		if found[latest] == nil {
			found[latest] = []string{latest}
		}
		if name != latest {
			found[latest] = append(found[latest], name)
		}
	}
	return found
}
