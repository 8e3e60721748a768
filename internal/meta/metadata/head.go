package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Head is the two fields of a metadata file that say which table it belongs to and when it was written.
type Head struct {
	// UUID may be missing in format version 1.
	UUID      uuid.UUID
	UpdatedMs int64
}

// ReadHead reads a metadata file only as far as it must, which with the common writers is a few hundred bytes.
func ReadHead(ctx context.Context, s store.Store, file string) (head Head, err error) {
	err = readFile(ctx, s, file, func(plain io.Reader) error {
		if head, err = parseHead(plain); err != nil {
			return errs.Invalid("%s is not valid table metadata: %w", file, err)
		}
		return nil
	})
	return head, err
}

func parseHead(plain io.Reader) (head Head, err error) {
	d := json.NewDecoder(plain)
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return head, errors.New("it is not a JSON object")
	}
	for (head.UUID == uuid.Nil || head.UpdatedMs == 0) && d.More() {
		key, err := d.Token()
		if err != nil {
			return head, err
		}
		var into any = new(json.RawMessage)
		switch key {
		case "table-uuid":
			into = &head.UUID
		case "last-updated-ms":
			into = &head.UpdatedMs
		}
		if err := d.Decode(into); err != nil {
			return head, err
		}
	}
	if head.UpdatedMs == 0 {
		return head, errors.New("it has no last-updated-ms")
	}
	return head, nil
}
