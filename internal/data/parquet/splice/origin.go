package splice

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// origin is a file that the output takes columns from.
type origin struct {
	path string
	file *read.File
	// data is nil for the stored file.
	data io.ReaderAt
	// places has the top-level columns that are taken, by id.
	places map[int]read.Place

	footer           format.Struct
	elements, orders []format.Struct
	// groups, positions and rows describe the row groups that have rows.
	groups    []format.Struct
	positions []int
	rows      []int64

	// window holds the bytes from windowAt on, since indexes lie side by side.
	window   []byte
	windowAt int64
}

func openOrigin(ctx context.Context, in read.Input, b *budget.Budget, wanted read.Options) (o *origin, err error) {
	o = &origin{path: in.Path}
	if o.file, err = read.Open(ctx, in, b); err != nil {
		return nil, err
	}
	if o.places, err = o.file.Places(wanted); err != nil {
		return nil, err
	}
	encoded, err := o.file.Footer(ctx)
	if err != nil {
		return nil, err
	}
	if o.footer, _, err = format.ParseStruct(encoded); err != nil {
		return nil, o.damaged("its footer")
	}
	o.elements, o.orders = o.footer.Structs(fileSchema), o.footer.Structs(fileColumnOrders)
	o.positions, o.rows = o.file.Groups()
	groups := o.footer.Structs(fileRowGroups)
	for _, position := range o.positions {
		if position >= len(groups) {
			return nil, o.damaged("its footer")
		}
		o.groups = append(o.groups, groups[position])
	}
	for _, place := range o.places {
		if place.FirstElement+place.Elements > len(o.elements) {
			return nil, o.damaged("its footer")
		}
	}
	if len(o.elements) == 0 {
		return nil, o.damaged("its footer")
	}
	return o, nil
}

func (o *origin) damaged(what string) error {
	return errs.Invalid("%s is damaged: %s cannot be decoded", o.path, what)
}

// read returns bytes ahead of the footer, and fetches up to ahead more for the next call.
func (o *origin) read(ctx context.Context, offset, length, ahead int64) (data []byte, err error) {
	if err := o.file.CheckRange(offset, length); err != nil {
		return nil, err
	}
	if offset < o.windowAt || offset+length > o.windowAt+int64(len(o.window)) {
		o.windowAt = offset
		if o.window, err = o.file.ReadRange(ctx, offset, min(length+ahead, o.file.DataSize()-offset)); err != nil {
			return nil, err
		}
	}
	return o.window[offset-o.windowAt:][:length], nil
}

// topLevel is a top-level column of the output.
type topLevel struct {
	name string
	from *origin
	read.Place
	// rank is its position in the table's layout.
	rank int
}

// arrange lists the output's columns. Those that stay keep their order, so that they are copied in long ranges. Each
// new column goes after the last column that precedes it in the table's layout, so a file that had that layout keeps
// it.
func arrange(layout []iceberg.NestedField, stored *origin, fresh []*origin) (columns []topLevel) {
	taken := func(o *origin) (found []topLevel) {
		for rank, f := range layout {
			if place, ok := o.places[f.ID]; ok {
				found = append(found, topLevel{f.Name, o, place, rank})
			}
		}
		return found
	}
	columns = taken(stored)
	slices.SortFunc(columns, func(a, b topLevel) int { return a.FirstElement - b.FirstElement })
	for _, o := range fresh {
		for _, c := range taken(o) {
			at := len(columns)
			for at > 0 && columns[at-1].rank > c.rank {
				at--
			}
			columns = slices.Insert(columns, at, c)
		}
	}
	return columns
}

// pinned reads one file, and only the version of it that it met first: offsets from one footer are of no use in another.
type pinned struct {
	store.Store
	first atomic.Pointer[string]
}

func (p *pinned) version() string {
	if v := p.first.Load(); v != nil {
		return *v
	}
	return ""
}

func (p *pinned) Get(ctx context.Context, path string, r store.Range) (*store.Object, error) {
	r.Version = p.version()
	object, err := p.Store.Get(ctx, path, r)
	if err == nil {
		p.first.CompareAndSwap(nil, new(object.Version))
	}
	return object, err
}
