package props

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Reserved holds what engines show among a table's properties although it is not stored as one.
var Reserved = []string{
	"format-version", "uuid", "snapshot-count", "current-snapshot-id", "current-snapshot-summary",
	"current-snapshot-timestamp-ms", "current-schema", "default-partition-spec", "default-sort-order",
}

// otherNames maps what other systems call a setting, without "write.", to its key here.
var otherNames = map[string]string{
	"target-file-row-num":  RowCapKey,
	"target-file-num-rows": RowCapKey,
	"max-rows-per-file":    RowCapKey,
	"target-file-size":     "write.target-file-size-bytes",
}

// Validate checks properties that a user is setting. It refuses a wrong value, an unknown nilas.* key and a near miss
// of a known key. Any other key is the user's own.
func Validate(set iceberg.Properties) error {
	r := reader{props: set}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		switch problem := misspelt(key); {
		case strings.TrimSpace(key) == "":
			return errs.Invalid("a table property has no name")
		case key == "format-version":
			return errs.Invalid("format-version is not a table property; use {FormatVersion}")
		case slices.Contains(Reserved, key):
			return errs.Invalid("%s is reserved and cannot be set as a table property", key)
		case problem != "":
			return errs.Invalid("%s", problem)
		}
		r.text(key)
	}
	_, err := NameMapping(set)
	return cmp.Or(r.err, err)
}

// ValidateColumns checks that properties about a column name one that exists. Java refuses to write otherwise.
// It also checks that those of a keyed table suit their columns.
func ValidateColumns(set iceberg.Properties, sc *iceberg.Schema) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		for _, prefix := range ColumnPrefixes() {
			if name, ok := strings.CutPrefix(key, prefix); ok {
				if _, found := sc.FindFieldByName(name); !found {
					return errs.Invalid("table property %s: there is no column %s", key, syntax.Excerpt(name))
				}
			}
		}
	}
	_, err := ForKeyed(set, sc)
	return err
}

// Warnings describes the keys on a table that look like a setting but have no effect.
func Warnings(p iceberg.Properties) []string {
	var warnings []string
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if problem := misspelt(key); problem != "" {
			warnings = append(warnings, problem)
		}
	}
	return warnings
}

// CheckSpelling refuses a near miss of a key that starts with one of the prefixes, unless that key is set too. It is for
// the settings whose default would lose or expose what the table's owner meant to keep.
func CheckSpelling(p iceberg.Properties, prefixes ...string) error {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if _, known := lookup(key); known {
			continue
		}
		meant := nearest(plainKey(key))
		if _, set := p[meant]; !set && slices.ContainsFunc(prefixes, func(s string) bool { return strings.HasPrefix(meant, s) }) {
			return errs.Invalid("%s Set that property, or remove this one with {alter AlterOptions.Unset}", misspelt(key))
		}
	}
	return nil
}

// CheckUnencrypted refuses a table whose files, manifests included, are to be encrypted by the client.
func CheckUnencrypted(p iceberg.Properties) error {
	if _, set := p[encryptionKey]; set {
		return errs.Unsupported("table property %s cannot be honoured: Nilas does not encrypt files", encryptionKey)
	}
	return CheckSpelling(p, encryptionKey)
}

// ForNewTable returns set together with what Nilas stores on a table that it creates, so that other engines do alike.
func ForNewTable(set iceberg.Properties) iceberg.Properties {
	p := iceberg.Properties{
		DeleteOldMetadataKey:              "true",
		"write.parquet.compression-codec": "zstd",
	}
	maps.Copy(p, set)
	return p
}

// misspelt describes what is wrong with a key, or returns "".
func misspelt(key string) string {
	if _, ok := lookup(key); ok {
		return ""
	}
	problem := fmt.Sprintf("table property %s is not known", syntax.Excerpt(key))
	plain := plainKey(key)
	if meant := nearest(plain); meant != "" {
		return problem + "; did you mean " + meant + "?"
	}
	if strings.HasPrefix(plain, "nilas.") {
		return problem
	}
	return ""
}

func plainKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
}

func nearest(key string) string {
	if meant, ok := otherNames[strings.TrimPrefix(key, "write.")]; ok {
		return meant
	}
	// A short key is within two edits of unrelated ones: "cdc.enabled" is no slip for "gc.enabled".
	best, least := "", min(len(key)/8, 2)+1
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		if candidate == "write."+key && strings.Contains(key, "-") || candidate == key+"-bytes" || candidate == key+"-ms" {
			return candidate
		}
		if max(len(key)-len(candidate), len(candidate)-len(key)) < least {
			if d := display.Distance(key, candidate); d < least {
				best, least = candidate, d
			}
		}
	}
	return best
}
