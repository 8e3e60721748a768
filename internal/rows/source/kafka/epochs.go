package kafka

import (
	"slices"

	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// A log that loses its end, as in an unclean leader election, gives the same offsets to other messages. Each fetch names
// the leader epoch of the message before it, by which the broker can tell. A caller that stores the epoch with an offset
// has the same check after a restart.

// noEpoch stands for a leader epoch that is not known.
const noEpoch = -1

// epoch is a leader epoch, and the offset from which the partition was read in it.
type epoch struct {
	number int32
	from   int64
}

// moveTo moves a partition past messages of a leader epoch.
func (c *Consumer) moveTo(p *partition, next int64, number int32) {
	if n := len(p.epochs); n == 0 || p.epochs[n-1].number != number {
		c.mutex.Lock()
		p.epochs = append(p.epochs, epoch{number, p.next})
		c.mutex.Unlock()
	}
	p.next, p.lastEpoch = next, number
}

// EpochAt returns the leader epoch of an offset that has been yielded, or -1. It may be called from any goroutine.
func (c *Consumer) EpochAt(p message.Partition, offset int64) int32 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	known := c.partitions[partitionKey{p.Topic, p.Number}]
	if known == nil {
		return noEpoch
	}
	for _, e := range slices.Backward(known.epochs) {
		if e.from <= offset {
			return e.number
		}
	}
	return noEpoch
}

// Recall tells the consumer what EpochAt returned in an earlier run. It is for Config.Resume to call. If the partition
// resumes after that offset and is no longer the same up to there, the reading ends with a TruncatedError.
func (c *Consumer) Recall(p message.Partition, offset int64, number int32) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if own := c.partitions[partitionKey{p.Topic, p.Number}]; !own.placed {
		own.recalled = append(own.recalled, epoch{number, offset})
	}
}
