package schema

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
)

// PartitionFields returns the fields of a spec. The list is never nil.
func PartitionFields(spec iceberg.PartitionSpec) []iceberg.PartitionField {
	fields := make([]iceberg.PartitionField, spec.NumFields())
	for i, f := range spec.Fields() {
		fields[i] = f
	}
	return fields
}

// PartitionTypes returns the type of each field of a spec. The type is nil if the field's transform is not known, which
// includes every transform of several columns. It is also nil if the source column was dropped, unless the transform
// alone settles the type.
func PartitionTypes(spec iceberg.PartitionSpec, sc *iceberg.Schema) []iceberg.Type {
	types := make([]iceberg.Type, spec.NumFields())
	for i, f := range spec.Fields() {
		if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown || len(f.SourceIDs) > 1 {
			continue
		}
		source, _ := sc.FindTypeByID(f.SourceID())
		types[i] = f.Transform.ResultType(source)
	}
	return types
}

// FormatPartitionValue writes the result of a transform for people: month 0 is "1970-01". t is the result's type.
func FormatPartitionValue(tr iceberg.Transform, t iceberg.Type, v Value) string {
	if v == nil {
		return Format(t, v)
	}
	start := time.Unix(PeriodStart(tr, AsLong(v)), 0).UTC()
	switch tr.(type) {
	case iceberg.YearTransform:
		return fmt.Sprintf("%04d", start.Year())
	case iceberg.MonthTransform:
		return fmt.Sprintf("%04d-%02d", start.Year(), start.Month())
	case iceberg.DayTransform:
		return fmt.Sprintf("%04d-%02d-%02d", start.Year(), start.Month(), start.Day())
	case iceberg.HourTransform:
		return fmt.Sprintf("%04d-%02d-%02d-%02d", start.Year(), start.Month(), start.Day(), start.Hour())
	}
	return Format(t, v)
}

// maxSegment is the longest directory name that common file systems take.
const maxSegment = 255

var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// PartitionPath returns a partition's directory, such as "ts_day=2026-01-02/city=New+York", with names and values
// escaped as Java does. It is empty without partition fields. A level too long for a file system is cut, so two
// partitions may share a path: identify partitions by Partition.Key.
func PartitionPath(spec iceberg.PartitionSpec, sc *iceberg.Schema, p Partition) string {
	types := PartitionTypes(spec, sc)
	levels := make([]string, min(len(types), len(p)))
	for i := range levels {
		field := spec.Field(i)
		text := FormatPartitionValue(field.Transform, types[i], p[i])
		if k := KindOf(types[i]); p[i] != nil && (k == Binary || k == Fixed) {
			text = base64.StdEncoding.EncodeToString(p[i])
		} else if p[i] != nil && k == Decimal {
			text = withExponentIfTiny(text)
		}
		level := javaEscapes.Replace(url.QueryEscape(field.Name) + "=" + url.QueryEscape(text))
		if len(level) > maxSegment {
			level = level[:maxSegment]
			if escape := strings.LastIndexByte(level, '%'); escape >= maxSegment-2 {
				level = level[:escape]
			}
		}
		levels[i] = level
	}
	return strings.Join(levels, "/")
}
