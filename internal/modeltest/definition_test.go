package modeltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/schema"
)

// coreColumns are in every table and keep their names. All others have names that start with c.
const coreColumns = "id long not null, ver long not null, seq int not null, a int, s string"

var types = []string{
	"boolean", "int", "int", "long", "float", "double", "decimal(9,2)", "decimal(38,10)", "date", "time", "timestamp", "timestamptz",
	"string", "uuid", "fixed(3)", "binary", "struct<x: int, y: struct<z: string not null, w: double>>", "list<long>",
	"list<list<boolean>>", "map<string, struct<p: decimal(20,2), q: list<float>>>",
}

type definition struct {
	nilas.Definition
	// engine is empty without a key.
	engine    string
	sequenced bool
}

// settings are the values that a property may have. An empty one leaves the default.
var settings = [][]string{
	{"write.delete.mode", "copy-on-write", "merge-on-read", "merge-on-read"},
	{"write.update.mode", "copy-on-write", "merge-on-read"},
	{"write.target-row-num-per-file", "", "", "3", "7"},
	{"nilas.compact.target-row-num-per-file", "", "", "5", "16"},
	{"nilas.column-order", "", "", "schema"},
	{"write.parquet.page-row-limit", "", "2", "5"},
	{"write.parquet.row-group-size-bytes", "", "", "300"},
	{"write.parquet.compression-codec", "", "snappy", "uncompressed", "uncompressed"},
	{"write.metadata.metrics.default", "", "", "full", "counts", "none"},
	{"write.metadata.previous-versions-max", "", "", "1", "3"},
	{"commit.manifest.min-count-to-merge", "", "2", "4"},
	{"commit.manifest.target-size-bytes", "", "", "9000"},
	{"history.expire.min-snapshots-to-keep", "1", "2", "4"},
}

func randomDefinition(r *rand.Rand) definition {
	d := definition{Definition: nilas.Definition{Schema: coreColumns, FormatVersion: pick(r, 2, 3), Properties: map[string]string{
		"commit.retry.min-wait-ms": "0", "commit.retry.max-wait-ms": "0",
		"commit.status-check.min-wait-ms": "0", "commit.status-check.max-wait-ms": "0",
		"history.expire.max-snapshot-age-ms": "0",
	}}}
	for i := range r.IntN(3) {
		d.Schema += fmt.Sprintf(", c%c %s", 'a'+i, pick(r, types...))
	}
	fields := sure(schema.ParseSchema(d.Schema)).Fields()
	d.PartitionBy, d.SortBy = randomPartitioning(r, fields), randomOrder(r, fields)
	if oneIn(r, 5) {
		d.SortBy, d.ClusterBy = "", randomClustering(r, fields)
	}
	for _, s := range settings {
		if value := pick(r, s[1:]...); value != "" {
			d.Properties[s[0]] = value
		}
	}
	if oneIn(r, 2) {
		return d
	}
	d.Key, d.engine = "id", pick(r, "deduplicate", "deduplicate", "deduplicate", "first-row", "partial-update", "aggregation")
	d.Properties["nilas.merge-engine"] = d.engine
	if d.engine == "aggregation" {
		d.Properties["nilas.aggregate.a"] = "sum"
	}
	if d.sequenced = oneIn(r, 3); d.sequenced {
		d.Properties["nilas.sequence-field"] = "seq"
	}
	return d
}

func optional(fields []iceberg.NestedField) []iceberg.NestedField {
	return slices.DeleteFunc(slices.Clone(fields), func(f iceberg.NestedField) bool { return f.Required })
}

func primitives(fields []iceberg.NestedField) []iceberg.NestedField {
	return slices.DeleteFunc(slices.Clone(fields), func(f iceberg.NestedField) bool { return schema.KindOf(f.Type) == schema.Other })
}

func randomPartitioning(r *rand.Rand, fields []iceberg.NestedField) string {
	return pick(r, "", "", "", "a", "bucket(2, id)", "truncate(16, id)", "truncate(1, s)", "bucket(2, a), truncate(1, s)",
		pick(r, optional(primitives(fields))...).Name)
}

func randomOrder(r *rand.Rand, fields []iceberg.NestedField) string {
	var keys []string
	fields = primitives(fields)
	for _, i := range r.Perm(len(fields))[:r.IntN(3)] {
		keys = append(keys, fields[i].Name+pick(r, "", "", " desc", " nulls last", " desc nulls first"))
	}
	if oneIn(r, 8) {
		return "bucket(3, id), ver"
	}
	return strings.Join(keys, ", ")
}
