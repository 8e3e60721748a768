// Package ipccheck checks the counts in Arrow IPC metadata before arrow-go reads it. arrow-go allocates
// by them unchecked, so one damaged byte could end the process in a way that nothing can recover from.
package ipccheck

import (
	"bufio"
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
	messageKind, messageHeader, messageBodySize, messageMetadata    = 1, 2, 3, 4
	footerSchema, footerDictionaries, footerBatches, footerMetadata = 1, 2, 3, 4
	schemaFields, schemaMetadata                                    = 1, 2
	fieldChildren, fieldMetadata                                    = 5, 6
	dictionaryData, batchVariadicCounts                             = 1, 4
	schemaKind, dictionaryKind, batchKind                           = 1, 2, 3
)

// table is a flatbuffer table. Its methods panic on anything out of bounds, and check recovers.
type table struct {
	flatbuffers.Table
	// left counts down the items that the buffer has room for, however they are shared.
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

func (t table) batch() {
	t.each(batchVariadicCounts, 8, func(offset flatbuffers.UOffsetT) { t.spend(t.GetInt64(offset)) })
}

// message checks a message's header and returns the size of its body.
func message(buf []byte) (body int64, err error) {
	err = check(buf, func(t table) {
		t.each(messageMetadata, 4, nil)
		switch t.GetByteSlot(vtable(messageKind), 0) {
		case schemaKind:
			t.child(messageHeader, table.schema)
		case dictionaryKind:
			t.child(messageHeader, func(d table) { d.child(dictionaryData, table.batch) })
		case batchKind:
			t.child(messageHeader, table.batch)
		}
		body = t.GetInt64Slot(vtable(messageBodySize), 0)
	})
	return body, err
}

// Stream passes an IPC stream through, and fails at a message that must not be decoded.
func Stream(r io.Reader) io.Reader { return &stream{src: r} }

type stream struct {
	src io.Reader
	// header has been checked and not passed on, and body counts the bytes that follow it.
	header []byte
	body   int64
}

func (s *stream) Read(p []byte) (n int, err error) {
	if len(s.header) == 0 && s.body <= 0 {
		if s.header, s.body, err = readHeader(s.src); err != nil {
			return 0, err
		}
	}
	if len(s.header) > 0 {
		n = copy(p, s.header)
		s.header = s.header[n:]
		return n, nil
	}
	n, err = s.src.Read(p[:min(int64(len(p)), s.body)])
	s.body -= int64(n)
	return n, err
}

// readHeader returns a message as far as its body. Old streams have no marker before the length.
func readHeader(r io.Reader) (header []byte, body int64, err error) {
	size := int32(-1)
	for size == -1 && len(header) < 8 {
		header = append(header, 0, 0, 0, 0)
		if _, err := io.ReadFull(r, header[len(header)-4:]); err != nil {
			return nil, 0, unexpected(err, len(header) > 4)
		}
		size = int32(binary.LittleEndian.Uint32(header[len(header)-4:]))
	}
	if size == 0 {
		return header, 0, nil
	}
	if size < 0 || size > MaxMetadata {
		return nil, 0, errDamaged
	}
	start := len(header)
	header = append(header, make([]byte, size)...)
	if _, err := io.ReadFull(r, header[start:]); err != nil {
		return nil, 0, unexpected(err, true)
	}
	body, err = message(header[start:])
	return header, body, err
}

func unexpected(err error, begun bool) error {
	if begun && err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure already
		return io.ErrUnexpectedEOF
	}
	return err
}

// File checks the footer of an IPC file, and the headers of the messages that it lists.
func File(r io.ReaderAt, size int64) error {
	var tail [10]byte
	if _, err := r.ReadAt(tail[:], max(0, size-10)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != "ARROW1" || length > min(MaxMetadata, size-10) {
		return errors.New("it has no footer")
	}
	footer := make([]byte, length)
	if _, err := r.ReadAt(footer, size-10-length); err != nil {
		return err
	}
	type block struct{ offset, header int64 }
	var blocks []block
	err := check(footer, func(t table) {
		t.child(footerSchema, table.schema)
		t.each(footerMetadata, 4, nil)
		for _, slot := range []int{footerDictionaries, footerBatches} {
			t.each(slot, 24, func(at flatbuffers.UOffsetT) {
				blocks = append(blocks, block{t.GetInt64(at), int64(t.GetInt32(at + 8))})
			})
		}
	})
	for i := 0; i < len(blocks) && err == nil; i++ {
		b := blocks[i]
		if b.offset < 0 || b.header < 0 || b.header > min(MaxMetadata, size-b.offset) {
			return errDamaged
		}
		_, _, err = readHeader(bufio.NewReaderSize(io.NewSectionReader(r, b.offset, b.header), int(b.header)))
	}
	return err
}
