package read

import (
	"fmt"
	"math"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// leaf says how the pages of a wanted primitive are made from those of a column of the file. It never changes.
type leaf struct {
	id   int
	path string
	// node is the column that is read. It is nil if none has to be, for a top-level field that the file lacks.
	node *node
	// out describes the pages that are made. It has no type for a column that only lends its levels to a struct.
	out *column.Leaf
	// convert is nil if the values stay as they are.
	convert converter
	// levels has the wanted definition level for each of the file's. It is nil if they are the same.
	levels []uint8
	// required names the fields that must not be null, by the file's level at which they are.
	required map[uint8]string

	// constant and within are set for a field that the file lacks. within is the struct around that field, and constant
	// is what the field holds in each slot of the struct, as wanted levels and dictionary indices. node is then any
	// column of the struct, and is read only to learn where the struct's slots are.
	constant *column.Page
	within   *node
	// counter, if set, fills the nulls.
	counter *Counter
	// shredding is set for the value of a variant that has to be rebuilt. node is then the variant's metadata.
	shredding *shredding
}

// forbidden is the entry of leaf.levels for a level that means a null in a required field.
const forbidden = math.MaxUint8

// valueError is a value that is well formed, but that the wanted field cannot hold.
type valueError struct{ error }

func (l *leaf) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %q: %w", l.path, err)
}

// mapLevels gives definition levels of the file their wanted values, in place.
func (l *leaf) mapLevels(def []uint8) error {
	for i, level := range def {
		if def[i] = l.levels[level]; def[i] == forbidden {
			return valueError{fmt.Errorf("%q is required, but a row has a null in it", l.required[level])}
		}
	}
	return nil
}

// repeatConstant returns the rows of p, a page of the lending column, with the constant in each slot of the struct.
func (l *leaf) repeatConstant(p *column.Page) (*column.Page, error) {
	one, repeated := l.constant, l.out.MaxRep > 0
	out := &column.Page{Rows: p.Rows, Dict: one.Dict}
	if len(p.Def) == 0 {
		out.Def, out.Rep, out.Index = repeat(one.Def, p.Rows), repeat(one.Rep, p.Rows), repeat(one.Index, p.Rows)
	}
	for i, def := range p.Def {
		var rep uint8
		if len(p.Rep) > 0 {
			rep = p.Rep[i]
		}
		if rep > l.within.rep {
			continue
		}
		first := len(out.Def)
		if def >= l.within.def {
			out.Def, out.Rep, out.Index = append(out.Def, one.Def...), append(out.Rep, one.Rep...), append(out.Index, one.Index...)
		} else {
			out.Def, out.Rep = append(out.Def, def), append(out.Rep, one.Rep[:min(1, len(one.Rep))]...)
			if err := l.mapLevels(out.Def[first:]); err != nil {
				return nil, err
			}
		}
		if repeated {
			out.Rep[first] = rep
		}
	}
	if !repeated && l.out.CountValues(out.Def) == out.Rows {
		out.Def = out.Def[:0]
	}
	// Booleans never have a dictionary.
	if l.out.Element.Type == format.Boolean {
		out.Resolve()
	}
	return out, nil
}

// repeat returns n copies of some elements, in a pooled buffer.
func repeat[T uint8 | int32](some []T, n int) []T {
	if len(some) == 0 {
		return nil
	}
	all := column.Take[T](n * len(some))[:n*len(some)]
	for done := copy(all, some); done < len(all); done *= 2 {
		copy(all[done:], all[:done])
	}
	return all
}
