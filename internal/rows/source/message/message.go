// Package message turns messages, such as Kafka's, into rows. It knows no client and no table.
//
// Messages wait for their commit as frames, which keep each one's bounds and place. A Layout reads the frames as
// package source reads the blocks of a text file, and a Decoder makes the rows of one message. So a bad message never
// affects the next, and a replayed one is skipped without being parsed.
package message

import (
	"fmt"
	"time"
)

// Partition is one log of messages. One without a Topic is a file or a pipe, whose offsets are line numbers.
type Partition struct {
	Topic string `json:"topic"`
	// TopicID tells the topic from an earlier one of the same name. It is empty if the broker has no ids.
	TopicID string `json:"topic-id"`
	Number  int32  `json:"number"`
	// File is the name of a file or a pipe.
	File string `json:"-"`
}

func (p Partition) String() string { return fmt.Sprintf("topic %s, partition %d", p.Topic, p.Number) }

// Message is one record of a partition.
type Message struct {
	Partition
	Offset int64
	// Time is zero if the message has none.
	Time time.Time
	// Key is nil if there is none. A message whose Value is nil is a tombstone.
	Key, Value []byte
	Headers    []Header
}

// Header is a name and a value that travel beside a message. Value may be nil.
type Header struct {
	Key   string
	Value []byte
}

// Batch is the next messages of one partition, in order. It may have none.
type Batch struct {
	Partition
	Messages []Message
	// Next is the offset after all that has been read. Transaction markers, aborted records and the gaps of compaction
	// can put it well past the last message.
	Next int64
}
