//go:build !linux

package budget

// Free does nothing on this system. The disk space is given back when the file is closed.
func (*SpillFile) Free(_, _ int64) {}
