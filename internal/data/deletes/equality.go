package deletes

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/records"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// keyOverhead is what a map spends on a key beyond its bytes.
const keyOverhead = 48

// keySet holds the rows of equality delete files, encoded by keyEncoder.
type keySet map[string]struct{}

// keyGroup holds the equality deletes that compare the same columns.
type keyGroup struct {
	ids  []int
	sets []keySet
}

func (l *Loader) addKeys(ctx context.Context, s *Set, file schema.DataFile, r Request) error {
	ids := slices.Compact(slices.Sorted(slices.Values(file.EqualityIDs)))
	if len(ids) == 0 || r.Keys == nil {
		return errs.Invalid("%s holds equality deletes, but the columns to compare are not named", file.Path)
	}
	if err := l.expect(s, file.Rows*keyOverhead, r); err != nil {
		return err
	}
	// A key that the file lacked would be read as null or its default, and delete the wrong rows.
	sc := iceberg.NewSchema(0, required(schema.Narrow(r.Keys.Fields(), ids))...)
	set, size, err := cached(ctx, &l.cache, file.Path+"\x00"+schema.FormatSchema(sc), func() (keySet, int64, error) {
		return l.readKeys(ctx, file, ids, records.Options{Schema: sc, Mapping: r.Mapping})
	})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.groups, func(g *keyGroup) bool { return slices.Equal(g.ids, ids) })
	if i < 0 {
		i, s.groups = len(s.groups), append(s.groups, &keyGroup{ids: ids})
	}
	s.groups[i].sets = append(s.groups[i].sets, set)
	s.size += size
	return l.expect(s, 0, r)
}

func (l *Loader) readKeys(ctx context.Context, file schema.DataFile, ids []int, o records.Options) (keySet, int64, error) {
	f, err := l.open(ctx, file)
	if err != nil {
		return nil, 0, err
	}
	set, size := make(keySet, file.Rows), int64(0)
	for batch, err := range f.Read(ctx, o) {
		if err != nil {
			return nil, 0, err
		}
		encode, err := keyEncoder(o.Schema, batch.RecordBatch, ids)
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", file.Path, err)
		}
		for i := range int(batch.NumRows()) {
			key := encode(i)
			set[string(key)] = struct{}{}
			size += int64(len(key)) + keyOverhead
		}
		if size > l.budget.Limit() {
			return nil, 0, l.budget.TooSmall("holding the keys of "+file.Path, size/(batch.First+batch.NumRows())*file.Rows)
		}
	}
	return set, size, nil
}

// unionSize returns what one set of all keys would take, and whether building it costs less than
// looking each of rows rows up in every set.
func (g *keyGroup) unionSize(rows int64) (size int64, worthwhile bool) {
	var keys int64
	for _, set := range g.sets {
		keys += int64(len(set))
	}
	return keys * keyOverhead, 3*keys < rows*int64(len(g.sets)-1)
}

func (g *keyGroup) unite() {
	union := keySet{}
	for _, set := range g.sets {
		maps.Copy(union, set)
	}
	g.sets = []keySet{union}
}

func (g *keyGroup) apply(keys *iceberg.Schema, batch arrow.RecordBatch, keep []bool) error {
	encode, err := keyEncoder(keys, batch, g.ids)
	if err != nil {
		return err
	}
	for i := range keep {
		if !keep[i] {
			continue
		}
		key := encode(i)
		for _, set := range g.sets {
			if _, deleted := set[string(key)]; deleted {
				keep[i] = false
				break
			}
		}
	}
	return nil
}

// keyEncoder returns a function that gives equal bytes for equal rows, where null equals null and
// nothing else. The bytes are valid until the next call.
func keyEncoder(keys *iceberg.Schema, batch arrow.RecordBatch, ids []int) (func(row int) []byte, error) {
	types, paths := make([]iceberg.Type, len(ids)), make([][]arrow.Array, len(ids))
	for i, id := range ids {
		c, found := schema.ColumnByID(keys, id)
		if paths[i] = schema.Locate(batch, id); !found || paths[i] == nil || schema.KindOf(c.Type) == schema.Other {
			return nil, errs.Invalid("equality deletes compare field %d, which is not a primitive column outside lists and maps", id)
		}
		types[i] = c.Type
	}
	var key, scratch []byte
	return func(row int) []byte {
		key = key[:0]
		for i, path := range paths {
			var v schema.Value
			if !slices.ContainsFunc(path[1:], func(parent arrow.Array) bool { return parent.IsNull(row) }) {
				v = schema.ValueAt(scratch, path[0], row)
			}
			if v != nil {
				scratch, v = v, schema.Widen(types[i], v)
			}
			key = schema.AppendKey(key, v)
		}
		return key
	}, nil
}
