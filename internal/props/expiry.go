package props

import "github.com/apache/iceberg-go"

const (
	// UnsweptKey names the metadata files whose expired snapshots may still have files to delete. It is set only from
	// the commit of an expiry until its last delete.
	UnsweptKey = "nilas.expire.unswept"
	// KeepFlinkKey, if false, lets expiry take the snapshots from which Flink jobs resume.
	KeepFlinkKey = "nilas.expire.keep-flink-checkpoints"
)

// Expiry holds a table's settings for expiring snapshots. Ages are in milliseconds, since they may be too long for a
// time.Duration.
type Expiry struct {
	MaxSnapshotAge int64
	// MaxRefAge is 0 if branches and tags are kept for good.
	MaxRefAge    int64
	MinSnapshots int
	KeepFlink    bool
}

// SnapshotAgeKey is the table property that bounds the history.
const SnapshotAgeKey = "history.expire.max-snapshot-age-ms"

// ForExpiry returns the settings for expiring snapshots.
func ForExpiry(p iceberg.Properties) (Expiry, error) {
	const minKey = "history.expire.min-snapshots-to-keep"
	r := reader{props: p, err: CheckSpelling(p, "history.expire.")}
	e := Expiry{
		MaxSnapshotAge: r.number(SnapshotAgeKey),
		MaxRefAge:      r.number("history.expire.max-ref-age-ms"),
		KeepFlink:      r.flag(KeepFlinkKey),
	}
	if p[minKey] != "0" { // Other engines let it be set.
		e.MinSnapshots = int(r.number(minKey))
	}
	return e, r.err
}
