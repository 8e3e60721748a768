package nilas

import (
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/meta/checkpoint"
)

// StreamOptions make an append or an upsert commit as its input arrives, and last at the input's end. The call's
// report then sums all commits. If it fails after one, its error matches ErrPartlyDone.
type StreamOptions struct {
	// CommitEvery is how long the first record of a commit waits for others, whether or not any come. Without it,
	// two seconds without input start a commit.
	CommitEvery time.Duration
	// CommitRows is how many records of the input start a commit. One of the two must be set.
	CommitRows int64
	// Stop, once closed, ends the stream with a commit of what has arrived. Cancelling the context ends it without.
	// Either way the call may return while a read of its input is waiting, and then drops what that read brings.
	Stop <-chan struct{}
	// Committed hears of each commit, on the caller's goroutine.
	Committed func(StreamCommit)
}

// StreamCommit is the report of one commit of a stream. It includes the records since the commit before that needed
// none, such as replayed ones. Records and keys are counted only by an upsert.
type StreamCommit UpsertReport

// StreamInfo is how far a table holds a stream.
type StreamInfo struct {
	// OffsetColumn and OffsetBy are the column names that identify the stream.
	OffsetColumn string   `json:"offset_column"`
	OffsetBy     []string `json:"offset_by"`
	// Offsets has the highest offset of each partition. A partition is named by its values of OffsetBy, joined by "/",
	// in which "%" and "/" are written as %25 and %2F. Without OffsetBy the name is empty.
	Offsets map[string]int64 `json:"offsets"`
}

// Offsets returns the offsets of the streams that have been written to the table. A stream resumes after them.
func (t *Table) Offsets(ctx context.Context) ([]StreamInfo, error) {
	state, err := checkpoint.Read(ctx, t.current())
	if err != nil {
		return nil, err
	}
	var all []StreamInfo
	for _, o := range state.Streams {
		all = append(all, StreamInfo{OffsetColumn: o.Column, OffsetBy: append([]string{}, o.By...), Offsets: o.Highest})
	}
	return all, nil
}
