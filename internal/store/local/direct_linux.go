package local

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nilas-io/nilas/internal/errs"
)

// A direct copy has directWrites writes of directStep bytes under way at once.
const directWrites, directStep = 4, 1 << 20

// copyDirect copies length bytes from one file to the end of another, past the page cache. Filling the cache takes more
// time than writing to the disk does, and evicts what others read. Both at and length are multiples of directBlock. The
// bytes are durable only once the file is synced. It reports false if they have to be copied some other way.
//
// Only ext4 is written in this way. Other file systems may share the blocks or copy on their server, if the kernel is
// asked to copy.
func copyDirect(ctx context.Context, to *os.File, at int64, from *os.File, offset, length int64) (bool, error) {
	var system unix.Statfs_t
	if unix.Fstatfs(int(to.Fd()), &system) != nil || system.Type != unix.EXT4_SUPER_MAGIC {
		return false, nil
	}
	direct, err := os.OpenFile(to.Name(), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return false, nil
	}
	defer func() { _ = direct.Close() }() // It buffers nothing.
	// Writes that lengthen a file would wait for each other.
	if unix.Fallocate(int(direct.Fd()), 0, at, length) != nil {
		return false, nil
	}
	// A mapping is aligned, as direct writes need.
	buffers, err := unix.Mmap(-1, 0, directWrites*directStep, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false, nil
	}
	defer func() { _ = unix.Munmap(buffers) }()
	_ = unix.Madvise(buffers, unix.MADV_HUGEPAGE) // Only a hint, by which a write is one request to the disk.

	writers, ctx := errs.NewGroup(ctx)
	for i := range int64(directWrites) {
		writers.Go(func() (err error) {
			for done := i * directStep; done < length && err == nil; done += directWrites * directStep {
				buffer := buffers[i*directStep:][:min(directStep, length-done)]
				if _, err = io.ReadFull(io.NewSectionReader(from, offset+done, directStep), buffer); err == nil {
					_, err = direct.WriteAt(buffer, at+done)
				}
				if err == nil {
					err = ctx.Err()
				}
			}
			return err
		})
	}
	if err = writers.Wait(); errors.Is(err, unix.EINVAL) {
		return false, nil // The device wants another alignment.
	}
	return true, err
}
