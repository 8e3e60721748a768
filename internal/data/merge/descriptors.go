package merge

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// descriptors divides the files and sockets that the process may have open among all its merges.
type descriptors struct {
	// streams are for inputs that stay open, and are never waited for: an input that gets none is spooled.
	streams *semaphore.Weighted
	// requests are for reads and writes that end without waiting for anything else.
	requests *semaphore.Weighted
	// tasks are for spill files, and for the file that a task writes while it merges. forTasks is their number.
	tasks    *semaphore.Weighted
	forTasks int64
}

// openFiles is shared by all calls, since the limit on open files applies to the whole process.
var openFiles = sync.OnceValue(func() *descriptors {
	// reserved descriptors are left for the rest of the process. mostStreams keeps the number of connections
	// reasonable.
	const reserved, mostStreams = 16, 1024
	n := max(descriptorLimit()-reserved, 0)
	d := &descriptors{streams: semaphore.NewWeighted(min(n/3, mostStreams)), forTasks: max(n/2, 1)}
	// A file that is written takes a second descriptor to sync its directory, or for another part in flight.
	d.requests, d.tasks = semaphore.NewWeighted(max(n/12, 1)), semaphore.NewWeighted(d.forTasks)
	return d
})

// request runs f, which has one file open, once the process has a descriptor for it.
func request(ctx context.Context, f func() error) error {
	if err := openFiles().requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer openFiles().requests.Release(1)
	return f()
}

// A task has up to taskFiles spill files and outputs, and sorterFiles more for each file that it sorts at a time.
const taskFiles, sorterFiles = 8, 2

// mostSorters is how many files a task with so many threads sorts at a time. One more than there are cores keeps them busy
// while a file is fetched.
func mostSorters(threads int) int64 {
	return max(min(int64(threads+1), (openFiles().forTasks-taskFiles)/sorterFiles), 1)
}

// AwaitTurn waits until the process has the file descriptors for one more task, and reserves them. Unless it fails, the
// caller calls end once the task is over.
func AwaitTurn(ctx context.Context, threads int) (end func(), err error) {
	d := openFiles()
	n := min(taskFiles+sorterFiles*mostSorters(threads), d.forTasks)
	return func() { d.tasks.Release(n) }, d.tasks.Acquire(ctx, n)
}

// SpareFile takes a descriptor for a file that stays open, if the process has one to spare.
func SpareFile() (release func(), ok bool) {
	streams := openFiles().streams
	return func() { streams.Release(1) }, streams.TryAcquire(1)
}
