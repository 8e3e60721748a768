package replicate

import (
	"cmp"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Status is how a job is keeping up.
type Status struct {
	Tables []Lag
	// Outage is set while a broker is being waited for. The lag then lacks what that broker has got since.
	Outage bool
}

// Lag is how far a table is behind its source table.
type Lag struct {
	Table string
	// Records counts the messages that wait for a commit, and the offsets of the table's topics that are still to be read.
	Records int64
	// Age is the time since the database made the oldest change that the table lacks, as far as that is known.
	Age time.Duration
}

// backlog is the messages of a table that have been read and not committed.
type backlog struct {
	// segments are those that have been cut, oldest first, and coming is the inbox.
	segments []tally
	coming   tally
	// latest is the time of the last change that was read.
	latest time.Time
}

// tally has the number of some messages, and the time of the first change among them.
type tally struct {
	count int64
	first time.Time
}

func (b *backlog) add(changed time.Time) {
	b.coming, b.latest = tally{b.coming.count + 1, cmp.Or(b.coming.first, changed)}, cmp.Or(changed, b.latest)
}

func (b *backlog) cut() { b.segments, b.coming = append(b.segments, b.coming), tally{} }

// settle drops the oldest segment, which has been committed.
func (b *backlog) settle() { b.segments = b.segments[1:] }

// watch tells the job's Watch of the status every second, until stop is called.
func (r *run) watch() (stop func()) {
	if r.Watch == nil {
		return func() {}
	}
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			r.aside(func() {
				status := r.dealer.status()
				r.telling.Lock()
				defer r.telling.Unlock()
				r.Watch(status)
			})
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

func (d *dealer) status() (s Status) {
	var ends map[message.Partition]int64
	if d.consumer != nil {
		ends, s.Outage = d.consumer.Ends(), d.consumer.Failing()
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, t := range d.sorted() {
		lag, read, oldest := Lag{Table: t.name}, t.keyName != nil, time.Time{}
		for _, waiting := range append(t.lag.segments, t.lag.coming) {
			lag.Records, oldest = lag.Records+waiting.count, cmp.Or(oldest, waiting.first)
		}
		for _, topic := range t.topics {
			for p, at := range topic.partitions {
				lag.Records, read = lag.Records+max(0, ends[p]-at.next), true
			}
		}
		// A change that has not been read is no older than the last that has.
		if oldest = cmp.Or(oldest, t.lag.latest); lag.Records > 0 && !oldest.IsZero() {
			lag.Age = max(0, time.Since(oldest))
		}
		if read {
			s.Tables = append(s.Tables, lag)
		}
	}
	return s
}
