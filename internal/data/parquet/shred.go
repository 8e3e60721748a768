package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// check reports a batch that is not in the canonical Arrow form of the layout's schema.
func (l *Layout) check(batch arrow.RecordBatch) error {
	fields := l.Schema.Fields()
	if int(batch.NumCols()) != len(fields) {
		return errs.Invalid("a batch has %d columns, but the table has %d", batch.NumCols(), len(fields))
	}
	for i, f := range fields {
		want, err := schema.ArrowType(f.Type)
		if err != nil {
			return err
		}
		if got := batch.Column(i).DataType(); !sameStorage(want, got) {
			return errs.Invalid("column %q is %s in a batch, but must be %s", f.Name, got, want)
		}
	}
	return nil
}

// sameStorage is type equality without names, metadata and nullability.
func sameStorage(a, b arrow.DataType) bool {
	x, nested := a.(arrow.NestedType)
	y, ok := b.(arrow.NestedType)
	if !nested || !ok {
		return arrow.TypeEqual(a, b)
	}
	return a.ID() == b.ID() && slices.EqualFunc(x.Fields(), y.Fields(), func(f, g arrow.Field) bool { return sameStorage(f.Type, g.Type) })
}

// shredder turns one leaf of one batch into levels and values.
type shredder struct {
	leaf *Leaf
	*vector
	// rows is the number that the vector holds.
	rows int
	// arrays has the array for each node of the leaf's path. A repeated node shares its parent's.
	arrays []arrow.Array
	// appendValue appends element i of the last array in PLAIN.
	appendValue func(dst []byte, i int) []byte
	// fixed is the elements of the last array, if they are PLAIN as they are.
	fixed []byte
}

func (s *shredder) bind(arr arrow.Array) {
	for i, n := range s.leaf.path {
		if i > 0 && n.Repetition != footer.Repeated {
			switch parent := arr.(type) {
			case *array.Struct:
				arr = parent.Field(n.child)
			case *array.Map:
				arr = parent.ListValues().(*array.Struct).Field(n.child)
			case *array.List:
				arr = parent.ListValues()
			}
		}
		s.arrays = append(s.arrays, arr)
	}
	width := s.leaf.width
	switch a := arr.(type) {
	case *array.String:
		s.appendValue = func(dst []byte, i int) []byte { return appendPrefixed(dst, a.Value(i)) }
	case *array.Binary:
		s.appendValue = func(dst []byte, i int) []byte { return appendPrefixed(dst, a.Value(i)) }
	case *array.Boolean:
		s.appendValue = func(dst []byte, i int) []byte {
			if a.Value(i) {
				return append(dst, 1)
			}
			return append(dst, 0)
		}
	case *array.Decimal128:
		s.appendValue = func(dst []byte, i int) []byte {
			var v [16]byte
			binary.LittleEndian.PutUint64(v[:], a.Value(i).LowBits())
			binary.LittleEndian.PutUint64(v[8:], uint64(a.Value(i).HighBits()))
			if s.leaf.element.Type == footer.FixedLenByteArray {
				slices.Reverse(v[:width])
			}
			return append(dst, v[:width]...)
		}
	default:
		if values := arr.Data().Buffers()[1]; values != nil && arr.Len() > 0 {
			s.fixed = values.Bytes()[arr.Data().Offset()*width:]
		}
		s.appendValue = func(dst []byte, i int) []byte { return append(dst, s.fixed[i*width:(i+1)*width]...) }
	}
}

func appendPrefixed[T string | []byte](dst []byte, v T) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(v))), v...)
}

// shred appends rows [from, to). A null in a required field is an error.
func (s *shredder) shred(from, to int) error {
	l, arr := s.leaf, s.arrays[0]
	s.reserve(from, to)
	plain := len(s.arrays) == 1 && arr.NullN() == 0
	if plain || len(s.arrays) == 1 && l.maxDef == 1 {
		from = s.shredFlat(from, to)
	}
	for i := from; i < to; i++ {
		if plain {
			s.data = s.appendValue(s.data, i)
		} else if err := s.walk(0, i, 0, 0, 0); err != nil {
			return err
		}
		s.rows++
		if !l.spaced() {
			s.starts = append(s.starts, uint32(len(s.data)))
		}
		if l.maxRep > 0 {
			s.levels = append(s.levels, uint32(len(s.rep)))
		}
	}
	if l.maxRep == 0 && len(s.def) > 0 {
		s.def = defined(s.def, s.rows, l)
	}
	if max(len(s.data), len(s.rep)) > math.MaxUint32 {
		return errRowTooLarge
	}
	return nil
}

// bytesArray is one of strings or binary.
type bytesArray interface {
	ValueOffsets() []int32
	ValueBytes() []byte
}

// shredFlat takes rows of a top-level leaf, and returns the first that it leaves: to, or from if it does not know the type.
func (s *shredder) shredFlat(from, to int) int {
	l, arr := s.leaf, s.arrays[0]
	values, variable := arr.(bytesArray)
	if !variable && s.fixed == nil || from == to {
		return from
	}
	// def stays nil without nulls. With them, a bit of the array is a level of the leaf.
	var def []uint8
	if valid, first := arr.NullBitmapBytes(), arr.Data().Offset()+from; arr.NullN() > 0 && bitutil.CountSetBits(valid, first, to-from) < to-from {
		s.def = appendRun(appendRun(s.def, l.maxDef, s.rows-len(s.def)), 0, to-from)
		def = s.def[s.rows:]
		for i := range def {
			def[i] = valid[(first+i)>>3] >> ((first + i) & 7) & 1
		}
	}
	s.rows += to - from
	if !variable {
		s.data = append(s.data, s.fixed[from*l.width:to*l.width]...)
		return to
	}
	offsets, data, starts := values.ValueOffsets(), s.data, s.starts
	text, base := values.ValueBytes(), offsets[0]
	offsets = offsets[from : to+1]
	for i, end := range offsets[1:] {
		if def == nil || def[i] != 0 {
			data = appendPrefixed(data, text[offsets[i]-base:end-base])
		}
		starts = append(starts, uint32(len(data)))
	}
	s.data, s.starts = data, starts
	return to
}

// reserve makes room for the rows, exactly where that is cheap to know.
func (s *shredder) reserve(from, to int) {
	l, rows := s.leaf, to-from
	if l.spaced() {
		s.data = slices.Grow(s.data, rows*l.width)
		return
	}
	if s.rows == 0 {
		s.starts = []uint32{0}
		s.levels = make([]uint32, min(l.maxRep, 1))
	}
	s.starts = slices.Grow(s.starts, rows)
	if a, ok := s.arrays[0].(*array.List); ok && s.fixed != nil && l.maxRep == 1 && rows > 0 {
		first, _ := a.ValueOffsets(from)
		_, end := a.ValueOffsets(to - 1)
		values := int(end - first)
		s.data, s.rep, s.def = slices.Grow(s.data, values*l.width), slices.Grow(s.rep, values+rows), slices.Grow(s.def, values+rows)
	}
	if a, ok := s.arrays[0].(bytesArray); ok && rows > 0 {
		offsets := a.ValueOffsets()
		s.data = slices.Grow(s.data, lengthSize*rows+int(offsets[to]-offsets[from]))
	}
}

// walk shreds element i of the array at a depth of the path. rep is the level that its first value
// repeats at; def and lists count the defined and the repeated nodes above it.
func (s *shredder) walk(depth, i int, rep, def, lists uint8) error {
	n, arr := &s.leaf.path[depth], s.arrays[depth]
	if n.Repetition == footer.Repeated {
		from, to := arr.(array.ListLike).ValueOffsets(i)
		if from == to {
			s.null(rep, def)
		} else if s.fixed != nil && depth+2 == len(s.arrays) && s.present(int(from), int(to)) {
			s.data = append(s.data, s.fixed[int(from)*s.leaf.width:int(to)*s.leaf.width]...)
			s.rep = appendRun(append(s.rep, rep), lists+1, int(to-from)-1)
			s.def = appendRun(s.def, s.leaf.maxDef, int(to-from))
			return nil
		}
		for j := from; j < to; j, rep = j+1, lists+1 {
			if err := s.walk(depth+1, int(j), rep, def+1, lists+1); err != nil {
				return err
			}
		}
		return nil
	}
	if n.Repetition == footer.Optional {
		if arr.IsNull(i) {
			s.null(rep, def)
			return nil
		}
		def++
	} else if arr.IsNull(i) {
		return errs.Invalid("column %q is required, but a row has a null in it", n.column)
	}
	if depth+1 < len(s.arrays) {
		return s.walk(depth+1, i, rep, def, lists)
	}
	if s.data = s.appendValue(s.data, i); lists > 0 {
		s.rep, s.def = append(s.rep, rep), append(s.def, def)
	}
	return nil
}

// present reports whether no element in a range of the last array is null.
func (s *shredder) present(from, to int) bool {
	arr := s.arrays[len(s.arrays)-1]
	return arr.NullN() == 0 || bitutil.CountSetBits(arr.NullBitmapBytes(), arr.Data().Offset()+from, to-from) == to-from
}

// appendRun appends n equal levels.
func appendRun(levels []uint8, level uint8, n int) []uint8 {
	levels = slices.Grow(levels, n)
	run := levels[len(levels):][:n]
	if n > 0 {
		run[0] = level
	}
	for done := 1; done < n; done *= 2 {
		copy(run[done:], run[:done])
	}
	return levels[:len(levels)+n]
}

func (s *shredder) null(rep, def uint8) {
	if s.leaf.maxRep > 0 {
		s.rep, s.def = append(s.rep, rep), append(s.def, def)
		return
	}
	s.def = append(defined(s.def, s.rows, s.leaf), def)
	s.data = append(s.data, make([]byte, s.leaf.width)...)
}
