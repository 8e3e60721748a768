package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

var units = map[string]int64{"ms": millis, "us": micros, "ns": nanos}

// ParseEncodings checks what a user says of the columns of events without a schema, and folds their names.
func ParseEncodings(given map[string]string) (map[string]string, error) {
	folded := map[string]string{}
	for column, encoding := range given {
		if _, scaled := scaleOf(encoding); !scaled && units[encoding] == 0 && encoding != "base64" && encoding != "text" {
			return nil, errs.Invalid("{InputOptions.DebeziumEncodings} %s=%s: use ms, us or ns for a time, and base64:SCALE or text for a decimal", column, encoding)
		}
		folded[columns.Fold(column)] = encoding
	}
	return folded, nil
}

// target is a column or a field of the table.
type target struct {
	iceberg.NestedField
	kind schema.Kind
	// column is the top-level one, and encoding what the user said of it.
	column, encoding string
	// place is the index of a top-level column, and isKey is set if the column is part of the key.
	place    int
	isKey    bool
	children []*target
	names    *columns.Names
}

func newTarget(f iceberg.NestedField, column string, encodings map[string]string) *target {
	t := &target{NestedField: f, kind: schema.KindOf(f.Type), column: column, encoding: encodings[columns.Fold(column)]}
	children := schema.Children(f.Type)
	if _, ok := f.Type.(*iceberg.StructType); ok {
		t.names = columns.NewNames(children)
	}
	for _, child := range children {
		name := column
		if name == "" {
			name = child.Name
		}
		t.children = append(t.children, newTarget(child, name, encodings))
	}
	return t
}

// child returns nil for a name that the table lacks.
func (t *target) child(name []byte) *target {
	if t.names == nil {
		return t.children[len(t.children)-1]
	}
	if i, err := t.names.Find(string(name)); err == nil {
		return t.children[i]
	}
	return nil
}

// childAt is child for the name of a column that is likely to be at a place.
func (t *target) childAt(place int, name []byte) *target {
	if place < len(t.children) && t.children[place].Name == string(name) {
		return t.children[place]
	}
	return t.child(name)
}

// appendValue adds a value as plain JSON spells it for a column. from is nil without a schema, and then the column's
// type says what is meant. Whatever has no encoding to undo is passed on, for the JSON reader to judge.
func (d *Decoder) appendValue(dst, value []byte, from *connectType, to *target) ([]byte, error) {
	switch {
	case to == nil || isNull(value):
		return append(dst, value...), nil
	case schema.IsVariant(to.Type):
		return appendVariant(dst, value, from), nil
	case value[0] == '{' && len(to.children) == 0:
		return appendVariable(dst, value, from, to)
	case value[0] == '{' || value[0] == '[':
		return d.appendNested(dst, value, from, to)
	case value[0] == '"':
		return d.appendString(dst, value, from, to)
	case to.kind == schema.Float:
		return append(dst, value...), checkFloat(value, from)
	case to.kind == schema.Double && from != nil && plainTypes[from.Type] == iceberg.PrimitiveTypes.Float32 && slices.Contains(d.Widened, to.ID):
		// The source has widened this column exactly, as readers of earlier files do, so the same is done here. A float
		// for any other double column keeps the digits that it shows.
		if x, err := strconv.ParseFloat(string(value), 32); err == nil && value[len(value)-1] <= '9' {
			return strconv.AppendFloat(dst, x, 'g', -1, 64), nil
		}
	}
	as, stated := temporal{kind: to.kind}, false
	if to.kind == schema.TimestampNs {
		as.kind = schema.Timestamp
	}
	timely := as.kind == schema.Date || as.kind == schema.Time || as.kind == schema.Timestamp
	if from != nil && from.Name != "" {
		if named, ok := temporals[from.Name]; ok {
			as, stated = named, true
		}
	}
	if !timely && (!stated || to.kind != schema.String) {
		return append(dst, value...), nil
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return append(dst, value...), nil //nolint:nilerr // it is no count of days or seconds
	}
	if sign := infinityOfNumber(n, as.kind); sign != 0 {
		return appendInfinity(dst, sign, to), nil
	}
	if !stated && as.kind != schema.Date {
		if units[to.encoding] == 0 && n != 0 {
			return nil, d.unknownEncoding()
		}
		as.perSecond = max(units[to.encoding], 1)
	}
	return appendTemporal(dst, n, as, stated, to)
}

// appendVariant adds a value for a variant. Debezium sends a JSON column as a string that holds the JSON.
func appendVariant(dst, value []byte, from *connectType) []byte {
	if text, quoted := unquote(value); quoted && (from == nil || from.Name == jsonName) {
		if out := bytes.NewBuffer(dst); json.Compact(out, text) == nil {
			return out.Bytes()
		}
	}
	return append(dst, value...)
}

const jsonName = "io.debezium.data.Json"

func (d *Decoder) appendNested(dst, value []byte, from *connectType, to *target) (_ []byte, err error) {
	_, isList := to.Type.(*iceberg.ListType)
	if len(to.children) == 0 || isList != (value[0] == '[') {
		return append(dst, value...), nil
	}
	var s jsonscan.Scanner
	s.Reset(value, 0)
	dst = append(dst, value[0])
	for more := s.Enter(); more && err == nil; more = s.More(value[0] + 2) {
		var name []byte
		if !isList {
			start := s.Pos
			name = s.Key()
			dst = append(dst, value[start:s.Pos]...)
		}
		inner, child := from.field(name), to.child(name)
		if from != nil && from.Type == "map" {
			inner = from.Values
		}
		dst, err = d.appendValue(dst, s.Value(), inner, child)
		dst = append(dst, ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), value[0]+2), err
}

func (d *Decoder) appendString(dst, value []byte, from *connectType, to *target) ([]byte, error) {
	if to.kind == schema.String && (from == nil || from.Name == "") {
		return append(dst, value...), nil
	}
	text, _ := unquote(value)
	if special, ok := appendSpecial(dst, text, to); ok {
		return special, nil
	}
	if cut := cutFraction(text, to); len(cut) < len(text) {
		text, value = cut, appendQuoted(nil, cut)
	}
	switch {
	case from != nil && from.Name == decimalName:
		scale, _ := from.scale()
		return appendDecimal(dst, text, scale, to)
	case from != nil && isoTypes[from.Name] != nil, from == nil && (to.kind == schema.Date || to.kind == schema.Time):
		return appendQuoted(dst, bytes.TrimSuffix(text, []byte("Z"))), nil
	case (to.kind == schema.Binary || to.kind == schema.Fixed) && (from == nil || from.Type == "bytes"):
		data, err := base64.StdEncoding.AppendDecode(nil, text)
		if err != nil {
			return nil, errors.New("it is not base64, as Debezium writes bytes")
		}
		return append(hex.AppendEncode(append(dst, '"'), data), '"'), nil
	case to.kind == schema.Decimal && from == nil:
		return d.appendBareDecimal(dst, value, text, to)
	}
	return append(dst, value...), nil
}

// appendBareDecimal adds a decimal without a schema. Only a string that is not base64 explains itself.
func (d *Decoder) appendBareDecimal(dst, value, text []byte, to *target) ([]byte, error) {
	if to.encoding == "base64" {
		return appendDecimal(dst, text, to.Type.(iceberg.DecimalType).Scale(), to)
	}
	if scale, given := scaleOf(to.encoding); given {
		return appendDecimal(dst, text, scale, to)
	}
	if _, err := base64.StdEncoding.AppendDecode(nil, text); to.encoding == "text" || err != nil || len(text) == 0 {
		return append(dst, value...), nil
	}
	return nil, d.unknownEncoding()
}

// scaleOf returns the scale in an encoding such as base64:2.
func scaleOf(encoding string) (int, bool) {
	number, ok := strings.CutPrefix(encoding, "base64:")
	scale, err := strconv.Atoi(number)
	return scale, ok && err == nil && scale >= -maxScale && scale <= maxScale
}

// appendVariable adds a decimal that carries its own scale.
func appendVariable(dst, value []byte, from *connectType, to *target) ([]byte, error) {
	var o object
	o.parse(value)
	unscaled, quoted := unquote(o.find("value"))
	scale, err := strconv.Atoi(string(o.find("scale")))
	if len(o) != 2 || !quoted || err != nil || scale < -maxScale || scale > maxScale || from != nil && from.Name != variableName {
		return append(dst, value...), nil //nolint:nilerr // it is another object
	}
	return appendDecimal(dst, unscaled, scale, to)
}

// appendDecimal spells out the base64 of a big-endian two's complement.
func appendDecimal(dst, encoded []byte, scale int, to *target) ([]byte, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || len(data) == 0 {
		return nil, errors.New("it is not base64, as Debezium writes a decimal")
	}
	digits := schema.FormatUnscaled(schema.AsBigInt(data), scale)
	if to.kind == schema.String {
		return appendQuoted(dst, []byte(digits)), nil
	}
	return append(dst, digits...), nil
}

// unknownEncoding is the fault of a value that only a schema or the user could explain. It spells the flags for
// all the columns that may need one.
func (d *Decoder) unknownEncoding() error {
	var flags []string
	var visit func(t *target)
	visit = func(t *target) {
		example := map[schema.Kind]string{schema.Time: "us", schema.Timestamp: "us", schema.TimestampNs: "ns"}[t.kind]
		if decimal, ok := t.Type.(iceberg.DecimalType); ok {
			example = fmt.Sprintf("base64:%d", decimal.Scale())
		}
		if example != "" && t.encoding == "" {
			flags = append(flags, "--debezium-encoding "+shellescape.Quote(t.column+"="+example))
		}
		for _, child := range t.children {
			visit(child)
		}
	}
	if d.root != nil {
		visit(d.root)
	}
	return fmt.Errorf("the events have no schema to say how it is encoded. Set schemas.enable=true in the connector, or correct these flags and add "+
		"them (a time counts ms, us or ns, and a decimal is text or base64:SCALE, with the source's scale): %s", strings.Join(flags, " "))
}

// checkFloat refuses a number that a float column would round, as it would after the source's column became a double.
func checkFloat(value []byte, from *connectType) error {
	x, err := strconv.ParseFloat(string(value), 64)
	if err != nil || float64(float32(x)) == x || from != nil && plainTypes[from.Type] == iceberg.PrimitiveTypes.Float32 {
		return nil //nolint:nilerr // the JSON reader judges what is no number
	}
	// Without a schema, the text may be a float's own spelling, which the column holds without loss.
	shortest := strconv.FormatFloat(x, 'e', -1, 64)
	digits := len(strings.Trim(strings.Replace(shortest[:strings.IndexByte(shortest, 'e')], ".", "", 1), "-"))
	if from == nil && strconv.FormatFloat(float64(float32(x)), 'e', digits-1, 64) == shortest {
		return nil
	}
	return errs.New("a float column would round it: pass {WriteOptions.EvolveSchema} if the events have schemas, " +
		"or make the column a double with '{nilas alter AlterOptions.WidenColumns}'")
}

func appendQuoted(dst, text []byte) []byte { return jsonscan.AppendString(dst, text) }
