package binpack

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPacksInOrderWithOneOpenBin(t *testing.T) {
	for name, c := range map[string]struct {
		items          []int64
		target         int64
		front, fromEnd [][]int64
	}{
		"nothing":           {nil, 8, nil, nil},
		"exact fit":         {[]int64{64, 64, 1}, 128, [][]int64{{64, 64}, {1}}, [][]int64{{64}, {64, 1}}},
		"no looking back":   {[]int64{100, 30, 20, 100}, 128, [][]int64{{100}, {30, 20}, {100}}, [][]int64{{100}, {30}, {20, 100}}},
		"oversized alone":   {[]int64{10, 300, 0, 10}, 128, [][]int64{{10}, {300}, {0, 10}}, [][]int64{{10}, {300}, {0, 10}}},
		"direction matters": {[]int64{3, 3, 3}, 8, [][]int64{{3, 3}, {3}}, [][]int64{{3}, {3, 3}}},
		"no overflow":       {[]int64{math.MaxInt64, 1}, math.MaxInt64, [][]int64{{math.MaxInt64}, {1}}, [][]int64{{math.MaxInt64}, {1}}},
	} {
		t.Run(name, func(t *testing.T) {
			weight := func(n int64) int64 { return n }
			assert.Equal(t, c.front, Pack(c.items, c.target, weight))
			assert.Equal(t, c.fromEnd, PackFromEnd(c.items, c.target, weight))
		})
	}
}
