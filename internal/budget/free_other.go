//go:build !linux

package budget

// Free would give back the disk space of bytes that will not be read again. Here it waits for Close.
func (*SpillFile) Free(_, _ int64) {}
