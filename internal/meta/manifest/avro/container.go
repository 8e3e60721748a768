// Package avro reads and writes the Avro that manifests are made of: container files, and records field by field.
//
// General Avro libraries match fields by name and build a value for each. Iceberg matches them by field id, and a
// manifest is mostly small integers that can go straight to where they are needed.
//
// Every length in a file is checked before it is used, so damage gives an error and not a panic.
package avro

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

const (
	magic          = "Obj\x01"
	encryptedMagic = "AGS1"
	// maxBlock keeps a damaged length from exhausting memory.
	maxBlock = 256 << 20
	// blockSize is where a Writer cuts blocks, before compression.
	blockSize = 128 << 10
	// signature starts the otherwise random sync marker of a Writer's files. A tool that rewrites one picks a new
	// marker, and so shows that a checksum recorded for the file no longer holds.
	signature = "nilas"
)

// Checksum sums up a file's schema and its records, before compression. Avro's deflate codec has no checksum.
type Checksum uint32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// With returns the checksum after more data.
func (c Checksum) With(data []byte) Checksum {
	return Checksum(crc32.Update(uint32(c), castagnoli, data))
}

var errCut = errors.New("it ends too early")

// ErrEncrypted means that a file is one of Iceberg's encrypted streams.
var ErrEncrypted = errors.New("it is encrypted")

// Reader reads a container file block by block.
type Reader struct {
	// Header is the file's metadata, with its schema under "avro.schema".
	Header map[string]string
	// Checksum covers what has been read.
	Checksum Checksum

	in       *bufio.Reader
	sync     [16]byte
	raw, out bytes.Buffer
}

// NewReader reads a container file's header.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{Header: map[string]string{}, in: bufio.NewReaderSize(in, 16<<10)}
	start, err := r.read(int64(len(magic)))
	if err != nil {
		return nil, err
	}
	if string(start) == encryptedMagic {
		return nil, ErrEncrypted
	}
	if string(start) != magic {
		return nil, errors.New("it is not an Avro file")
	}
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	marker, err := r.read(int64(len(r.sync)))
	copy(r.sync[:], marker)
	r.Checksum = r.Checksum.With([]byte(r.Header["avro.schema"]))
	return r, err
}

// Ours reports whether a Writer wrote the file and no other tool has rewritten it.
func (r *Reader) Ours() bool { return bytes.HasPrefix(r.sync[:], []byte(signature)) }

func (r *Reader) readHeader() error {
	for {
		n, err := r.long()
		if err == nil && n < 0 {
			n = -n
			_, err = r.long()
		}
		if err != nil || n == 0 {
			return err
		}
		for range n {
			var pair [2]string
			for i := range pair {
				text, err := r.sized()
				if err != nil {
					return err
				}
				pair[i] = string(text)
			}
			r.Header[pair[0]] = pair[1]
		}
	}
}

func (r *Reader) long() (int64, error) {
	n, err := binary.ReadVarint(r.in)
	return n, cut(err)
}

// read returns the next n bytes, which are valid until the next read. It allocates only as bytes arrive.
func (r *Reader) read(n int64) ([]byte, error) {
	if n < 0 || n > maxBlock {
		return nil, fmt.Errorf("it states a length of %d bytes", n)
	}
	r.raw.Reset()
	r.raw.Grow(int(min(n, blockSize)) + bytes.MinRead)
	_, err := io.CopyN(&r.raw, r.in, n)
	return r.raw.Bytes(), cut(err)
}

func (r *Reader) sized() ([]byte, error) {
	n, err := r.long()
	if err != nil {
		return nil, err
	}
	return r.read(n)
}

func cut(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one is a failure of storage, and says more
		return errCut
	}
	return err
}

// Block returns the next block's record count and bytes, which are valid until the next call. At the end it returns io.EOF.
func (r *Reader) Block() (records int64, data []byte, err error) {
	if _, err := r.in.Peek(1); err != nil {
		return 0, nil, err
	}
	if records, err = r.long(); err != nil {
		return 0, nil, err
	}
	if data, err = r.sized(); err != nil {
		return 0, nil, err
	}
	var marker [16]byte
	if _, err := io.ReadFull(r.in, marker[:]); err != nil {
		return 0, nil, cut(err)
	}
	if marker != r.sync || records < 0 {
		return 0, nil, errors.New("a block is not framed as the header says")
	}
	if data, err = r.decompress(data); err != nil {
		return 0, nil, fmt.Errorf("a block cannot be decompressed: %s", err.Error()) // Only quoted, so that it cannot match io.EOF.
	}
	r.Checksum = r.Checksum.With(data)
	return records, data, nil
}

var inflaters = sync.Pool{New: func() any { return flate.NewReader(bytes.NewReader(nil)) }}

var unzstd = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlock))
})

func (r *Reader) decompress(data []byte) ([]byte, error) {
	switch codec := r.Header["avro.codec"]; codec {
	case "", "null":
		return data, nil
	case "deflate":
		inflater := inflaters.Get().(io.Reader)
		defer inflaters.Put(inflater)
		if err := inflater.(flate.Resetter).Reset(bytes.NewReader(data), nil); err != nil {
			return nil, err
		}
		r.out.Reset()
		_, err := r.out.ReadFrom(io.LimitReader(inflater, maxBlock))
		return r.out.Bytes(), err
	case "zstandard":
		decoder, err := unzstd()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(data, nil)
	case "snappy":
		end := len(data) - crc32.Size
		if n, err := s2.DecodedLen(data); err != nil || n > maxBlock || end < 0 {
			return nil, s2.ErrCorrupt
		}
		out, err := s2.Decode(nil, data[:end])
		if err == nil && crc32.ChecksumIEEE(out) != binary.BigEndian.Uint32(data[end:]) {
			err = s2.ErrCRC
		}
		return out, err
	default:
		return nil, fmt.Errorf("the codec %q is not supported", codec)
	}
}

// Writer writes a container file with deflate, which every reader takes. Between blocks it holds one block.
type Writer struct {
	// Checksum covers what has been flushed.
	Checksum Checksum

	out     io.Writer
	sync    [16]byte
	header  []byte // written with the first block
	block   []byte
	records int64
	length  int64
}

// NewWriter starts a file of records of the given schema.
func NewWriter(out io.Writer, schema string, header map[string]string) *Writer {
	w := &Writer{out: out, Checksum: Checksum(0).With([]byte(schema))}
	rand.Read(w.sync[copy(w.sync[:], signature):])
	all := map[string]string{"avro.schema": schema, "avro.codec": "deflate"}
	maps.Copy(all, header)
	w.header = AppendLong([]byte(magic), int64(len(all)))
	for _, key := range slices.Sorted(maps.Keys(all)) {
		w.header = AppendBytes(AppendBytes(w.header, key), all[key])
	}
	w.header = append(AppendLong(w.header, 0), w.sync[:]...)
	return w
}

// Append adds the record that encode appends to its argument.
func (w *Writer) Append(encode func([]byte) []byte) error {
	w.block = encode(w.block)
	if w.records++; len(w.block) >= blockSize {
		return w.Flush()
	}
	return nil
}

// Length is the number of bytes written so far.
func (w *Writer) Length() int64 { return w.length }

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, 4) // It fails only on an invalid level.
	return w
}}

// Flush writes what is pending. The file is complete after any Flush.
func (w *Writer) Flush() error {
	frame := w.header
	if w.records > 0 {
		var packed bytes.Buffer
		deflater := deflaters.Get().(*flate.Writer)
		defer deflaters.Put(deflater)
		deflater.Reset(&packed)
		_, err := deflater.Write(w.block)
		if err = errors.Join(err, deflater.Close()); err != nil {
			return err
		}
		frame = append(AppendBytes(AppendLong(frame, w.records), packed.Bytes()), w.sync[:]...)
	}
	w.Checksum = w.Checksum.With(w.block)
	w.header, w.block, w.records = nil, w.block[:0], 0
	w.length += int64(len(frame))
	_, err := w.out.Write(frame)
	return err
}

// AppendLong appends an int or a long. It also writes a union's branch and an array's item count.
func AppendLong(b []byte, n int64) []byte { return binary.AppendVarint(b, n) }

// AppendBytes appends bytes or a string.
func AppendBytes[T string | []byte](b []byte, v T) []byte {
	return append(AppendLong(b, int64(len(v))), v...)
}
