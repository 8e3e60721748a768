package load

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// Rejects says where bad rows are set aside. Without a path the first one fails the load.
type Rejects struct {
	Store store.Store
	Path  string
	// Max is how many may be set aside before the load fails after all.
	Max int64
	// ledger is set once Extend has been called. tentative is the number of rows that the ledger has counted for the
	// current segment, and is taken back if that segment is read again.
	ledger    *ledger
	tentative int64
}

// ledger is what the loads that extend one file have in common.
type ledger struct {
	// writing is held while the file is open.
	writing sync.Mutex
	// rows counts the rejected rows of the passes that have closed the file.
	rows atomic.Int64
}

// Extend makes each pass keep what the file has, as the commits of a stream must. Copies of r may then be used side by
// side, and count their rows together.
func (r *Rejects) Extend() {
	if r.ledger == nil {
		r.ledger = &ledger{}
	}
}

// Add sets one row aside in a file that is extended.
func (r Rejects) Add(ctx context.Context, row source.Reject) error {
	f, err := r.create(ctx)
	if err != nil {
		return err
	}
	defer f.abort()
	if err := f.add(row); err != nil {
		return err
	}
	return f.commit()
}

// rejectFile holds the bad rows of one pass over the input, as JSON Lines.
type rejectFile struct {
	Rejects
	// open starts the file. One that is extended is left alone until it gets a row.
	open  func() error
	file  store.Writer
	buf   *bufio.Writer
	lines *json.Encoder
	// count is the number of rows of this pass, and earlier that of the passes before.
	count, earlier int64
}

func (r Rejects) create(ctx context.Context) (*rejectFile, error) {
	if r.ledger != nil {
		r.ledger.rows.Add(-r.tentative)
	}
	f := &rejectFile{Rejects: r}
	f.open = func() (err error) {
		if r.ledger == nil {
			f.file, err = r.Store.Create(ctx, r.Path)
		} else {
			r.ledger.writing.Lock()
			if f.file, err = extend(ctx, r.Store, r.Path); err != nil {
				f.file = nil
				r.ledger.writing.Unlock()
			}
			f.earlier = r.ledger.rows.Load()
		}
		f.buf = bufio.NewWriter(f.file)
		f.lines = json.NewEncoder(f.buf)
		f.lines.SetEscapeHTML(false)
		return err
	}
	if r.ledger != nil {
		return f, nil
	}
	return f, f.open()
}

func (f *rejectFile) abort() {
	if f.file == nil {
		return
	}
	if f.file.Abort(); f.ledger != nil {
		f.ledger.rows.Add(f.count)
		f.ledger.writing.Unlock()
	}
}

// add keeps the file even when it fails for too many rows, since the user needs it to see why.
func (f *rejectFile) add(row source.Reject) error {
	if f.file == nil {
		if err := f.open(); err != nil {
			return err
		}
	}
	if err := f.lines.Encode(row); err != nil {
		return err
	}
	if f.count++; f.earlier+f.count <= f.Max {
		return nil
	}
	place := fmt.Sprintf("%s line %d", row.File, row.Line)
	if row.MessagePlace != nil {
		place = row.Place()
	} else if row.Row > 0 {
		place = fmt.Sprintf("%s row %d", row.File, row.Row)
	}
	return errors.Join(errs.Invalid("more than %d rows are bad, the last at %s (%s); %s lists them: fix the input or raise {IngestOptions.MaxRejects}",
		f.Max, place, row.Reason, f.Path), f.commit())
}

// commit writes the file also when it is empty, so that one from an earlier run cannot pass for this run's.
func (f *rejectFile) commit() error {
	if f.file == nil {
		return nil
	}
	if err := f.buf.Flush(); err != nil {
		return err
	}
	return f.file.Commit()
}

// extend starts a file that keeps the content it has. A pipe or device is only written to.
func extend(ctx context.Context, s store.Store, path string) (store.Writer, error) {
	w, err := s.Create(ctx, path)
	if err != nil || local.IsDevice(path) {
		return w, err
	}
	old, err := s.Get(ctx, path, store.Range{})
	if err == nil {
		_, err = io.Copy(w, old)
		old.Close()
	}
	if err != nil && !errors.Is(err, errs.ErrNotFound) {
		w.Abort()
		return nil, err
	}
	return w, nil
}
