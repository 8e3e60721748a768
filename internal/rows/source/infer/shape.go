// Package infer gathers what kinds of value each column of a source holds, and chooses types that lose
// none of them.
package infer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// A nested object is a struct if it has at most maxKeys keys, and maxFields at all depths. With more,
// the keys are data, and the object is kept as JSON text.
const (
	maxKeys   = 1000
	maxFields = 10_000
)

// Shape is all that was seen at one place in the records: a column, a field, or the records themselves.
// The zero value has seen nothing. Shapes of parts of a source merge into that of the whole.
type Shape struct {
	Name  string
	Kinds literal.Kinds
	// Unnamed marks a column that its file's header leaves blank. It is dropped if it has no values.
	Unnamed bool
	// Semicolons marks records from a semicolon-separated file, in which the point of 1.234 may well mark thousands.
	Semicolons bool
	// Headed marks records whose names are those of a file's first row.
	Headed bool
	// Fields are those of an object, in order of appearance.
	Fields []*Shape
	// Versions are the schemas that change events have stated for their rows, in order of appearance.
	Versions []*iceberg.StructType

	// values counts the fields of delimited text, and words those that only a string can hold. word is the first such
	// field.
	values, words int64
	word          string
	// gaps counts the words that may mean null.
	gaps int64
	// declared lists the primitive types that Parquet and Arrow files gave.
	declared []iceberg.Type
	object   bool
	// stated means that a Parquet or Arrow file gave the object's fields, so it stays a struct however many they are.
	stated bool
	// crowded means that the object has too many keys to keep Fields.
	crowded bool
	// element is that of a list, or the value of a map if key is set.
	element, key *Shape
	// length is the length of the vectors that files have stated, or ragged if they disagree.
	length int

	index  map[string]*Shape
	groups map[string]*group
	group  *group
	record int
	// place is the index among its parent's Fields, and next that of the field expected next.
	place, next int
}

// group holds the fields whose names differ only in case and spaces. They are one column, unless some
// record has two of them.
type group struct {
	distinct bool
	record   int
	last     *Shape
}

// Open starts a record or a header, whose fields Field then returns.
func (s *Shape) Open() {
	s.object, s.next = true, 0
	s.record++
}

// Field returns the field of the open record with this name, adding it if it is new.
func (s *Shape) Field(name []byte) *Shape {
	// Records mostly repeat the order of their keys.
	var f *Shape
	if s.next < len(s.Fields) && s.Fields[s.next].Name == string(name) {
		f = s.Fields[s.next]
	} else if f = s.index[string(name)]; f == nil {
		if s.index == nil {
			s.index, s.groups = map[string]*Shape{}, map[string]*group{}
		}
		f = &Shape{Name: string(name), place: len(s.Fields)}
		folded := columns.Fold(f.Name)
		if s.groups[folded] == nil {
			s.groups[folded] = &group{}
		}
		f.group, s.index[f.Name], s.Fields = s.groups[folded], f, append(s.Fields, f)
	}
	g := f.group
	s.next = f.place + 1
	g.distinct = g.distinct || g.record == s.record && g.last != nil && g.last != f
	g.record, g.last = s.record, f
	return f
}

// Reader says how values and types are read.
type Reader struct {
	Style literal.Style
	Null  []string
	// Nanoseconds lets a stated timestamp type keep that precision.
	Nanoseconds bool
}

// Declare notes a type that a file states, in the precision that tables can hold.
func (r *Reader) Declare(s *Shape, t iceberg.Type) {
	if !r.Nanoseconds {
		t = schema.EditFields([]iceberg.NestedField{{Type: t}}, inMicroseconds)[0].Type
	}
	s.Declare(t)
}

// DeclareVersion is Declare for the schema of a change event's row, which is kept in Versions.
func (r *Reader) DeclareVersion(s *Shape, t *iceberg.StructType) {
	r.Declare(s, t)
	s.addVersion(t)
}

func (s *Shape) addVersion(t *iceberg.StructType) {
	if !slices.ContainsFunc(s.Versions, func(known *iceberg.StructType) bool { return known.Equals(t) }) {
		s.Versions = append(s.Versions, t)
	}
}

func inMicroseconds(f *iceberg.NestedField) {
	switch f.Type.(type) {
	case iceberg.TimestampNsType:
		f.Type = iceberg.PrimitiveTypes.Timestamp
	case iceberg.TimestampTzNsType:
		f.Type = iceberg.PrimitiveTypes.TimestampTz
	}
}

func (r *Reader) null(b []byte) bool { return len(r.Null) > 0 && slices.Contains(r.Null, string(b)) }

// settled reports whether b can tell nothing new.
func (s *Shape) settled(b []byte) bool { return s.Kinds&literal.Text != 0 && !mayShowHabit(b) }

// mayShowHabit reports whether b could show a decimal separator or an order of day and month, which is
// all that a column of text still has to tell.
func mayShowHabit(b []byte) bool {
	for _, c := range b {
		switch {
		case c == '.' || c == ',' || c == '/' || c == '-':
			return true
		case c > '9' && c < 0x80:
			return false
		}
	}
	return false
}

// Text notes a field of a file whose fields are separated by delimiter.
func (r *Reader) Text(s *Shape, b []byte, delimiter byte) {
	if r.null(b) || len(b) == 0 || (b[0] <= ' ' || b[0] >= 0x80) && len(literal.Trim(b)) == 0 {
		return
	}
	k := literal.Text
	if _, ok := literal.Int(b); ok || !s.settled(b) || s.gaps == s.words {
		k = literal.Classify(b, &r.Style)
	}
	if delimiter == ',' && k&literal.ByComma != 0 && !r.Style.MarkGiven {
		k |= literal.Text // "1,2" may as well be a list
	}
	if s.values++; k&literal.Text != 0 {
		if s.words++; s.words == 1 {
			s.word = string(b[:min(len(b), 200)])
		}
		if s.gaps == s.words-1 && literal.MayMeanNull(b) {
			s.gaps++
		}
	}
	s.Kinds |= k
}

// Gap returns a word such as NA if all of the column's words may mean null, and otherwise "". among says whether its
// other values are numbers, dates or booleans.
func (s *Shape) Gap() (word string, among bool) {
	if s.gaps != s.words {
		return "", false
	}
	k := s.Kinds &^ literal.Text
	return s.word, s.word != "" && (k.Numeric() || k.Temporal() || k == literal.Boolean)
}

// Stray returns a value that keeps a column of mostly numbers or dates from having their type, or "". A code such as
// 00501 does not count.
func (s *Shape) Stray() string {
	if s.words*4 > s.values || strings.Trim(s.word, "+0123456789") == "" {
		return ""
	}
	return s.word
}

// Record consumes and notes a valid JSON object.
func (r *Reader) Record(s *Shape, in *jsonscan.Scanner) { r.Renamed(s, in, nil) }

// Renamed is Record for an object whose keys are renamed.
func (r *Reader) Renamed(s *Shape, in *jsonscan.Scanner, keys columns.Renaming) {
	s.Open()
	for more := in.Enter(); more; more = in.More('}') {
		if key, keep := keys.Key(in.Key()); keep {
			r.value(s.Field(key), in)
		} else {
			in.Value()
		}
	}
}

func (r *Reader) value(s *Shape, in *jsonscan.Scanner) {
	switch in.Peek() {
	case '"':
		if b := in.String(); !s.settled(b) && !r.null(b) {
			s.Kinds |= literal.ClassifyString(b, &r.Style)
		}
	case '{':
		if s.crowded {
			in.Value()
			return
		}
		r.Record(s, in)
		s.limit()
	case '[':
		element := ensure(&s.element)
		for more := in.Enter(); more; more = in.More(']') {
			r.value(element, in)
		}
	case 'n':
		in.Value()
	default:
		s.Kinds |= literal.ClassifyBare(in.Value())
	}
}

func (s *Shape) limit() {
	if s.crowded || len(s.Fields) > maxKeys {
		s.crowd()
	}
}

func (s *Shape) crowd() {
	if !s.stated {
		s.crowded, s.Fields, s.index, s.groups = true, nil, nil, nil
	}
}

// PruneEvery is how many bytes of input may add fields to a shape between two calls of Prune.
const PruneEvery = 64 << 10

// Prune forgets the fields of the nested objects that have too many, and returns how many fields are left.
func (s *Shape) Prune() (fields int) {
	for _, inner := range append([]*Shape{s.element}, s.Fields...) {
		if inner == nil {
			continue
		}
		n := inner.Prune()
		if n > maxFields && inner.object && !inner.stated {
			inner.crowd()
			n = 0
		}
		fields += 1 + n
	}
	return fields
}

func ensure(s **Shape) *Shape {
	if *s == nil {
		*s = &Shape{}
	}
	return *s
}

// Declare notes a type that a file states.
func (s *Shape) Declare(t iceberg.Type) {
	switch t := t.(type) {
	case *iceberg.StructType:
		s.Open()
		s.stated = true
		for _, f := range t.FieldList {
			field := s.Field([]byte(f.Name))
			field.Declare(f.Type)
			if f.Type != (iceberg.UnknownType{}) {
				field.noteLength(cmp.Or(schema.VectorLength(f), ragged))
			}
		}
	case iceberg.UnknownType: // A column of nulls takes the type that other files give it.
	case *iceberg.ListType:
		ensure(&s.element).Declare(t.Element)
	case *iceberg.MapType:
		ensure(&s.key).Declare(t.KeyType)
		ensure(&s.element).Declare(t.ValueType)
	default:
		if !slices.ContainsFunc(s.declared, t.Equals) {
			s.declared = append(s.declared, t)
		}
	}
}

// WithTypesOf returns the shape of a directory's key, given that of the files' column of the same name. A type that
// the files state holds for the key too, except one of bytes, which a path spells as text.
func (s *Shape) WithTypesOf(column *Shape) *Shape {
	if len(column.declared) == 0 || slices.ContainsFunc(column.declared, func(t iceberg.Type) bool {
		return schema.KindOf(t) == schema.Binary || schema.KindOf(t) == schema.Fixed
	}) {
		return s
	}
	return &Shape{Name: s.Name, Kinds: s.Kinds, declared: slices.Clone(column.declared)}
}

const ragged = -1

func (s *Shape) noteLength(length int) {
	if s.length == 0 {
		s.length = length
	} else if length != 0 && length != s.length {
		s.length = ragged
	}
}

// Merge adds what other has seen.
func (s *Shape) Merge(other *Shape) {
	s.Kinds |= other.Kinds
	s.noteLength(other.length)
	s.gaps, s.Headed = s.gaps+other.gaps, s.Headed || other.Headed
	s.values, s.words, s.word = s.values+other.values, s.words+other.words, cmp.Or(s.word, other.word)
	s.Unnamed, s.Semicolons = s.Unnamed || other.Unnamed, s.Semicolons || other.Semicolons
	s.object, s.stated, s.crowded = s.object || other.object, s.stated || other.stated, s.crowded || other.crowded
	for _, t := range other.declared {
		s.Declare(t)
	}
	for _, t := range other.Versions {
		s.addVersion(t)
	}
	if other.key != nil {
		ensure(&s.key).mergeInner(other.key)
	}
	if other.element != nil {
		ensure(&s.element).mergeInner(other.element)
	}
	for _, from := range other.Fields {
		s.record++
		to := s.Field([]byte(from.Name))
		to.group.distinct = to.group.distinct || from.group.distinct
		to.mergeInner(from)
	}
}

func (s *Shape) mergeInner(other *Shape) {
	s.Merge(other)
	s.limit()
}

// Columns returns copies of the fields as a schema has them: trimmed, and with the spellings of a name united.
func (s *Shape) Columns() []*Shape {
	var out []*Shape
	united := map[*group]*Shape{}
	for _, f := range s.Fields {
		to := united[f.group]
		if to == nil || f.group.distinct {
			to = &Shape{Name: strings.TrimSpace(f.Name)}
			if f.group.distinct && s.index[to.Name] != nil {
				to.Name = f.Name
			}
			united[f.group], out = to, append(out, to)
		}
		to.Merge(f)
	}
	return slices.DeleteFunc(out, func(f *Shape) bool { return f.Unnamed && f.Kinds == 0 })
}
