package ingest

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// Batches is the input of Arrow batches in any types that convert without loss. It is read once. The
// table's format version decides whether a new column can keep nanoseconds.
func Batches(sc *arrow.Schema, batches iter.Seq2[arrow.RecordBatch, error], formatVersion int) Input {
	return arrowInput{sc, batches, formatVersion}
}

type arrowInput struct {
	schema        *arrow.Schema
	batches       iter.Seq2[arrow.RecordBatch, error]
	formatVersion int
}

func (in arrowInput) Infer(_ context.Context, known *iceberg.Schema) (*iceberg.Schema, error) {
	own, err := schema.FromArrow(in.schema, in.formatVersion)
	if err != nil || known == nil {
		return own, err
	}
	return schema.New(overlay(own.Fields(), known.Fields()))
}

// overlay returns own with the names and types of the known fields that match, then the other known ones.
func overlay(own, known []iceberg.NestedField) []iceberg.NestedField {
	out, rest := slices.Clone(own), []iceberg.NestedField(nil)
	for _, k := range known {
		i := slices.IndexFunc(own, func(f iceberg.NestedField) bool { return f.Name == k.Name })
		if i < 0 {
			i = slices.IndexFunc(own, func(f iceberg.NestedField) bool {
				exact := slices.ContainsFunc(known, func(o iceberg.NestedField) bool { return o.Name == f.Name })
				return !exact && strings.EqualFold(strings.TrimSpace(f.Name), strings.TrimSpace(k.Name))
			})
		}
		if i < 0 {
			rest = append(rest, k)
			continue
		}
		if children := schema.Children(k.Type); len(children) > 0 && schema.KindOf(k.Type) == schema.KindOf(own[i].Type) {
			k.Type = schema.WithChildren(k.Type, overlay(schema.Children(own[i].Type), children))
		}
		out[i] = k
	}
	return append(out, rest...)
}

func (in arrowInput) Read(ctx context.Context, sc *iceberg.Schema, _ func(source.Reject) error) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		conformer, err := source.NewConformer(sc)
		if err != nil {
			yield(nil, err)
			return
		}
		for batch, err := range in.batches {
			if err == nil {
				err = ctx.Err()
			}
			if err == nil {
				batch, err = conformer.Conform(batch)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// Survey has nothing to find out: Arrow's schema is exact.
func (arrowInput) Survey(context.Context) error { return nil }
