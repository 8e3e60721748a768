package merge

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARunHasItsOwnFileOnlyWhileADescriptorIsSpare(t *testing.T) {
	var first, second Spill
	defer second.Close()
	require.True(t, first.admit())
	for release, ok := SpareFile(); ok; release, ok = SpareFile() {
		t.Cleanup(release)
	}
	require.False(t, second.admit())
	first.Close()
	require.True(t, second.admit())
}
