package source

import (
	"fmt"
	"sort"

	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Origins says where the rows of one batch came from, for a caller that finds faults of its own in them.
type Origins []origin

// origin is a run of rows, from first on, whose lines or rows follow one another in a file.
type origin struct {
	first int
	file  string
	// number is the line of the first row or, if typed, its row in the file.
	number int64
	typed  bool
	// partition is set for the messages of a topic, and number is then an offset.
	partition *message.Partition
}

// MessagePlace says which message a row came from.
type MessagePlace struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// Trace has Read call tell with the origins of each batch, before it yields the batch. That costs a count of lines.
func (s *Source) Trace(tell func(Origins)) { s.trace = tell }

// add notes that next starts at its row, unless the last run already leads there.
func (o *Origins) add(next origin) {
	if n := len(*o); n > 0 {
		if last := (*o)[n-1]; last.file == next.file && last.partition == next.partition &&
			last.number+int64(next.first-last.first) == next.number {
			return
		}
	}
	*o = append(*o, next)
}

// Locate gives r the file, and the line or row, of a row of the batch.
func (o Origins) Locate(r *Reject, row int) {
	run := o[sort.Search(len(o), func(i int) bool { return o[i].first > row })-1]
	run.number += int64(row - run.first)
	run.locate(r)
}

// locate gives r the place of the run's first row.
func (o origin) locate(r *Reject) {
	switch r.File, r.Line, r.Row = o.file, 0, 0; {
	case o.partition != nil:
		r.MessagePlace = &MessagePlace{o.partition.Topic, o.partition.Number, o.number}
	case o.typed:
		r.Row = o.number
	default:
		r.Line = o.number
	}
}

// Place says where the row is, for a message.
func (r Reject) Place() string {
	if r.MessagePlace != nil {
		return fmt.Sprintf("topic %s, partition %d, offset %d", r.Topic, r.Partition, r.Offset)
	}
	if r.Row > 0 {
		return fmt.Sprintf("%s, row %d", r.File, r.Row)
	}
	return fmt.Sprintf("%s, line %d", r.File, r.Line)
}
