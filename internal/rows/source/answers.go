package source

import (
	"bytes"
	"context"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// OpenBytes is Open for input that the caller holds. Errors call it by name.
func OpenBytes(ctx context.Context, c Config, name string, data []byte) (*Source, error) {
	c.Stdin = bytes.NewReader(data)
	s, err := Open(ctx, c, "-")
	if err == nil {
		s.files[0].path = name
	}
	return s, err
}

// Own returns the fields that Infer would, without those that only known has. Every column of known keeps its type,
// even one whose type is still open.
func (s *Source) Own(ctx context.Context, known *iceberg.Schema) ([]iceberg.NestedField, error) {
	known = iceberg.NewSchema(0, schema.Settle(known.Fields(), func(int) bool { return true })...)
	all, err := s.Infer(ctx, known)
	if err != nil {
		return nil, err
	}
	return all.Fields()[:len(s.columns(known.Fields()))], nil
}
