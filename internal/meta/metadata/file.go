package metadata

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// ErrDamaged means that a table's metadata file is missing or cannot be parsed. It matches errs.ErrInvalidInput.
var ErrDamaged = errs.Invalid("damaged table metadata")

// Read reads a metadata file, which may be compressed. The budget may be nil.
func Read(ctx context.Context, s store.Store, file string, b *budget.Budget) (*Table, error) {
	return ReadSharing(ctx, s, file, nil, b)
}

// ReadSharing is Read for another version of a known table, with which the result shares the snapshots that both have.
// Only the other snapshots count against the budget. The known version may be nil.
func ReadSharing(ctx context.Context, s store.Store, file string, known *Table, b *budget.Budget) (t *Table, err error) {
	err = readFile(ctx, s, file, func(plain io.Reader) error {
		scan := newScan(known, b)
		scan.source = plain
		t = scan.table()
		scan.end()
		return scan.failure(file, b)
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// ReadAnswer is ReadSharing for the answer of a REST catalog, which has the table in its field "metadata". It decodes
// the answer's other fields into others. An answer without that field gives a nil table. An error that matches neither
// ErrDamaged, errors.ErrUnsupported nor errs.ErrBudget is about the answer and not about the table.
func ReadAnswer(answer io.Reader, known *Table, b *budget.Budget, others any) (t *Table, err error) {
	scan, fields, file := newScan(known, b), object{}, "the catalog's answer"
	scan.source = answer
	for name := range scan.names {
		if name != "metadata" {
			fields[name] = scan.field()
		} else if t = scan.table(); t == nil {
			_ = json.Unmarshal(fields["metadata-location"], &file) // It may be missing, or come later.
			return nil, scan.failure(file, b)
		}
	}
	if scan.end(); errors.Is(scan.err, errTooLarge) {
		return nil, scan.failure(file, b)
	} else if scan.err != nil {
		return nil, scan.err
	}
	return t, json.Unmarshal([]byte(fields.text()), others)
}

// readFile gives the JSON of a metadata file to read. A failure of storage takes the place of read's error, so that it
// does not pass for damage.
func readFile(ctx context.Context, s store.Store, file string, read func(plain io.Reader) error) error {
	obj, err := s.Get(ctx, file, store.Range{})
	if err != nil {
		return err
	}
	defer obj.Close()
	source := &WatchedReader{Reader: obj, Size: obj.Size}
	plain, err := unpack(source)
	if err != nil {
		err = errs.Mark(ErrDamaged, "table metadata %s is damaged: %w", file, err)
	} else {
		defer plain.Close()
		err = read(plain)
	}
	if source.Err != nil {
		return fmt.Errorf("table metadata %s: %w", file, source.Err)
	}
	return err
}

// WatchedReader remembers a failure of the reader below it. After a parser has failed, the caller can thereby tell a
// failure of storage or of the network from damage.
type WatchedReader struct {
	io.Reader
	// Size is how many bytes are still to come at least.
	Size int64
	// Err is the reader's failure, if it has had one.
	Err error
}

func (r *WatchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.Size -= int64(n); errors.Is(err, io.EOF) && r.Size > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.Err = err
	}
	return n, err
}

// unpack recognizes compression by the first bytes, since writers disagree on the names of compressed files.
func unpack(r io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReader(r)
	magic, _ := in.Peek(4) // A shorter file is not compressed.
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(in)
	case bytes.HasPrefix(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}

const (
	fileSuffix = ".metadata.json"
	gzipMark   = ".gz"
)

// IsFile reports whether a path has the name of a metadata file.
func IsFile(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, gzipMark), fileSuffix)
}

// NextNumber returns the number of the file after 00007-uuid.metadata.json or v7.metadata.json. After a file with any
// other name, the count starts again at 0.
func NextNumber(previous string) int {
	digits := strings.TrimPrefix(path.Base(previous), "v")
	if end := strings.IndexAny(digits, "-."); end > 0 {
		if n, err := strconv.ParseUint(digits[:end], 10, 31); err == nil {
			return int(n) + 1
		}
	}
	return 0
}

// Dir returns the directory for new metadata files and manifests.
func (t *Table) Dir() string {
	return store.Resolve(t.location, cmp.Or(t.properties[props.MetadataPathKey], "metadata"))
}

// Write durably writes this version as the file that follows previous, which is "" for a table's first file. It returns
// the new file's path, which contains the unique id.
func (t *Table) Write(ctx context.Context, s store.Store, previous, id string) (string, error) {
	suffix := fileSuffix
	switch codec := t.properties[props.MetadataCodecKey]; strings.ToLower(codec) {
	case "", "none":
	case "gzip":
		suffix = gzipMark + suffix
	default:
		return "", errs.Unsupported("%s=%s is not supported: use none or gzip", props.MetadataCodecKey, codec)
	}
	file := store.Join(t.Dir(), fmt.Sprintf("%05d-%s%s", NextNumber(previous), id, suffix))
	return file, writeJSON(ctx, s, file, t.Encode)
}

// writeJSON compresses the file if its name says so.
func writeJSON(ctx context.Context, s store.Store, file string, encode func(io.Writer) error) error {
	return store.Write(ctx, s, file, func(w store.Writer) error {
		if !strings.Contains(path.Base(file), gzipMark) {
			return encode(w)
		}
		packer := gzip.NewWriter(w)
		return cmp.Or(encode(packer), packer.Close())
	})
}
