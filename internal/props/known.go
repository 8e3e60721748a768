// Package props reads and checks table properties. Each key is declared once, with its default and its valid values.
package props

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Keys that other packages set.
const (
	RowCapKey        = "write.target-row-num-per-file"
	CompactRowCapKey = "nilas.compact.target-row-num-per-file"
	CheckpointKey    = "nilas.checkpoint"
	RetypedKey       = "nilas.retyped-fields"
	NameMappingKey   = "schema.name-mapping.default"

	DataPathKey          = "write.data.path"
	MetadataPathKey      = "write.metadata.path"
	MetadataCodecKey     = "write.metadata.compression-codec"
	DeleteOldMetadataKey = "write.metadata.delete-after-commit.enabled"
	PreviousVersionsKey  = "write.metadata.previous-versions-max"
	DeleteModeKey        = "write.delete.mode"
	UpdateModeKey        = "write.update.mode"
)

// ShredVariantsKey makes Spark shred the variants that it writes, and expect shredded ones. Nilas never shreds.
const ShredVariantsKey = "write.parquet.shred-variants"

// encryptionKey names the master key of a table whose writers encrypt its files.
const encryptionKey = "encryption.key-id"

// Prefixes of the keys that end in a column's dotted name.
const (
	metricsPrefix     = "write.metadata.metrics.column."
	bloomPrefix       = "write.parquet.bloom-filter-enabled.column."
	bloomRatePrefix   = "write.parquet.bloom-filter-fpp.column."
	bloomValuesPrefix = "write.parquet.bloom-filter-ndv.column."
	statsPrefix       = "write.parquet.stats-enabled.column."
)

// ColumnPrefixes returns the prefixes of the keys that end in a column's dotted name, and so must follow a rename.
func ColumnPrefixes() []string {
	return []string{aggregatePrefix, metricsPrefix, bloomPrefix, statsPrefix, bloomRatePrefix, bloomValuesPrefix}
}

// setting is a key's default and the check of its value. A nil check takes anything.
type setting struct {
	fallback string
	check    func(string) error
}

var (
	boolean   = oneOf("true", "false")
	positive  = between(1, math.MaxInt64)
	natural   = between(0, math.MaxInt64)
	smallSize = between(1, math.MaxInt32)
	millis    = between(0, math.MaxInt32)
	rowMode   = oneOf("copy-on-write", "merge-on-read")
	isolation = oneOf("serializable", "snapshot")
	spreading = oneOf("none", "hash", "range")
	formats   = oneOf("parquet", "orc", "avro")
	codecs    = oneOf("zstd", "snappy", "gzip", "brotli", "lz4_raw", "lz4", "uncompressed", "none")
)

var known = map[string]setting{
	RowCapKey:            {"", positive},
	CompactRowCapKey:     {"", positive},
	CheckpointKey:        {},
	NameMappingKey:       {},
	ClusterByKey:         {},
	"nilas.column-order": {"sort-first", oneOf("sort-first", "schema")},
	MergeEngineKey:       {Deduplicate, oneOf(Deduplicate, FirstRow, PartialUpdate, Aggregation)},
	SequenceFieldKey:     {},
	SourceTablesKey:      {},
	ReplicaIdentityKey:   {},
	DefaultsKey:          {},
	WidenedKey:           {},

	"write.format.default":                   {"parquet", formats},
	"write.delete.format.default":            {"", formats},
	"write.target-file-size-bytes":           {"536870912", positive},
	"write.delete.target-file-size-bytes":    {"67108864", positive},
	"write.parquet.row-group-size-bytes":     {"134217728", smallSize},
	"write.parquet.page-size-bytes":          {"1048576", smallSize},
	"write.parquet.page-row-limit":           {"20000", smallSize},
	"write.parquet.page-version":             {"v1", oneOf("v1", "v2")},
	"write.parquet.dict-size-bytes":          {"2097152", smallSize},
	"write.parquet.bloom-filter-max-bytes":   {"1048576", smallSize},
	"write.parquet.compression-codec":        {"zstd", codecs},
	"write.parquet.compression-level":        {"", between(-131072, 22)},
	DataPathKey:                              {},
	"write.folder-storage.path":              {},
	"write.object-storage.path":              {},
	"write.object-storage.enabled":           {"false", boolean},
	"write.object-storage.partitioned-paths": {"true", boolean},
	"write.location-provider.impl":           {},
	encryptionKey:                            {},

	MetadataPathKey:                  {},
	MetadataCodecKey:                 {"none", oneOf("none", "gzip")},
	DeleteOldMetadataKey:             {"false", boolean},
	PreviousVersionsKey:              {"100", between(0, math.MaxInt32)},
	"write.metadata.metrics.default": {"truncate(16)", checkMetrics},
	"write.metadata.metrics.max-inferred-column-defaults": {"100", between(0, math.MaxInt32)},
	"write.summary.partition-limit":                       {"0", between(0, math.MaxInt32)},

	"commit.retry.num-retries":             {"1000", between(0, math.MaxInt32)},
	"commit.retry.min-wait-ms":             {"20", millis},
	"commit.retry.max-wait-ms":             {"2000", millis},
	"commit.retry.total-timeout-ms":        {"1800000", millis},
	"commit.status-check.num-retries":      {"3", between(0, math.MaxInt32)},
	"commit.status-check.min-wait-ms":      {"1000", millis},
	"commit.status-check.max-wait-ms":      {"60000", millis},
	"commit.status-check.total-timeout-ms": {"1800000", millis},
	"commit.manifest.target-size-bytes":    {"8388608", positive},
	"commit.manifest.min-count-to-merge":   {"100", between(0, math.MaxInt32)},
	"commit.manifest-merge.enabled":        {"true", boolean},

	"read.split.target-size":       {"134217728", positive},
	"read.split.open-file-cost":    {"4194304", natural},
	"read.split.planning-lookback": {"10", smallSize},

	"gc.enabled":                           {"true", boolean},
	"history.expire.max-snapshot-age-ms":   {"432000000", natural},
	"history.expire.max-ref-age-ms":        {"", positive},
	"history.expire.min-snapshots-to-keep": {"1", smallSize},
	MaintainKey:                            {"true", boolean},
	KeepFlinkKey:                           {"true", boolean},
	RetypedKey:                             {check: func(text string) error { _, err := parseRetypes(text); return err }},
	UnsweptKey:                             {},

	"write.delete.granularity":     {"file", oneOf("file", "partition")},
	DeleteModeKey:                  {"copy-on-write", rowMode},
	UpdateModeKey:                  {"copy-on-write", rowMode},
	"write.merge.mode":             {"copy-on-write", rowMode},
	"write.delete.isolation-level": {"serializable", isolation},
	"write.update.isolation-level": {"serializable", isolation},
	"write.merge.isolation-level":  {"serializable", isolation},
	"write.distribution-mode":      {"", spreading},
}

func lookup(key string) (setting, bool) {
	switch {
	case strings.HasPrefix(key, metricsPrefix):
		return setting{check: checkMetrics}, true
	case strings.HasPrefix(key, aggregatePrefix):
		return setting{LastNonNull, oneOf(Sum, Min, Max, First, Last, LastNonNull)}, true
	case strings.HasPrefix(key, bloomPrefix), strings.HasPrefix(key, statsPrefix):
		return setting{check: boolean}, true
	case strings.HasPrefix(key, bloomRatePrefix):
		return setting{"0.01", fraction}, true
	case strings.HasPrefix(key, bloomValuesPrefix):
		return setting{check: positive}, true
	case IsState(key):
		return setting{}, true
	}
	s, ok := known[key]
	return s, ok
}

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, strings.ToLower(value)) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func fraction(value string) error {
	if x, err := strconv.ParseFloat(value, 64); err == nil && x > 0 && x < 1 {
		return nil
	}
	return errors.New("must be a number between 0 and 1")
}

func between(lo, hi int64) func(string) error {
	want := fmt.Sprintf("a whole number from %d to %d", lo, hi)
	if lo == 1 && hi == math.MaxInt64 {
		want = "a positive whole number"
	}
	return func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil && n >= lo && n <= hi {
			return nil
		}
		if n, err := humanize.ParseBytes(value); err == nil && strings.HasSuffix(strings.ToUpper(value), "B") {
			return fmt.Errorf("must be %s; other engines read no units, so write %d", want, n)
		}
		return fmt.Errorf("must be %s", want)
	}
}

// reader reads properties with their defaults and keeps the first error.
type reader struct {
	props iceberg.Properties
	err   error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) text(key string) string {
	s, _ := lookup(key)
	value, set := r.props[key]
	if !set {
		return s.fallback
	}
	if s.check != nil {
		if err := s.check(value); err != nil {
			r.fail(errs.Invalid("table property %s is %s, but %w", key, syntax.Excerpt(value), err))
			return s.fallback
		}
	}
	return value
}

func (r *reader) word(key string) string { return strings.ToLower(r.text(key)) }

func (r *reader) flag(key string) bool { return r.word(key) == "true" }

// number returns 0 for a key that is unset and has no default.
func (r *reader) number(key string) int64 {
	n, _ := strconv.ParseInt(r.text(key), 10, 64)
	return n
}
