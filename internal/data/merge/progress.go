package merge

import "sync"

// SumProgress adds up the progress of tasks that have total bytes of input.
func SumProgress(total int64, progress func(done, total int64)) func(read, more int64) {
	var (
		mu   sync.Mutex
		done int64
	)
	return func(read, more int64) {
		mu.Lock()
		defer mu.Unlock()
		done, total = done+read, total+more
		progress(min(done, total), total)
	}
}

func (t Task) report(read, more int64) {
	if t.Progress != nil {
		t.Progress(read, more)
	}
}

func (t Task) advance(read int64) { t.report(read, 0) }
