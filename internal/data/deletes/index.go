package deletes

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/schema"
)

const (
	// mostProbes is the most segments in which a key is looked up. More are merged even if no delete file has to be
	// added.
	mostProbes = 4
	// mostSegments bounds the open spill files.
	mostSegments = 128
	// sorterMemoryCap is the most memory that a sorter gets.
	sorterMemoryCap = 64 << 20
)

// index holds on disk the equality deletes that do not fit in memory. Each delete file is read once,
// into a segment, however many data files it applies to. The segments that one data file needs are
// merged until each is over twice as large as the smaller ones together, so a row costs few lookups and
// a key is rewritten few times, in whatever order the data files come.
type index struct {
	// building is held by the one goroutine that may add a segment.
	building *semaphore.Weighted

	mutex sync.Mutex
	// numbers has a number for each delete file under each form of its keys.
	numbers map[string]uint32
	// segments has the most recently used last. A file is in at most one.
	segments []*segment
}

// plan says which segments have a list of delete files, and what has to be added to the index for the others. It counts
// as a user of its segments and of those to absorb, until it is released.
type plan struct {
	spilledKeys
	// missing are the files that no segment has.
	missing map[uint32]schema.DataFile
	// absorb are the segments to merge with the missing files into a new segment, and keys counts the keys of that
	// segment.
	absorb []*segment
	keys   int64
}

// has reports whether all of files have been spilled before.
func (x *index) has(files []schema.DataFile, form string) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return !slices.ContainsFunc(files, func(file schema.DataFile) bool {
		_, known := x.numbers[file.Path+form]
		return !known
	})
}

func (x *index) plan(files []schema.DataFile, form string) *plan {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	p := &plan{spilledKeys: spilledKeys{files: roaring.New()}, missing: map[uint32]schema.DataFile{}}
	for _, file := range files {
		n, known := x.numbers[file.Path+form]
		if !known {
			n = uint32(len(x.numbers))
			x.numbers[file.Path+form] = n
		}
		p.files.Add(n)
		p.missing[n] = file
	}
	var others []*segment
	for _, s := range x.segments {
		if !s.files.Intersects(p.files) {
			others = append(others, s)
			continue
		}
		s.users.Add(1)
		p.segments = append(p.segments, s)
		for _, n := range roaring.And(s.files, p.files).ToArray() {
			delete(p.missing, n)
		}
	}
	x.segments = append(others, p.segments...)
	for _, file := range p.missing {
		p.keys += file.Rows
	}
	if len(p.missing) == 0 && len(p.segments) <= mostProbes {
		return p
	}
	slices.SortFunc(p.segments, func(a, b *segment) int { return cmp.Compare(a.keys, b.keys) })
	smaller, n := p.keys, 0
	for i, s := range p.segments {
		if smaller += s.keys; s.keys <= 2*(smaller-s.keys) {
			p.keys, n = smaller, i+1
		}
	}
	p.absorb, p.segments = p.segments[:n:n], p.segments[n:]
	return p
}

func (p *plan) ready() bool { return len(p.missing) == 0 && len(p.absorb) == 0 }

func (p *plan) release() { release(slices.Concat(p.segments, p.absorb)...) }

func (x *index) close() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	release(x.segments...)
	x.segments = nil
}

// add puts s in the place of the segments that p absorbs. It then drops the least recently used segments that p does
// not need, until the rest take at most memory bytes and number at most mostSegments.
func (x *index) add(s *segment, p *plan, memory int64) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.segments = slices.DeleteFunc(x.segments, func(old *segment) bool {
		absorbed := slices.Contains(p.absorb, old)
		if absorbed {
			release(old)
		}
		return absorbed
	})
	release(p.absorb...)
	// The two users are the index and the plan.
	s.users.Store(2)
	x.segments, p.segments, p.absorb = append(x.segments, s), append(p.segments, s), nil
	var resident int64
	for _, s := range x.segments {
		resident += s.resident()
	}
	for i := 0; i < len(x.segments) && (resident > memory || len(x.segments) > mostSegments); {
		if old := x.segments[i]; slices.Contains(p.segments, old) {
			i++
		} else {
			resident, x.segments = resident-old.resident(), slices.Delete(x.segments, i, i+1)
			release(old)
		}
	}
}

// spillKeys returns the keys of a group's files from the index, and first adds what it lacks.
func (l *Loader) spillKeys(ctx context.Context, s *Set, g *keyGroup, r Request) (_ *spilledKeys, err error) {
	p := l.index.plan(g.files, g.form)
	if p.ready() {
		return &p.spilledKeys, nil
	}
	p.release()
	// This may wait for other readers, so it comes before the lock that they may need.
	memory := min(l.budget.Limit()/3, sorterMemoryCap)
	if err := l.expect(s, memory, r); err != nil {
		return nil, err
	}
	if err := l.index.building.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.index.building.Release(1)
	if p = l.index.plan(g.files, g.form); p.ready() {
		return &p.spilledKeys, nil
	}
	defer func() {
		if err != nil {
			p.release()
		}
	}()
	const roomPerKey = 64
	sorter := newSorter(l.budget, min(memory, p.keys*roomPerKey+4*sort.RunBuffer))
	defer sorter.Close()
	added := &segment{files: roaring.New(), keys: p.keys}
	for _, old := range p.absorb {
		added.files.Or(old.files)
	}
	for n, file := range p.missing {
		added.files.Add(n)
		if err := l.readKeys(ctx, file, g, r, func(key []byte) error { return sorter.add(n, key) }); err != nil {
			return nil, err
		}
	}
	// The segments' filters and bucket offsets use the cache's memory, of which the cache needs little while keys are
	// spilled. They cannot be freed for a borrower, so the cache stops lending.
	l.cache.lender.Close()
	if err := added.fill(ctx, l.budget, l.cache.limit/2, sorter, p.absorb); err != nil {
		return nil, err
	}
	l.index.add(added, p, l.cache.limit)
	return &p.spilledKeys, nil
}
