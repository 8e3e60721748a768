package backfill

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysWithEqualHashesAreToldApart(t *testing.T) {
	// Among so many, some 30 pairs of keys have the same hash, half of them with one key in the index and one not.
	const held = 250_000
	numbers := make([]int64, 2*held)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	index, twice := newKeyIndex(keysOf([]arrow.Array{longArray(numbers[:held])}))
	require.Nil(t, twice)
	for i, row := range index.find(keysOf([]arrow.Array{longArray(numbers)})) {
		if i < held && int(row) != i || i >= held && row != -1 {
			assert.Failf(t, "wrong row", "key %d is found in row %d", i, row)
		}
	}
}
