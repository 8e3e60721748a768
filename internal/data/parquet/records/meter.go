package records

import (
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/budget"
)

// meter adds up the buffers that reading one row group holds. A footer does not tell the sizes of
// pages, so they are checked as they appear. It is safe for concurrent use.
type meter struct {
	budget *budget.Budget
	path   string
	grow   func(total int64) error
	held   atomic.Int64
}

// meterError means that reading fewer columns at once may help.
type meterError struct{ error }

func (e meterError) Unwrap() error { return e.error }

func (m *meter) add(n int64) error {
	held := m.held.Add(n)
	if held > m.budget.Limit() {
		return external{meterError{m.budget.TooSmall("reading "+m.path, held)}}
	}
	if m.grow != nil {
		if err := m.grow(held); err != nil {
			return external{err}
		}
	}
	return nil
}

// resize makes a buffer n bytes long. It does not keep the contents.
func (m *meter) resize(buffer *[]byte, n int) error {
	// arrow-go points a whole value at the end of a page that has only nulls, which must stay in the buffer.
	const slack = 16
	if n+slack > cap(*buffer) {
		// The next page is likely a little larger or smaller.
		size := n + slack + min(n/8, 128<<10)
		if err := m.add(int64(size - cap(*buffer))); err != nil {
			return err
		}
		*buffer = make([]byte, size)
	}
	*buffer = (*buffer)[:n]
	return nil
}
