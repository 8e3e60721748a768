package source

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/message"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Records yields the records of a source of change events as they arrive, unparsed, as messages whose offsets are their
// lines. A batch is valid until the next is asked for. After stop, it ends with the whole records that have arrived.
func (s *Source) Records(ctx context.Context, stop <-chan struct{}) iter.Seq2[message.Batch, error] {
	return func(yield func(message.Batch, error) bool) {
		reading, endReading := context.WithCancel(ctx)
		var drainer sync.WaitGroup
		defer drainer.Wait()
		defer endReading()
		drainer.Go(func() {
			select {
			case <-stop:
				defer time.AfterFunc(drainFor, endReading).Stop()
				<-reading.Done()
			case <-reading.Done():
			}
		})
		var batch message.Batch
		more := true
		err := s.feed(reading, func(ch chunk) bool {
			defer ch.release()
			if ch.empty() || ch.apart && (Pace{Stop: stop}).stopsSoon() {
				return true
			}
			batch.File, batch.Messages = ch.header.path, batch.Messages[:0]
			line, counted := ch.first, 0
			for start, record := range json.Records(ch.header.layout, ch.text) {
				line, counted = line+textio.Lines(ch.text[counted:start]), start
				batch.Messages = append(batch.Messages, message.Message{Partition: batch.Partition, Offset: line, Value: record})
			}
			more = yield(batch, nil)
			return more
		})
		if more && err != nil && (ctx.Err() != nil || reading.Err() == nil) {
			yield(message.Batch{}, err)
		}
	}
}

// RejectMessage returns the Reject for a whole message.
func RejectMessage(m *message.Message, reason error) Reject {
	var r Reject
	at := origin{file: m.File, number: m.Offset}
	if m.Topic != "" {
		at.file, at.partition = m.Topic, &m.Partition
	}
	at.locate(&r)
	return newReject(r, m.Value, &columns.Error{Err: reason})
}
