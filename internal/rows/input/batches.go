package input

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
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
	out, taken := slices.Clone(own), make([]bool, len(known))
	names, spelled := columns.NewNames(known), map[string]bool{}
	for _, f := range own {
		spelled[f.Name] = true
	}
	for i, f := range own {
		match, err := names.Find(f.Name)
		if err != nil || taken[match] || known[match].Name != f.Name && spelled[known[match].Name] {
			continue
		}
		out[i], taken[match] = known[match], true
		if t := out[i].Type; schema.NestAlike(t, f.Type) {
			out[i].Type = schema.WithChildren(t, overlay(schema.Children(f.Type), schema.Children(t)))
		}
	}
	for i, k := range known {
		if !taken[i] {
			out = append(out, k)
		}
	}
	return out
}

func (in arrowInput) Read(ctx context.Context, sc *iceberg.Schema, _ func(source.Reject) error) iter.Seq2[arrow.RecordBatch, error] {
	conformer, err := source.NewConformer(sc)
	if err != nil {
		return seq.Fail[arrow.RecordBatch](err)
	}
	return seq.Map(in.batches, func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return conformer.Conform(batch)
	})
}

// Survey has nothing to find out: Arrow's schema is exact.
func (arrowInput) Survey(context.Context) error { return nil }

func (in arrowInput) Peek(ctx context.Context) (*iceberg.Schema, error) { return in.Infer(ctx, nil) }

func (arrowInput) HasEvents() bool { return false }

func (arrowInput) ApplyTo(debezium.Table) {}

func (arrowInput) Divert(columns.Rest) {}

func (arrowInput) Versions() []*iceberg.StructType { return nil }

func (arrowInput) Trace(func(source.Origins)) {}
