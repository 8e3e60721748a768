package budget

import "golang.org/x/sys/unix"

// Free gives back the disk space of n bytes that will not be read again, where the file system can.
func (s *SpillFile) Free(offset, n int64) {
	_ = unix.Fallocate(int(s.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, n)
}
