// Package props reads and checks table properties. Each key is declared once, in [Sections], with its default, its
// valid values and its meaning. Settings are read through that declaration, so an invalid value gives an error that
// names its key.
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

// known has the settings of Sections by key, and prefixed has those whose key is a prefix.
var known, prefixed = index()

func index() (byKey map[string]Setting, prefixes []Setting) {
	byKey = map[string]Setting{}
	for _, section := range Sections {
		for _, s := range section.Settings {
			if strings.HasSuffix(s.Key, ".") {
				prefixes = append(prefixes, s)
			} else {
				byKey[s.Key] = s
			}
		}
	}
	return byKey, prefixes
}

func lookup(key string) (Setting, bool) {
	for _, s := range prefixed {
		if strings.HasPrefix(key, s.Key) {
			return s, true
		}
	}
	s, ok := known[key]
	return s, ok || IsState(key)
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
		return s.Default
	}
	if s.check != nil {
		if err := s.check(value); err != nil {
			r.fail(errs.Invalid("table property %s is %s, but %w", key, syntax.Excerpt(value), err))
			return s.Default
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
