package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/secret"
)

// Definition is what a user says about a table. What is empty was not said.
type Definition struct {
	Schema, PartitionBy, SortBy, ClusterBy, Key string
	MaxRowsPerFile                              int64
	FormatVersion                               int
	Properties                                  map[string]string
}

// Describe returns the definition of an existing table.
func Describe(t *catalog.Table) Definition {
	sc, properties := t.Schema(), maps.Clone(t.Metadata.Properties())
	maps.DeleteFunc(properties, func(key, _ string) bool { // These say what was loaded, not what the table is.
		plain, _ := props.CutBranch(key)
		return plain == props.CheckpointKey || plain == props.DefaultsKey || plain == props.WidenedKey || plain == props.ForkKey || plain == props.KeyedTopicsKey
	})
	clusterBy := properties[props.ClusterByKey]
	if keys, err := props.ClusterKeys(properties, sc, t.Metadata.Schemas()...); err == nil && clusterBy != "" {
		clusterBy = schema.FormatSortBy(keys, sc)
		properties[props.ClusterByKey] = clusterBy
	}
	return Definition{
		Schema:        schema.FormatSchema(sc),
		PartitionBy:   schema.FormatPartitionBy(t.Spec(), sc),
		SortBy:        schema.FormatSortBy(t.Order(), sc),
		ClusterBy:     clusterBy,
		Key:           schema.FormatKey(sc),
		FormatVersion: t.Metadata.Version(),
		Properties:    properties,
	}
}

// Declared is the part of a definition that can be checked before any input is read.
type Declared struct {
	Definition
	// Columns is nil if none were named.
	Columns    *iceberg.Schema
	properties iceberg.Properties
	// Rest names the column for what no other can hold, which is added if the table lacks it.
	Rest string
	// Positions adds debezium.LSNColumn, which the table must lack.
	Positions bool
}

// Parse checks what can be checked of a definition without a table.
func (d Definition) Parse() (Declared, error) {
	out := Declared{Definition: d, properties: iceberg.Properties{}}
	maps.Copy(out.properties, d.Properties)
	if d.FormatVersion != 0 && d.FormatVersion != 2 && d.FormatVersion != 3 {
		return out, errs.Invalid("{Definition.FormatVersion} must be 2 or 3, not %d", d.FormatVersion)
	}
	if d.MaxRowsPerFile != 0 {
		limit := strconv.FormatInt(d.MaxRowsPerFile, 10)
		for _, key := range []string{props.RowCapKey, props.CompactRowCapKey} {
			if set, ok := out.properties[key]; ok && set != limit {
				return out, errs.Invalid("{Definition.MaxRowsPerFile} %s sets %s, which is also set to %s: give one of them", limit, key, set)
			}
			out.properties[key] = limit
		}
	}
	if set, ok := out.properties[props.ClusterByKey]; ok && d.ClusterBy != "" && set != d.ClusterBy {
		return out, errs.Invalid("{Definition.ClusterBy} '%s' sets %s, which is also set to '%s': give one of them", d.ClusterBy, props.ClusterByKey, set)
	}
	out.ClusterBy = strings.TrimSpace(cmp.Or(d.ClusterBy, out.properties[props.ClusterByKey]))
	if delete(out.properties, props.ClusterByKey); out.ClusterBy != "" && d.SortBy != "" {
		return out, errs.Invalid("a table cannot be both sorted and clustered: give {Definition.SortBy} or {Definition.ClusterBy}")
	}
	if err := props.Validate(out.properties); err != nil {
		return out, err
	}
	var err error
	if d.Schema != "" {
		out.Columns, err = schema.ParseSchema(d.Schema)
	}
	return out, inOption(errs.Text("{Definition.Schema}"), err)
}

func inOption(option errs.Text, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", errs.Spell(option), err)
	}
	return nil
}

func (d Declared) version() int { return cmp.Or(d.FormatVersion, 2) }

// complete returns the definition of a new table with the given columns.
func (d Declared) complete(sc *iceberg.Schema) (def catalog.Definition, err error) {
	if d.Key != "" {
		if sc, err = schema.WithKey(d.Key, sc); err != nil {
			return def, inOption(errs.Text("{Definition.Key}"), err)
		}
	}
	def = catalog.Definition{Schema: sc, Properties: props.ForNewTable(d.properties), FormatVersion: d.version()}
	if def.Spec, err = schema.ParsePartitionBy(d.PartitionBy, sc); err != nil {
		return def, inOption(errs.Text("{Definition.PartitionBy}"), err)
	}
	if d.ClusterBy != "" {
		keys, err := schema.ParseClusterBy(d.ClusterBy, sc)
		if err != nil {
			return def, inOption(errs.Text("{Definition.ClusterBy}"), err)
		}
		def.Properties[props.ClusterByKey] = schema.FormatSortBy(keys, sc)
	} else if def.Order, err = schema.ParseSortBy(cmp.Or(d.SortBy, d.Key), sc); err != nil {
		return def, inOption(errs.Text("{Definition.SortBy}"), err)
	}
	return def, cmp.Or(schema.Check(sc, d.version()), schema.CheckNewNames(sc, nil), props.ValidateColumns(d.properties, sc))
}

// agrees checks that whatever was said holds for t, whose columns are, or are about to be, sc.
func (d Declared) agrees(t *catalog.Table, sc *iceberg.Schema) error {
	has := Describe(t)
	differs := func(option errs.Text, said, actual string) error {
		if said == actual {
			return nil
		}
		if actual == "" {
			actual = "none"
		} else {
			actual = "'" + actual + "'"
		}
		return errs.Invalid("%s '%s' disagrees with table %s, which has %s: leave the option out, or change the table with 'nilas alter'",
			option, said, t.Name, actual)
	}
	var problems []error
	if d.Columns != nil {
		for _, said := range d.Columns.Fields() {
			column, err := schema.Find(sc, said.Name)
			if err != nil {
				return errs.Invalid("{Definition.Schema} names the column %q, which table %s lacks: add it with 'nilas alter' or '{nilas ingest WriteOptions.EvolveSchema}'",
					said.Name, t.Name)
			}
			// A key makes its columns required without anyone saying so.
			said.Name, said.Required = column.Name, said.Required || slices.Contains(sc.IdentifierFieldIDs, column.ID)
			problems = append(problems, differs(errs.Text("{Definition.Schema}"), formatColumn(said), formatColumn(column.NestedField)))
		}
	}
	if d.PartitionBy != "" {
		spec, err := schema.ParsePartitionBy(d.PartitionBy, sc)
		problems = append(problems, inOption(errs.Text("{Definition.PartitionBy}"), err), differs(errs.Text("{Definition.PartitionBy}"), schema.FormatPartitionBy(spec, sc), has.PartitionBy))
	}
	if d.SortBy != "" {
		order, err := schema.ParseSortBy(d.SortBy, sc)
		problems = append(problems, inOption(errs.Text("{Definition.SortBy}"), err), differs(errs.Text("{Definition.SortBy}"), schema.FormatSortBy(order, sc), has.SortBy))
	}
	if d.ClusterBy != "" {
		const option = errs.Text("{Definition.ClusterBy}")
		keys, err := schema.ParseClusterBy(d.ClusterBy, sc)
		problems = append(problems, inOption(option, err), differs(option, schema.FormatSortBy(keys, sc), has.ClusterBy))
	}
	if d.Key != "" {
		keyed, err := schema.WithKey(d.Key, sc)
		if err != nil {
			return inOption(errs.Text("{Definition.Key}"), err)
		}
		problems = append(problems, differs(errs.Text("{Definition.Key}"), schema.FormatKey(keyed), has.Key))
	}
	if d.FormatVersion != 0 {
		problems = append(problems, differs(errs.Text("{Definition.FormatVersion}"), strconv.Itoa(d.FormatVersion), strconv.Itoa(has.FormatVersion)))
	}
	for _, key := range slices.Sorted(maps.Keys(d.properties)) {
		actual, set := has.Properties[key]
		if set && actual == d.properties[key] {
			continue
		}
		said := key + "=" + secret.Value(key, d.properties[key])
		if set {
			actual = key + "=" + secret.Value(key, actual)
		}
		if actual == said {
			actual = "another value"
		}
		problems = append(problems, differs("the property", said, actual))
	}
	return cmp.Or(problems...)
}

func formatColumn(f iceberg.NestedField) string { return schema.FormatSchema(iceberg.NewSchema(0, f)) }
