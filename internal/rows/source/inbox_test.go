package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

var clicks = message.Partition{Topic: "clicks", Number: 3}

func newInbox(t *testing.T, c Config) *Inbox {
	in, err := NewInbox(c, "the topic", 16<<10)
	require.NoError(t, err)
	t.Cleanup(in.Close)
	return in
}

// numberedBatch returns the batch of messages from an offset on, each with its offset as its id.
func numberedBatch(from, to int64) message.Batch {
	batch := message.Batch{Partition: clicks, Next: to}
	for offset := from; offset < to; offset++ {
		batch.Messages = append(batch.Messages, message.Message{Partition: clicks, Offset: offset, Value: fmt.Appendf(nil, "{\r\n\"id\":%d}", offset)})
	}
	return batch
}

func TestASegmentOfManyBlocksSkipsReplaysAndPlacesBadMessages(t *testing.T) {
	c := config(t, nil, Options{})
	in, batch := newInbox(t, c), numberedBatch(0, 9000)
	batch.Messages[5000].Value = []byte(`{"id":5000,` + strings.Repeat(" ", 200<<10) + `"id":`)
	var wide strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&wide, `"k%d":0,`, i)
	}
	batch.Messages[10].Value = []byte("{" + wide.String() + `"id":10}`)
	for i := range batch.Messages {
		require.NoError(t, in.Add(t.Context(), &batch.Messages[i]))
	}
	segment, err := in.Take()
	require.NoError(t, err)
	defer segment.Close()
	assert.Positive(t, c.Budget.Spilled())

	segment.Messages().Skip(func(message.Partition) (int64, bool) { return 9, true })
	var places []string
	rows, err := load(t, segment, "id long, __offset long", ReadOptions{Reject: func(r Reject) error {
		places = append(places, r.Place())
		return nil
	}})
	require.NoError(t, err)
	assert.Equal(t, []string{"topic clicks, partition 3, offset 10", "topic clicks, partition 3, offset 5000"}, places)
	assert.EqualValues(t, 10, segment.Messages().Skipped())
	require.Len(t, rows, 9000-12)
	assert.Equal(t, []string{"11|11", "8999|8999"}, []string{rows[0], rows[len(rows)-1]})
}

func TestMessagesAreTakenInWhileASegmentIsLoadedAndBeforeAFailure(t *testing.T) {
	loading, fetched := make(chan struct{}), make(chan struct{})
	batches := func(context.Context) iter.Seq2[message.Batch, error] {
		return func(yield func(message.Batch, error) bool) {
			yield(numberedBatch(0, 3), nil)
			<-loading
			yield(numberedBatch(3, 5), nil)
			yield(message.Batch{Partition: clicks, Next: 8}, nil)
			close(fetched)
			yield(message.Batch{}, assert.AnError)
		}
	}
	var got []string
	for segment, err := range Follow(t.Context(), Pace{Every: time.Hour, Rows: 3}, newInbox(t, config(t, nil, Options{})), batches) {
		if err != nil {
			got = append(got, fmt.Sprint(errors.Is(err, assert.AnError)))
			continue
		}
		if got == nil {
			close(loading)
			<-fetched
		}
		rows, err := load(t, segment, "id long", ReadOptions{})
		require.NoError(t, err)
		got = append(got, fmt.Sprint(rows, segment.Messages().Reached[clicks]))
	}
	assert.Equal(t, []string{"[0 1 2] 2", "[3 4] 7", "true"}, got)
}

func TestNoSegmentHasTheOffsetsOfMessagesThatCouldNotBeKept(t *testing.T) {
	in := newInbox(t, Config{Budget: budget.New(smallBudget, 2, filepath.Join(t.TempDir(), "missing"))})
	batches := func(context.Context) iter.Seq2[message.Batch, error] {
		return func(yield func(message.Batch, error) bool) { yield(numberedBatch(0, 9000), nil) }
	}
	var failures int
	for segment, err := range Follow(t.Context(), Pace{Every: time.Hour}, in, batches) {
		assert.Nil(t, segment)
		assert.ErrorContains(t, err, "missing")
		failures++
	}
	assert.Equal(t, 1, failures)
}
