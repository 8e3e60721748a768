package props

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// The keys of a keyed table's settings. The value of SequenceFieldKey names a column, and so must follow a rename.
const (
	MergeEngineKey   = "nilas.merge-engine"
	SequenceFieldKey = "nilas.sequence-field"
	aggregatePrefix  = "nilas.aggregate."
)

// The merge engines.
const (
	Deduplicate   = "deduplicate"
	FirstRow      = "first-row"
	PartialUpdate = "partial-update"
	Aggregation   = "aggregation"
)

// The aggregate functions.
const (
	Sum         = "sum"
	Min         = "min"
	Max         = "max"
	First       = "first"
	Last        = "last"
	LastNonNull = "last-non-null"
)

// Keyed holds the settings that decide what becomes of several records of one key.
type Keyed struct {
	Engine string
	// Sequence is the id of the top-level column that orders the records of a key, or nil.
	Sequence *int
	// Aggregates has the function of each top-level column that names one, by id.
	Aggregates map[int]string
}

// ForKeyed returns the settings for upserts, or refuses those that do not suit the columns.
func ForKeyed(p iceberg.Properties, sc *iceberg.Schema) (Keyed, error) {
	r := reader{props: p, err: CheckSpelling(p, MergeEngineKey, SequenceFieldKey)}
	k := Keyed{Engine: r.word(MergeEngineKey), Aggregates: map[int]string{}}
	if name, set := p[SequenceFieldKey]; set {
		if f, ok := r.valueColumn(SequenceFieldKey, name, sc); ok {
			if k.Sequence = &f.ID; schema.KindOf(f.Type) == schema.Other {
				r.fail(errs.Invalid("table property %s: column %s is a %s, which has no order", SequenceFieldKey, syntax.Quote(name), schema.TypeName(f.Type)))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		name, isAggregate := strings.CutPrefix(key, aggregatePrefix)
		if !isAggregate {
			continue
		}
		function := r.word(key)
		switch f, ok := r.valueColumn(key, name, sc); {
		case !ok:
		case k.Sequence != nil && *k.Sequence == f.ID:
			r.fail(errs.Invalid("table property %s: column %s is the sequence field, which always takes its highest value", key, syntax.Quote(name)))
		case !applies(function, schema.KindOf(f.Type)):
			r.fail(errs.Invalid("table property %s: column %s is a %s, which has no %s", key, syntax.Quote(name), schema.TypeName(f.Type), function))
		default:
			k.Aggregates[f.ID] = function
		}
	}
	return k, r.err
}

// valueColumn finds the top-level column outside the key that a property names.
func (r *reader) valueColumn(key, name string, sc *iceberg.Schema) (iceberg.NestedField, bool) {
	fields := sc.Fields()
	i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == name })
	switch {
	case i < 0:
		r.fail(errs.Invalid("table property %s: there is no top-level column %s", key, syntax.Excerpt(name)))
	case schema.Narrow(fields[i:i+1], sc.IdentifierFieldIDs) != nil:
		r.fail(errs.Invalid("table property %s: column %s is part of the key, which is the same in all records of a row", key, syntax.Quote(name)))
	default:
		return fields[i], true
	}
	return iceberg.NestedField{}, false
}

func applies(function string, k schema.Kind) bool {
	switch function {
	case Sum:
		return k == schema.Int || k == schema.Long || k == schema.Decimal || k.Floating()
	case Min, Max:
		return k != schema.Other
	}
	return true
}

// KeyedOnly returns the properties that ForKeyed reads.
func KeyedOnly(p iceberg.Properties) iceberg.Properties {
	own := maps.Clone(p)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return key != MergeEngineKey && key != SequenceFieldKey && !strings.HasPrefix(key, aggregatePrefix)
	})
	return own
}
