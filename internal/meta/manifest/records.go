package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest/avro"
	"github.com/nilas-io/nilas/internal/store"
)

// ErrDamaged means that a manifest or manifest list is cut short or garbled.
var ErrDamaged = errors.New("damaged metadata")

// ErrMissing means that a manifest or manifest list does not exist. It matches ErrDamaged.
var ErrMissing = errs.Mark(ErrDamaged, "missing metadata")

// records steps through the records of a manifest or a manifest list.
type records struct {
	avro.Decoder
	*avro.Reader
	typ    *avro.Type
	object *store.Object
	what   string
	left   int64 // records of the current block
	// lastBlock is the size of the latest block, decompressed.
	lastBlock int
	// readErr is the error of the store, if any. It tells a failure of storage from a damaged file.
	readErr error
}

// open opens a manifest or a list, and reads its header. If the fields of the file's schema carry no ids, they get the
// ids that the same names have in the schema that standard returns.
func (t *Tree) open(ctx context.Context, kind, path string, standard func() string) (*records, error) {
	object, err := t.get(ctx, path)
	if errors.Is(err, errs.ErrNotFound) {
		// The error must not match ErrNotFound, which callers take to mean that the table does not exist.
		return nil, errs.Mark(ErrMissing, "%s %s does not exist: its snapshot has just expired, or the table is damaged", kind, path)
	} else if err != nil {
		return nil, err
	}
	r := &records{object: object, what: kind + " " + path}
	if r.Reader, err = avro.NewReader(r); err == nil {
		r.typ, err = t.parse(r.Header["avro.schema"], standard)
	}
	if err != nil {
		object.Close()
		if errors.Is(err, avro.ErrEncrypted) {
			return nil, errs.Unsupported("%s %s is encrypted, which is not supported", kind, path)
		}
		return nil, r.damaged("%w", err)
	}
	return r, nil
}

func (t *Tree) parse(text string, standard func() string) (*avro.Type, error) {
	if typ, ok := t.types.Load(text); ok {
		return typ.(*avro.Type), nil
	}
	typ, err := avro.Parse(text)
	if err != nil {
		return nil, err
	}
	if len(typ.Fields) > 0 && typ.Fields[0].ID < 0 {
		known, err := avro.Parse(standard())
		if err != nil {
			return nil, err
		}
		ids := map[string]int{"added_data_files_count": idListAddedFiles, "existing_data_files_count": idListExistFiles, "deleted_data_files_count": idListDeletedFiles}
		known.Walk(func(f *avro.Field) { ids[f.Name] = f.ID })
		typ.Walk(func(f *avro.Field) {
			if id, ok := ids[f.Name]; ok {
				f.ID = id
			}
		})
	}
	t.types.Store(text, typ)
	return typ, nil
}

func (r *records) Read(p []byte) (int, error) {
	n, err := r.object.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // readers return io.EOF itself
		r.readErr = err
	}
	return n, err
}

func (r *records) damaged(format string, args ...any) error {
	if r.readErr != nil {
		return r.readErr
	}
	return errs.Mark(ErrDamaged, "%s is damaged: %w; restore it, or roll back to a snapshot that does not use it", r.what, fmt.Errorf(format, args...))
}

// next moves to the next record, which the caller decodes. Once it returns false, err tells why.
func (r *records) next() bool {
	for r.left == 0 && r.Err == nil {
		if len(r.Data) > 0 {
			r.Fail("a block holds more than its records")
			break
		}
		var err error
		if r.left, r.Data, err = r.Block(); errors.Is(err, io.EOF) && r.readErr == nil {
			return false
		} else if err != nil {
			r.Fail("%w", err)
		}
		r.lastBlock = len(r.Data)
	}
	r.left--
	return r.Err == nil
}

// fresh reports whether the current record is the first of its block.
func (r *records) fresh() bool { return len(r.Data) == r.lastBlock }

// parses reports whether the rest of the block is laid out as the file's schema says.
func (r *records) parses() bool {
	trial := r.Decoder
	for n := r.left; n >= 0 && trial.Err == nil && len(trial.Data) > 0; n-- {
		trial.Skip(r.typ)
	}
	return trial.Err == nil && len(trial.Data) == 0
}

func (r *records) err() error {
	if r.Err != nil {
		return r.damaged("%w", r.Err)
	}
	return nil
}

// optionalLong reads a long that is never negative, and gives nil for a null.
func optionalLong(d *avro.Decoder, t *avro.Type) *int64 {
	if n := d.Long(t, -1); n >= 0 {
		return new(n)
	}
	return nil
}
