package props

import (
	"strings"

	"github.com/apache/iceberg-go"
)

// The keys of the settings for change events. Each value is a list.
const (
	// SourceTablesKey names the source tables whose events a table takes, as patterns.
	SourceTablesKey = "nilas.debezium.source-tables"
	// ReplicaIdentityKey names the columns that the source logs of an old row, or is "full".
	ReplicaIdentityKey = "nilas.debezium.replica-identity"
)

// DefaultsKey holds, as a JSON object by field id, the values of the columns that a source table's earlier events lack.
const DefaultsKey = "nilas.debezium.defaults"

// WidenedKey holds, as a JSON array, the field ids of the doubles that a source table has widened from floats.
const WidenedKey = "nilas.debezium.widened"

// SharedTopicsKey holds, as a JSON object, the number of tables that each of a replicated table's topics feeds, if that is several.
const SharedTopicsKey = "nilas.replicate.shared-topics"

// EarlyTruncatesKey holds, as a JSON array, the truncates that a replicated table has passed for tables that did not exist.
const EarlyTruncatesKey = "nilas.replicate.early-truncates"

// TombstonesKey says what an upsert of plain messages does with tombstones, and is one of the values that follow it.
const (
	TombstonesKey   = "nilas.kafka.tombstones"
	CheckTombstones = "check"
	TrustTombstones = "trust"
	SkipTombstones  = "skip"
)

// KeyedTopicsKey holds, as a JSON object by topic, the field id of the column whose values the topic's bare keys have
// been, or 0 once one has not.
const KeyedTopicsKey = "nilas.kafka.keyed-topics"

// List returns the items of a property that separates them by commas.
func List(p iceberg.Properties, key string) (items []string) {
	for item := range strings.SplitSeq(p[key], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
