// Package ipccheck checks the counts in Arrow IPC metadata before arrow-go reads it. arrow-go allocates
// by them unchecked, so one damaged byte could end the process in a way that nothing can recover from.
package ipccheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"
)

// MaxMetadata is the size of the largest message header or footer.
const MaxMetadata = 16 << 20

const maxDepth = 128

var errDamaged = errors.New("its metadata is malformed")

// The slots of Arrow's flatbuffer tables, and the kinds of message.
const (
	messageVersion, messageKind, messageHeader, messageBodySize, messageMetadata = 0, 1, 2, 3, 4
	footerVersion, footerSchema, footerDictionaries, footerBatches               = 0, 1, 2, 3
	batchRows, batchNodes, batchBuffers, batchCompression, batchVariadicCounts   = 0, 1, 2, 3, 4
	schemaFields, schemaMetadata                                                 = 1, 2
	fieldChildren, fieldMetadata                                                 = 5, 6
	dictionaryData, compressionCodec, zstdCodec                                  = 1, 0, 1
	schemaKind, dictionaryKind, batchKind                                        = 1, 2, 3
)

// table is a flatbuffer table. Its methods panic on anything out of bounds, and check recovers.
type table struct {
	flatbuffers.Table
	// left is how many more items may be visited. It starts at the buffer's length, so that tables which share their
	// children cannot multiply the work.
	left *int64
}

func check(buf []byte, visit func(root table)) (err error) {
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
	}()
	visit(table{flatbuffers.Table{Bytes: buf}, new(int64(len(buf)))}.at(0))
	return nil
}

func (t table) at(offset flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(offset)}, t.left}
}

func vtable(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t table) child(slot int, visit func(table)) {
	if offset := flatbuffers.UOffsetT(t.Offset(vtable(slot))); offset != 0 {
		visit(t.at(t.Pos + offset))
	}
}

func (t table) spend(n int64) {
	if *t.left -= n; n < 0 || *t.left < 0 {
		panic(errDamaged)
	}
}

// each visits the offsets of a vector's items.
func (t table) each(slot, width int, visit func(flatbuffers.UOffsetT)) {
	offset := flatbuffers.UOffsetT(t.Offset(vtable(slot)))
	if offset == 0 {
		return
	}
	n := t.VectorLen(offset)
	t.spend(int64(n))
	for i := 0; i < n && visit != nil; i++ {
		visit(t.Vector(offset) + flatbuffers.UOffsetT(i*width))
	}
}

func (t table) fields(slot, metadata, depth int) {
	if depth > maxDepth {
		panic(errDamaged)
	}
	t.each(metadata, 4, nil)
	t.each(slot, 4, func(offset flatbuffers.UOffsetT) { t.at(offset).fields(fieldChildren, fieldMetadata, depth+1) })
}

func (t table) schema() { t.fields(schemaFields, schemaMetadata, 0) }

// Message is a message whose body is yet to be read. One that ends a stream has only a length of 0 in its Header.
type Message struct {
	Header []byte
	Body   int64
	// Batch is nil unless the message is a record batch.
	Batch *Batch
}

// parse checks the flatbuffer in a message's header.
func (m *Message) parse(buf []byte) error {
	return check(buf, func(t table) {
		t.each(messageMetadata, 4, nil)
		version := t.GetInt16Slot(vtable(messageVersion), 0)
		switch t.GetByteSlot(vtable(messageKind), 0) {
		case schemaKind:
			t.child(messageHeader, table.schema)
		case dictionaryKind:
			t.child(messageHeader, func(d table) { d.child(dictionaryData, func(b table) { b.batch(version) }) })
		case batchKind:
			t.child(messageHeader, func(b table) { m.Batch = b.batch(version) })
		}
		if m.Body = t.GetInt64Slot(vtable(messageBodySize), 0); m.Body < 0 {
			panic(errDamaged)
		}
	})
}

// With returns the whole message. It reads no more of body than the message has.
func (m *Message) With(body io.Reader) io.Reader {
	return io.MultiReader(bytes.NewReader(m.Header), io.LimitReader(body, m.Body))
}

// Stream passes an IPC stream through, and fails at a message that must not be decoded.
func Stream(r io.Reader) io.Reader {
	return Join(func() (io.Reader, error) {
		m, err := Next(r)
		return m.With(r), err
	})
}

// Join returns one stream of the messages that next opens, until next fails or returns io.EOF. It opens a message
// only when bytes beyond the one before are asked for.
func Join(next func() (io.Reader, error)) io.Reader { return &joined{next, bytes.NewReader(nil)} }

type joined struct {
	next    func() (io.Reader, error)
	message io.Reader
}

func (j *joined) Read(p []byte) (int, error) {
	for {
		n, err := j.message.Read(p)
		if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		next, err := j.next()
		if err != nil {
			return 0, err
		}
		j.message = next
	}
}

// Next reads and checks a message as far as its body. Old streams have no marker before the length.
func Next(r io.Reader) (Message, error) {
	var header []byte
	size := int32(-1)
	for size == -1 && len(header) < 8 {
		header = append(header, 0, 0, 0, 0)
		if _, err := io.ReadFull(r, header[len(header)-4:]); err != nil {
			return Message{}, unexpected(err, len(header) > 4)
		}
		size = int32(binary.LittleEndian.Uint32(header[len(header)-4:]))
	}
	if size == 0 {
		return Message{Header: header}, nil
	}
	if size < 0 || size > MaxMetadata {
		return Message{}, errDamaged
	}
	start := len(header)
	header = append(header, make([]byte, size)...)
	if _, err := io.ReadFull(r, header[start:]); err != nil {
		return Message{}, unexpected(err, true)
	}
	m := Message{Header: header}
	err := m.parse(header[start:])
	return m, err
}

func unexpected(err error, begun bool) error {
	if begun && err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure already
		return io.ErrUnexpectedEOF
	}
	return err
}
