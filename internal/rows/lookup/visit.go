package lookup

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/seq"
)

// visitAll reads as many files at once as can each have a fair share of memory. One that finds its share too small
// is read again alone.
func (s *Search) visitAll(ctx context.Context, at *scan.Table, visits []visit) error {
	const leastShare = 16 << 20
	memory := s.Budget.Limit() - s.Budget.Limit()/16
	// Small files wait for storage more than they compute.
	width := max(1, min(int64(len(visits)), 4*int64(s.Budget.Threads()), memory/leastShare))
	var done, total, rows int64
	for _, v := range visits {
		total, rows = total+v.File.File.Size, rows+v.File.File.Rows
	}
	s.chooseSifting(rows)
	for len(visits) > 0 {
		var cramped []visit
		// The workers share the reader, and each may hold as much as its part.
		part := s.Budget.Keep().Split(memory / width)
		reader := scan.NewReader(at.Store, part)
		workers, running := errs.NewGroup(ctx)
		workers.SetLimit(int(width))
		for _, v := range visits {
			workers.Go(func() error {
				f, err := s.visit(running, at, reader, v)
				again := errors.Is(err, errs.ErrBudget) && width > 1
				if again {
					s.void(f)
					f = s.add(f.Task)
				}
				s.mutex.Lock()
				defer s.mutex.Unlock()
				if again {
					cramped = append(cramped, visit{File: f})
					return nil
				}
				done += f.File.Size
				s.Progress(done, total)
				return err
			})
		}
		err := workers.Wait()
		reader.Close()
		if part.Close(); err != nil {
			return err
		}
		visits, width = cramped, 1
	}
	return nil
}

// chooseSifting decides how to search files that have this number of rows in all.
//
// The reader tests a list of values before it builds any row, and reads the pages that have a match again. That pays if
// few pages have one, or if those are to be read for other columns anyway. Otherwise all rows are built, and hashed.
func (s *Search) chooseSifting(rows int64) {
	const pageRows = 20_000
	switch set := s.Keys; {
	case set.exact && s.Wide && len(set.key) == 1:
		s.sifting, s.apart = s.rows.Where(set.bounds), false
	case set.exact && set.count <= max(rows/pageRows, 1):
		s.sifting, s.apart = s.keys.Where(set.bounds), s.Wide
	default:
		s.sifting, s.apart = s.keys.Around(set.bounds), s.Wide
	}
}

// visit searches one file. It returns the File that the found rows belong to, which is a new one if it voided v's.
func (s *Search) visit(ctx context.Context, at *scan.Table, reader *scan.Reader, v visit) (f *File, err error) {
	f = v.File
	if err := ctx.Err(); err != nil {
		return f, err
	}
	found := roaring64.New()
	if v.known {
		var lost bool
		if found, lost, err = s.stillLive(ctx, at, reader, f); err != nil || !lost {
			return f, err
		}
		s.void(f)
		f = s.add(f.Task)
	} else if err := s.sift(ctx, at, reader, f, found); err != nil {
		return f, err
	}
	if found.IsEmpty() {
		return f, nil
	}
	if v.known || s.apart {
		if err := s.fetch(ctx, at, reader, f, found); err != nil {
			return f, err
		}
	}
	f.found, err = s.stash.PutBitmap(found)
	return f, err
}

// stillLive returns the rows found in a file that are not deleted, and whether any found row has been deleted.
func (s *Search) stillLive(ctx context.Context, at *scan.Table, reader *scan.Reader, f *File) (live *roaring64.Bitmap, lost bool, err error) {
	if live, err = budget.Bitmap(f.found); err != nil {
		return nil, false, err
	}
	deleted, err := at.Deleted(ctx, reader, f.Task)
	if err != nil {
		return nil, false, err
	}
	lost = live.Intersects(deleted)
	live.AndNot(deleted)
	return live, lost, nil
}

// sift adds to found the live rows of a file that may have one of the keys.
func (s *Search) sift(ctx context.Context, at *scan.Table, reader *scan.Reader, f *File, found *roaring64.Bitmap) error {
	var (
		hashes []uint64
		rows   []int
	)
	return read(ctx, at, reader, s.sifting, f.Task, func(batch arrow.RecordBatch, positions []int64) error {
		hashes, rows = s.Keys.key.In(batch).hashes(hashes), rows[:0]
		for row, hash := range hashes {
			if s.Keys.bloom.Check(hash) {
				rows = append(rows, row)
				found.Add(uint64(positions[row]))
			}
		}
		if s.apart {
			return nil
		}
		return s.report(f, batch, rows, positions)
	})
}

// fetch reports the rows at some positions, which are known to be live.
func (s *Search) fetch(ctx context.Context, at *scan.Table, reader *scan.Reader, f *File, wanted *roaring64.Bitmap) error {
	task := f.Task
	task.Deletes = nil
	var rows []int
	return read(ctx, at, reader, s.rows.At(wanted), task, func(batch arrow.RecordBatch, positions []int64) error {
		for len(rows) < len(positions) {
			rows = append(rows, len(rows))
		}
		return s.report(f, batch, rows[:len(positions)], positions)
	})
}

func read(ctx context.Context, at *scan.Table, reader *scan.Reader, q *scan.Query, task scan.Task, each func(arrow.RecordBatch, []int64) error) error {
	split, err := at.Split(q, task)
	if err != nil {
		return err
	}
	return seq.Each(reader.Read(ctx, q, split), func(batch arrow.RecordBatch) error {
		return each(batch, batch.Column(int(batch.NumCols())-1).(*array.Int64).Int64Values())
	})
}

func (s *Search) report(f *File, batch arrow.RecordBatch, rows []int, positions []int64) error {
	if len(rows) == 0 {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.changed = true
	return s.Found(f, batch, rows, positions)
}
