package deletes

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// readAhead is the size of a read that serves several probes. That pays when they lie at most nearby bytes apart.
const readAhead, nearby = 64 << 10, 8 << 10

// spilledKeys is the keys of some delete files, in segments that may hold other files too.
type spilledKeys struct {
	segments []*segment
	files    *roaring.Bitmap
	// windows has what was last read of each segment.
	windows []*window
	tagged  []byte
}

// window is the bytes of a segment's spill file from an offset on.
type window struct {
	from int64
	data []byte
}

// bucket returns the records of the bucket that a hash belongs to. inOrder is the number of hashes that the caller
// looks up in ascending order, or 0. If they are many for the size of the segment, bucket reads ahead.
func (w *window) bucket(s *segment, hash uint64, inOrder int64) ([]byte, error) {
	i := slot(hash, len(s.starts)-1)
	from, to, size := s.starts[i], s.starts[i+1], s.starts[len(s.starts)-1]
	if from < w.from || to > w.from+int64(len(w.data)) {
		n := to - from
		if size <= inOrder*nearby {
			n = min(max(n, readAhead), size-from)
		}
		w.from, w.data = from, slices.Grow(w.data[:0], int(n))[:n]
		if _, err := s.spill.ReadAt(w.data, from); err != nil {
			w.data = nil
			return nil, fmt.Errorf("reading a spill file: %w", err)
		}
	}
	return w.data[from-w.from : to-w.from], nil
}

// readThrough gives each segment its window in shared, and adds those that are missing there.
func (k *spilledKeys) readThrough(shared map[*segment]*window) {
	k.windows = nil
	for _, s := range k.segments {
		if shared[s] == nil {
			shared[s] = new(window)
		}
		k.windows = append(k.windows, shared[s])
	}
}

func (k *spilledKeys) contains(key []byte, hash uint64, inOrder int64) (bool, error) {
	if k.windows == nil {
		k.readThrough(map[*segment]*window{})
	}
	k.tagged = appendTagged(k.tagged[:0], key, hash)
	for i, s := range k.segments {
		if !s.mayHold(hash) {
			continue
		}
		rest, err := k.windows[i].bucket(s, hash, inOrder)
		if err != nil {
			return false, err
		}
		for len(rest) > 0 {
			var file uint32
			var other []byte
			if file, other, rest = nextLike(rest, k.tagged); bytes.Equal(other, k.tagged) && k.files.Contains(file) {
				return true, nil
			}
		}
	}
	return false, nil
}

// nextLike is cutRecord, but passes over short records that cannot end in key, which is not empty. A search of the
// bytes is far quicker than a comparison of each record.
func nextLike(data, key []byte) (file uint32, other, rest []byte) {
	const longestShort = 127
	at := bytes.Index(data, key)
	if at < 0 {
		return 0, nil, nil
	}
	from := 0
	for data[from] <= longestShort && from+1+int(data[from]) <= at {
		from += 1 + int(data[from])
	}
	return cutRecord(data[from:])
}
