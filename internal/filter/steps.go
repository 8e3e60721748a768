package filter

import (
	"math"
	"math/bits"
	"slices"
)

// steps are the keys, in ascending order, at which a predicate on numbers changes its verdict.
type steps struct {
	keys []int64
	// starts is an index that only a long list of steps has. A key's bucket is its distance from the first step,
	// shifted right by shift. The steps of bucket i begin at keys[starts[i]].
	starts []uint32
	shift  uint
}

func newSteps(keys []int64) *steps {
	// Up to fewSteps a pass for each pair beats a search, whose branches cannot be predicted.
	const fewSteps, bucketsPerStep = 16, 8
	s := &steps{keys: keys}
	if len(keys) <= fewSteps {
		return s
	}
	last := keys[len(keys)-1]
	s.shift = uint(bits.Len64(uint64(last-keys[0]) / uint64(bucketsPerStep*len(keys))))
	s.starts = make([]uint32, s.bucket(last)+2)
	for _, key := range keys {
		s.starts[s.bucket(key)+1]++
	}
	for i := range len(s.starts) - 1 {
		s.starts[i+1] += s.starts[i]
	}
	return s
}

// bucket returns the bucket of a key, or the nearest one.
func (s *steps) bucket(key int64) uint64 {
	first, last := s.keys[0], s.keys[len(s.keys)-1]
	return uint64(min(max(key, first), last)-first) >> s.shift
}

// aboveOdd returns a bit for each of up to 64 keys, which is set if the key reaches an odd number of steps.
func (s *steps) aboveOdd(keys []int64) (word uint64) {
	if s.starts == nil {
		for pair := range slices.Chunk(s.keys, 2) {
			if len(pair) == 1 {
				word ^= within(keys, pair[0], uint64(math.MaxInt64-pair[0]))
			} else if pair[0] < pair[1] {
				word ^= within(keys, pair[0], uint64(pair[1]-1-pair[0]))
			}
		}
		return word
	}
	for i, key := range keys {
		bucket := s.bucket(key)
		reached, end := s.starts[bucket], s.starts[bucket+1]
		for reached < end {
			if middle := (reached + end) / 2; s.keys[middle] <= key {
				reached = middle + 1
			} else {
				end = middle
			}
		}
		word |= uint64(reached&1) << (i & 63)
	}
	return word
}

// within returns a bit for each of up to 64 keys, which is set if the key is from least to least+reach.
func within(keys []int64, least int64, reach uint64) uint64 {
	var outside uint64
	for _, key := range slices.Backward(keys) {
		_, beyond := bits.Sub64(reach, uint64(key-least), 0)
		outside, _ = bits.Add64(outside, outside, beyond)
	}
	return ^outside
}
