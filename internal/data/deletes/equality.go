package deletes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// keyOverhead is what a map spends on a key beyond its bytes.
const keyOverhead = 64

// keySet holds the rows of equality delete files, encoded by keyEncoder.
type keySet map[string]struct{}

// keyGroup holds the equality deletes that compare the same columns.
type keyGroup struct {
	ids   []int
	files []schema.DataFile
	// columns is the schema in which the files are read. form spells that schema, and is appended to a file's path in
	// the cache and the index, since the same file gives other keys when it is read as other types.
	columns *iceberg.Schema
	form    string

	// The keys are in sets, in the sets of a directory or, if they do not fit in memory, spilled.
	sets      []keySet
	directory *directory
	spilled   *spilledKeys
}

// group adds an equality delete file to the group that compares the same columns, and creates that group if needed.
func (s *Set) group(file schema.DataFile) error {
	ids := slices.Compact(slices.Sorted(slices.Values(file.EqualityIDs)))
	if len(ids) == 0 || s.keys == nil {
		return errs.Invalid("%s holds equality deletes, but the columns to compare are not named", file.Path)
	}
	i := slices.IndexFunc(s.groups, func(g *keyGroup) bool { return slices.Equal(g.ids, ids) })
	if i < 0 {
		// A key that a file lacked would be read as null or its default, and delete the wrong rows.
		columns := iceberg.NewSchema(0, required(schema.Narrow(s.keys.Fields(), ids))...)
		i, s.groups = len(s.groups), append(s.groups, &keyGroup{ids: ids, columns: columns, form: "\x00" + schema.FormatSchema(columns)})
	}
	s.groups[i].files = append(s.groups[i].files, file)
	return nil
}

var errNoRoom = errors.New("the keys do not fit in memory")

// keyRoom is the most memory for the keys of one data file. It is no larger than the cache, since keys that the cache
// cannot keep would be read again for every data file.
func (l *Loader) keyRoom() int64 { return min(l.cache.limit, l.budget.Limit()/2) }

// Spills reports whether the equality deletes among some files are too many to be held in memory.
func (l *Loader) Spills(files []schema.DataFile) bool {
	var keys int64
	for _, file := range files {
		if file.Content == iceberg.EntryContentEqDeletes {
			keys += file.Rows
		}
	}
	return keys*keyOverhead > l.keyRoom()
}

// loadKeys gives a group its keys: in memory if they fit, and otherwise from the index on disk.
func (l *Loader) loadKeys(ctx context.Context, s *Set, g *keyGroup, r Request) (err error) {
	before := s.size
	if err = l.holdKeys(ctx, s, g, r, l.keyRoom()); errors.Is(err, errNoRoom) {
		g.sets, s.size = nil, before+probeMemory(l.budget)
		g.spilled, err = l.spillKeys(ctx, s, g, r)
	}
	return err
}

// holdKeys loads the keys of a group into memory. It fails with errNoRoom if s would grow past room, or if all of the
// group's files have been spilled before.
func (l *Loader) holdKeys(ctx context.Context, s *Set, g *keyGroup, r Request, room int64) error {
	least := s.size
	for _, file := range g.files {
		least += file.Rows * keyOverhead
	}
	if least > room || l.index.has(g.files, g.form) {
		return errNoRoom
	}
	for _, file := range g.files {
		set, size, err := cached(ctx, &l.cache, file.Path+g.form, func() (set keySet, size int64, err error) {
			set = keySet{}
			err = l.readKeys(ctx, file, g, r, func(key []byte) error {
				set[string(key)] = struct{}{}
				if size += int64(len(key)) + keyOverhead; s.size+size > room {
					return errNoRoom
				}
				return nil
			})
			return set, size, err
		})
		if err != nil {
			return err
		}
		if g.sets, s.size = append(g.sets, set), s.size+size; s.size > room {
			return errNoRoom
		}
		if err := l.expect(s, 0, r); err != nil {
			return err
		}
	}
	var keys int64
	for _, set := range g.sets {
		keys += int64(len(set))
	}
	// A directory is built if that costs less than looking each row up in every set.
	if size := keys * directoryBytes; 2*keys < r.Rows*int64(len(g.sets)-1) && s.size+size <= l.budget.Limit()*3/4 {
		if err := l.expect(s, size, r); err != nil {
			return err
		}
		g.directory, g.sets = newDirectory(g.sets, keys), nil
		s.size += size
	}
	return nil
}

// readKeys passes each row of a delete file to add, which must not keep it.
func (l *Loader) readKeys(ctx context.Context, file schema.DataFile, g *keyGroup, r Request, add func(key []byte) error) error {
	f, err := l.open(ctx, file)
	if err != nil {
		return err
	}
	defer f.Close()
	for batch, err := range f.Read(ctx, read.Options{Schema: g.columns, Mapping: r.Mapping}) {
		if err != nil {
			return err
		}
		encode, err := keyEncoder(g.columns, batch.RecordBatch, g.ids)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
		for i := range int(batch.NumRows()) {
			if err := add(encode(i)); err != nil {
				return err
			}
		}
	}
	return nil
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
		if g.spilled != nil {
			deleted, err := g.spilled.contains(key, hashOf(key), 0)
			if err != nil {
				return err
			}
			keep[i] = !deleted
		} else if g.directory != nil {
			keep[i] = !g.directory.contains(key)
		}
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
	fields := make([]rowcodec.Field, len(ids))
	for i, id := range ids {
		c, usable := schema.ColumnByID(keys, id)
		if usable {
			fields[i], usable = rowcodec.FieldOf(c, batch)
		}
		if !usable {
			return nil, errs.Invalid("equality deletes compare field %d, which is not a primitive column outside lists and maps", id)
		}
	}
	var key []byte
	return func(row int) []byte {
		key = key[:0]
		for i := range fields {
			key = schema.AppendKey(key, fields[i].Value(row))
		}
		return key
	}, nil
}
