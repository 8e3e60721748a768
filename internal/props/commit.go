package props

import (
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/retry"
)

// Retry bounds a series of attempts.
type Retry struct {
	Retries                   int
	MinWait, MaxWait, Timeout time.Duration
}

// Backoff returns the waits between the attempts.
func (r Retry) Backoff() retry.Backoff { return retry.Backoff{Min: r.MinWait, Max: r.MaxWait} }

// Commit holds the settings for committing.
type Commit struct {
	// Retry applies after a lost race, and StatusCheck to finding out whether a commit landed.
	Retry, StatusCheck Retry

	MergeManifests     bool
	ManifestTargetSize int64
	ManifestMinCount   int
	// SummaryPartitionLimit is the most partitions for which a snapshot's summary has figures of their own.
	SummaryPartitionLimit int

	DeleteOldMetadata bool
	// GC is false for a table that shares its files, which must then never be deleted.
	GC bool
}

// ForCommit returns the settings for committing. After an error, the setting that is wrong has its default, so that a
// commit which repairs it can go ahead.
func ForCommit(p iceberg.Properties) (Commit, error) {
	r := reader{props: p}
	c := Commit{
		Retry:                 r.retry("commit.retry."),
		StatusCheck:           r.retry("commit.status-check."),
		MergeManifests:        r.flag("commit.manifest-merge.enabled"),
		ManifestTargetSize:    r.number("commit.manifest.target-size-bytes"),
		ManifestMinCount:      int(r.number("commit.manifest.min-count-to-merge")),
		SummaryPartitionLimit: int(r.number("write.summary.partition-limit")),
		DeleteOldMetadata:     r.flag(DeleteOldMetadataKey),
		GC:                    r.flag("gc.enabled"),
	}
	return c, r.err
}

func (r *reader) retry(prefix string) Retry {
	wait := func(key string) time.Duration { return time.Duration(r.number(prefix+key)) * time.Millisecond }
	return Retry{int(r.number(prefix + "num-retries")), wait("min-wait-ms"), wait("max-wait-ms"), wait("total-timeout-ms")}
}
