package read

import (
	"context"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// HasUnusedEntry reports whether the dictionary of one of the columns in o.Tested has an entry that the conditions of
// o.Filter on that column select, and that no row of its row group uses.
func (f *File) HasUnusedEntry(ctx context.Context, o Options) (bool, error) {
	p, err := f.projectTested(o)
	if err != nil {
		return false, err
	}
	for i := range f.groups {
		for _, l := range p.leaves {
			if !l.prunes() {
				continue
			}
			if found, err := p.hasUnusedEntry(ctx, &f.groups[i], l); found || err != nil {
				return found, f.explain(err)
			}
		}
	}
	return false, nil
}

func (p *projection) hasUnusedEntry(ctx context.Context, g *rowGroup, l *leaf) (bool, error) {
	meter, whole := p.newMeter(true), wholeChunk(g, l)
	defer meter.Loan.Close()
	s := p.file.open(ctx, g, l, windowsOf(whole.bytes), whole.rows, meter)
	defer s.close()
	// Entries go by their values, since a dictionary may repeat one and later pages may be PLAIN.
	unused, tested := map[string]bool{}, verdicts{filter: p.options.Filter.On(l.id), leaf: l}
	for dict, err := range s.chunk.Entries() {
		if err != nil {
			return false, l.wrap(err)
		}
		dict = s.convertible(dict)
		selected, err := tested.plain(dict.Data, dict.Count)
		if err != nil {
			return false, l.wrap(err)
		}
		var size int64
		for i := range int32(dict.Count) {
			if selected[i/64]>>(i%64)&1 == 1 {
				unused[string(dict.At(i))] = true
				size += int64(len(dict.At(i)))
			}
		}
		if err := meter.Take(size); err != nil {
			return false, l.wrap(err)
		}
	}
	for len(unused) > 0 {
		page, err := s.next()
		if page == nil {
			return err == nil, err
		}
		for _, i := range page.Index {
			delete(unused, string(page.Dict.At(i)))
		}
		for data := page.Data; page.Dict == nil && len(data) > 0; data = data[l.out.Size(data):] {
			delete(unused, string(data[:l.out.Size(data)]))
		}
		page.Release()
	}
	return false, nil
}

// convertible returns those entries of a dictionary that have a value in the wanted type, in that type.
func (s *stream) convertible(dict *column.Dictionary) *column.Dictionary {
	if s.convert == nil {
		return dict
	}
	data, count := make([]byte, 0, len(dict.Data)), 0
	for i := range int32(dict.Count) {
		if value, err := s.convert(dict.At(i), 1); err == nil {
			data, count = append(data, value...), count+1
		}
	}
	return s.out.NewDictionary(data, count)
}
