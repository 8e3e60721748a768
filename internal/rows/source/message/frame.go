package message

import (
	"encoding/binary"
	"time"
)

// A frame is its own length, the index of its partition, the offset, and the time in milliseconds. The key and the value
// follow, and then the name and the value of each header, all with their lengths. Frames never leave the process.
const frameHead = 4 + 4 + 8 + 8

var order = binary.LittleEndian

// AppendFrame adds a message to frames. partition is the index of its partition in the Layout that will read them.
func AppendFrame(frames []byte, partition int, m *Message) []byte {
	start := len(frames)
	frames = order.AppendUint64(frames, uint64(partition)<<32)
	frames = order.AppendUint64(order.AppendUint64(frames, uint64(m.Offset)), uint64(m.Time.UnixMilli()))
	frames = appendField(appendField(frames, m.Key), m.Value)
	for _, h := range m.Headers {
		frames = appendField(appendField(frames, []byte(h.Key)), h.Value)
	}
	order.PutUint32(frames[start:], uint32(len(frames)-start))
	return frames
}

// appendField writes 0 for nil, and otherwise one more than the length.
func appendField(frames, field []byte) []byte {
	if field == nil {
		return order.AppendUint32(frames, 0)
	}
	return append(order.AppendUint32(frames, uint32(len(field)+1)), field...)
}

func cutField(frame []byte) (field, rest []byte) {
	n := order.Uint32(frame)
	if n == 0 {
		return nil, frame[4:]
	}
	return frame[4 : 3+n : 3+n], frame[3+n:]
}

func frameLength(frames []byte) int { return int(order.Uint32(frames)) }

func framePlace(frames []byte) (partition int, offset int64) {
	return int(order.Uint32(frames[4:])), int64(order.Uint64(frames[8:]))
}

// readFrame fills in all of m but its partition and offset. m then points into the frame.
func readFrame(frame []byte, m *Message) {
	m.Time, m.Headers = time.UnixMilli(int64(order.Uint64(frame[16:]))), m.Headers[:0]
	m.Key, frame = cutField(frame[frameHead:])
	for m.Value, frame = cutField(frame); len(frame) > 0; {
		var name, value []byte
		name, frame = cutField(frame)
		value, frame = cutField(frame)
		m.Headers = append(m.Headers, Header{string(name), value})
	}
}
